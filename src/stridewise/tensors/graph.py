"""The nodes of the gradient graph. They point only at older nodes, so there are no cycles."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import stridewise as sw
from stridewise.backends.buffer import Buffer
from stridewise.core.errors import GradientError
from stridewise.core.origins import user_line
from stridewise.tensors.form import Form
from stridewise.tensors.making import wrap
from stridewise.tensors.modes import Event, announce, modes

# From a node, its gradient, and which parents want one: a gradient or None for each parent.
Backward: TypeAlias = Callable[["Node", "sw.Tensor", Sequence[bool]], Sequence["sw.Tensor | None"]]

clock = itertools.count()  # orders the births of nodes


class Saved(NamedTuple):
    """A tensor as it was when a gradient rule asked to keep it."""

    form: Form
    buffer: Buffer
    offset: int
    version: int

    @classmethod
    def of(cls, x: sw.Tensor) -> Saved:
        """Keep `x` by reference. A later write to it is caught by `Node.restore`."""
        x._buffer.watch()
        return cls(x._form, x._buffer, x._offset, x._buffer.version)


class Node:
    """One value of a tensor that requires gradients. A leaf has no `backward`."""

    __slots__ = (
        *("_grad", "backward", "basis", "birth", "form", "keeps_grad"),
        *("name", "origin", "parents", "saved", "version"),
    )

    def __init__(
        self,
        name: str,
        form: Form,
        parents: Sequence[Node | None] = (),
        backward: Backward | None = None,
    ) -> None:
        self.name, self.form, self.parents, self.backward = name, form, parents, backward
        self.birth = next(clock)
        self.origin = user_line() if modes.notes_origins else None
        self.saved: dict[int, Saved] = {}  # by the input's position, with -1 for the result
        self.version: int | None = None  # of the buffer, if a write would make this node stale
        self.basis: Node | None = None  # for a view, the node that its base had at the time
        self.keeps_grad = backward is None
        self._grad: sw.Tensor | None = None

    @property
    def grad(self) -> sw.Tensor | None:
        """The gradient that backward passes have left here."""
        announce(Event.GRAD_READ, self)
        return self._grad

    @grad.setter
    def grad(self, grad: sw.Tensor | None) -> None:
        announce(Event.GRAD_WRITTEN, self)
        self._grad = grad

    def restore(self, position: int) -> sw.Tensor:
        """Return a saved tensor, joined to the graph so that gradients can be differentiated."""
        form, buffer, offset, version = self.saved[position]
        if buffer.version != version:
            raise GradientError(
                f"the gradient of {self.name} needs {form}, which has since been written to.\n"
                "Write to a copy, or use `x = x + y` in place of `x += y`."
            )
        tensor = wrap(form, buffer, offset)
        tensor._node = self if position < 0 else self.parents[position]
        return tensor

    def release(self) -> None:
        """Let go of what was saved. A node that saved nothing can go on serving."""
        if self.saved:
            self.saved, self.parents, self.backward = {}, (), _already_released


def _already_released(node: Node, grad: sw.Tensor, wanted: Sequence[bool]) -> Sequence[None]:
    raise GradientError(
        f"an earlier backward pass freed what the gradient of {node.name} needs.\n"
        "Give that pass retain_graph=True, or detach() the values that outlive a step."
    )


def was_released(node: Node) -> bool:
    """Whether a backward pass has cut this node from its parents."""
    return node.backward is _already_released
