"""Gradients of views that are known only by where they lie in their base's memory.

That is how a view is known after a write through another view, and how `as_strided` makes one. The
gradient is laid out with the base's own strides, so that the view's strides apply to it too.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import stridewise as sw
from stridewise.core.errors import GradientError
from stridewise.core.strides import overlaps_itself
from stridewise.tensors.autograd.nodes import Node
from stridewise.tensors.form import Form


class Region(NamedTuple):
    """A view whose first element lies `shift` elements from its base's."""

    base: Form
    view: Form
    shift: int

    @classmethod
    def of(cls, view: sw.Tensor, base: sw.Tensor) -> Region:
        """Return where `view` lies in `base`."""
        return cls(base._form, view._form, (view._offset - base._offset) // base.itemsize)

    def read_backward(self, node: Node, grad: sw.Tensor, wanted: Sequence[bool]) -> list[sw.Tensor]:
        """Return the base's gradient, given the view's."""
        memory, origin = self._blank_memory()
        if overlaps_itself(self.view.shape, self.view.strides):
            positions = sw.asarray(origin + self.shift)
            for size, stride in zip(self.view.shape, self.view.strides, strict=True):
                positions = positions[..., None] + sw.arange(size) * stride
            memory = sw.scatter_add(memory, positions.reshape(-1), grad.reshape(-1))
        else:
            _show(memory, self.view, origin + self.shift).copy_from(grad)
        return [_show(memory, self.base, origin)]

    def write_backward(
        self, node: Node, grad: sw.Tensor, wanted: Sequence[bool]
    ) -> list[sw.Tensor]:
        """Share the gradient of a base that was written to between its old value and the new."""
        memory, origin = self._blank_memory()
        old = _show(memory, self.base, origin).copy_from(grad)
        overwritten = _show(memory, self.view, origin + self.shift)
        new = overwritten.copy()
        overwritten.fill(0)
        return [old, new]

    def _blank_memory(self) -> tuple[sw.Tensor, int]:
        """Return zeros that cover both base and view, and where the base's first element lies."""
        if overlaps_itself(self.base.shape, self.base.strides):
            raise GradientError(
                f"the elements of {self.base} overlap, so a view of its memory has no gradient.\n"
                "Require gradients of a copy."
            )
        low = min(self.base.span.low, self.shift + self.view.span.low)
        high = max(self.base.span.high, self.shift + self.view.span.high)
        return sw.zeros(high - low, dtype=self.base.dtype, device=self.base.device), -low


def nothing_remains(node: Node, grad: sw.Tensor, wanted: Sequence[bool]) -> list[sw.Tensor]:
    """The rule of a base that was wholly overwritten with constants."""
    return [sw.zeros_like(grad)]


def _show(memory: sw.Tensor, form: Form, first: int) -> sw.Tensor:
    return sw.as_strided(memory, form.shape, form.byte_strides, offset=first * memory.itemsize)
