"""The nodes of the gradient graph. They point only at older nodes, so there are no cycles."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeAlias

from stridewise.core.errors import GradientError
from stridewise.core.origins import user_line
from stridewise.tensors.autograd.saved import Saved
from stridewise.tensors.form import Form
from stridewise.tensors.modes import Event, announce, interceptors, modes
from stridewise.tensors.primitive import Routing

if TYPE_CHECKING:
    from stridewise.tensors.tensor import Tensor

# From a node, its gradient, and which parents want one: a gradient or None for each parent.
Backward: TypeAlias = Callable[["Node", "Tensor", Sequence[bool]], Sequence["Tensor | None"]]

clock = itertools.count()  # orders the births of nodes


class Node:
    """One value of a tensor that requires gradients. A leaf has no `backward`."""

    __slots__ = (
        *("_grad", "backward", "basis", "birth", "form", "keeps_grad"),
        *("name", "origin", "parents", "routing", "saved", "version"),
    )

    def __init__(
        self,
        name: str,
        form: Form,
        parents: Sequence[Node | None] = (),
        backward: Backward | None = None,
        routing: Routing | None = None,
    ) -> None:
        self.name, self.form, self.parents, self.backward = name, form, parents, backward
        self.routing = routing
        self.birth = next(clock)
        self.origin = user_line() if modes.notes_origins else None
        self.saved: dict[int, Saved] = {}  # by the input's position, with -1 for the result
        self.version: int | None = None  # of the buffer, if a write would make this node stale
        self.basis: Node | None = None  # for a view, the node that its base had at the time
        self.keeps_grad = backward is None
        self._grad: Tensor | None = None

    @property
    def grad(self) -> Tensor | None:
        """The gradient that backward passes have left here."""
        if interceptors:
            announce(Event.GRAD_READ, self)
        return self._grad

    @grad.setter
    def grad(self, grad: Tensor | None) -> None:
        if interceptors:
            announce(Event.GRAD_WRITTEN, self)
        if grad is not None:
            grad._buffer.accumulates = True
        self._grad = grad

    def restore(self, position: int) -> Tensor:
        """Return a saved tensor, joined to the graph so that gradients can be differentiated."""
        saved = self.saved[position]
        tensor = saved.restored()
        if tensor is None:
            raise GradientError(
                f"the gradient of {self.name} needs {saved.form}, which has since been written "
                "to.\nWrite to a copy, or use `x = x + y` in place of `x += y`."
            )
        tensor._node = self if position < 0 else self.parents[position]
        return tensor

    def release(self) -> None:
        """Let go of what was saved. A node that saved nothing can go on serving."""
        if self.saved:
            self.saved, self.parents, self.backward = {}, (), _already_released
            self.routing = None


def _already_released(node: Node, grad: Tensor, wanted: Sequence[bool]) -> Sequence[None]:
    raise GradientError(
        f"an earlier backward pass freed what the gradient of {node.name} needs.\n"
        "Give that pass retain_graph=True, or detach() the values that outlive a step."
    )


def was_released(node: Node) -> bool:
    """Whether a backward pass has cut this node from its parents."""
    return node.backward is _already_released
