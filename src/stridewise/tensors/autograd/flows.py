"""Gradients on their way back, each with the elements that `where` has left live.

An unselected element must contribute nothing, but zero times an infinite derivative is NaN. So
elementwise rules run on whatever the dead elements hold, and those become zero only where they
would mix with others. A chain of rules then costs one selection, as it would without masks.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, TypeVar

import stridewise as sw
from stridewise.core.dtypes import bool_, float32
from stridewise.core.strides import is_dense
from stridewise.tensors.autograd.nodes import Node
from stridewise.tensors.conversion import relabel
from stridewise.tensors.form import Form
from stridewise.tensors.modes import modes, set_recording
from stridewise.tensors.primitive import Routing

_Result = TypeVar("_Result")


@dataclass(slots=True)
class Flow:
    """A gradient that counts only where `live`, which broadcasts to it, or everywhere for None."""

    values: sw.Tensor
    live: sw.Tensor | None = None
    is_own: bool = False  # whether its rule has given the elements up, so a leaf need not copy them

    def gradient(self) -> sw.Tensor:
        """Return the gradient, with zeros for the dead elements."""
        return self.values if self.live is None else sw.where(self.live, self.values, 0)

    def can_become_grad(self, leaf: Form) -> bool:
        """Whether a leaf may keep the values, as it may a new tensor that nothing else holds."""
        if self.is_own:
            return True
        if self.live is not None or _references(self) != _NO_OTHER_REFERENCES:
            return False
        form, buffer = self.values._form, self.values._buffer
        return form is leaf.fresh() and buffer.nbytes == form.span.nbytes and not buffer.shared

    def widened(self) -> Flow:
        """Return a flow of 16-bit floats in float32, to which many more can be added."""
        return Flow(self.values.to(dtype=float32), self.live)

    def joined(self, other: Flow) -> Flow:
        """Return the sum of two flows into one node. An element is live if it is in either."""
        if self.live is None or other.live is None:
            return Flow(self.gradient() + other.gradient())
        if self.live is other.live:
            return Flow(_among(self.live, sw.add, self.values, other.values), self.live)
        return Flow(self.gradient() + other.gradient(), self.live | other.live)

    def into(self, node: Node) -> Flow:
        """Return the flow in the form of a node that it reaches."""
        form, live = node.form, self.live
        if live is None:
            return self if self.values._form is form else Flow(_fitted(self.values, form))
        if node.routing is None:
            return Flow(_fitted(self.gradient(), form))
        if self.values.shape == form.shape and self.values.device is form.device:
            return Flow(_fitted(self.values, form), live)
        everywhere = sw.broadcast_to(live, self.values.shape)
        return Flow(_fitted(self.gradient(), form), _as_mask(everywhere, form))


def _references(flow: Any) -> tuple[int, int]:
    return sys.getrefcount(flow.values), sys.getrefcount(flow.values._buffer)


# Python's versions differ in how many the counting itself holds.
_NO_OTHER_REFERENCES = _references(SimpleNamespace(values=SimpleNamespace(_buffer=object())))


def shares_of(node: Node, flow: Flow, wanted: Sequence[bool]) -> Sequence[Flow | None]:
    """Run a node's rules, and return the flow towards each parent."""
    assert node.backward is not None
    values, live = flow.values, flow.live
    if node.routing is Routing.SELECTING:
        return _branches(node, flow, wanted)
    if live is None:
        return _unmasked(node.backward(node, values, wanted))
    if node.routing is Routing.ELEMENTWISE:
        shares = _among(live, node.backward, node, values, wanted)
        return [None if share is None else Flow(share, live) for share in shares]
    shares = node.backward(node, flow.gradient(), wanted)
    if node.routing is None:
        return _unmasked(shares)
    masked = [
        wants and bool(p and p.routing) for p, wants in zip(node.parents, wanted, strict=True)
    ]
    if not any(masked):
        return _unmasked(shares)
    with set_recording(False):
        everywhere = sw.broadcast_to(live.to(node.form.device), node.form.shape)
        masks = node.backward(node, everywhere, masked)
    return [
        None if share is None else Flow(share, None if mask is None else mask.to(dtype=bool_))
        for share, mask in zip(shares, masks, strict=True)
    ]


def _unmasked(shares: Sequence[sw.Tensor | Flow | None]) -> list[Flow | None]:
    return [x if x is None or isinstance(x, Flow) else Flow(x) for x in shares]


def _branches(node: Node, flow: Flow, wanted: Sequence[bool]) -> list[Flow | None]:
    shares: list[Flow | None] = [None, None, None]
    for position in (1, 2):
        if wanted[position]:
            condition = node.restore(0).to(dtype=bool_)
            chosen = condition if position == 1 else ~condition
            live = chosen if flow.live is None else flow.live & chosen
            shares[position] = Flow(flow.values, live)
    return shares


def _among(live: sw.Tensor, function: Callable[..., _Result], *args: object) -> _Result:
    """Call a function of whose results only the live elements will be kept."""
    before, modes.live = modes.live, live
    try:
        return function(*args)
    finally:
        modes.live = before


def _as_mask(live: sw.Tensor, form: Form) -> sw.Tensor:
    """Undo broadcasting and transfers: an element is live if any of its repeats is."""
    if live.shape != form.shape:
        live = live.any(_repeated_axes(live, form), keepdims=True).reshape(form.shape)
    return live.to(form.device)


def _repeated_axes(x: sw.Tensor, form: Form) -> tuple[int, ...]:
    added = x.ndim - form.ndim
    return *range(added), *(i for i, size in enumerate(form.shape, added) if size != x.shape[i])


def _fitted(grad: sw.Tensor, form: Form) -> sw.Tensor:
    """Undo broadcasting, promotion and transfers."""
    if grad.shape != form.shape:
        added = grad.ndim - form.ndim
        if grad.shape[added:] == form.shape:  # as for a bias
            grad = grad.sum((*range(added),))
        else:
            grad = grad.sum(_repeated_axes(grad, form), keepdims=True)[(0,) * added]
    if grad.dtype.kind == "c" and form.dtype.kind != "c":
        grad = sw.real(grad)
    if (grad.dtype, grad.device) != (form.dtype, form.device):
        grad = grad.to(form.device, dtype=form.dtype)
    # Views find no order among axes of size 1; where that is all that differs, the tensor's holds.
    if (
        1 in form.shape
        and grad.layout != form.layout
        and is_dense(grad.shape, grad._form.strides, form.layout.order)
    ):
        grad = relabel(grad, form.layout)
    return grad
