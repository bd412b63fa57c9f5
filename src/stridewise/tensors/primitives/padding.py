"""The primitives that surround a tensor with a border, and that blank part of each matrix."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import stridewise as sw
from stridewise.core.dtypes import NDArray, int64
from stridewise.core.errors import ShapeError
from stridewise.core.shapes import Shape
from stridewise.ir.values import Value, select
from stridewise.plans.maps import plan_copy, plan_map
from stridewise.plans.operands import POSITIONS, Operand
from stridewise.plans.plan import Plan
from stridewise.tensors.dispatch import apply
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Computation, Gradients, Routing


class _Side(NamedTuple):
    """Part of a border, and the part of the result that it repeats. None is the constant."""

    place: tuple[range, ...]
    source: tuple[range, ...] | None


@dataclass(frozen=True)
class Pad(Computation):
    """`x` amid a border, in one of NumPy's modes. A mirror or a circle goes round once at most."""

    name = "pad"
    is_composite = True
    routing = Routing.LINEAR
    widths: tuple[tuple[int, int], ...]
    mode: str
    is_zero: bool = False  # whether the constant is known to be

    def result(self, x: Form, *constant: Form) -> Form:
        return x.fresh(tuple(n + sum(pair) for n, pair in zip(x.shape, self.widths, strict=True)))

    def _middle(self, shape: Shape) -> tuple[range, ...]:
        return tuple(range(a, a + n) for n, (a, _) in zip(shape, self.widths, strict=True))

    def _sides(self, shape: Shape, order: Sequence[int]) -> Iterator[_Side]:
        """Grow the middle an axis at a time, from the innermost, so that most runs are long."""
        box = list(self._middle(shape))
        for axis in reversed(order):
            inside, (before, after) = box[axis], self.widths[axis]
            skipped = self.mode == "reflect"
            sources = {
                "edge": (inside[:1], inside[-1:]),
                "wrap": (inside[len(inside) - before :], inside[:after]),
            }.get(self.mode, (inside[skipped:][:before][::-1], inside[::-1][skipped:][:after]))
            places = range(before), range(inside.stop, inside.stop + after)
            for place, source in zip(places, sources, strict=True):
                whole = [(*box[:axis], part, *box[axis + 1 :]) for part in (place, source)]
                if place:
                    yield _Side(whole[0], None if self.mode == "constant" else whole[1])
            box[axis] = range(inside.stop + after)

    def reference(self, x: NDArray, *constant: NDArray, out: NDArray, steps: Any) -> None:
        middle, sides = steps
        if constant:  # one pass over all is quicker than one for each side
            out[...] = constant[0]
        out[middle] = x
        for place, source in sides:
            out[place] = out[source]

    def numpy_function(self, result: Form, *inputs: Form) -> Callable[..., Any]:
        shape = inputs[0].shape
        sides = self._sides(shape, result.layout.order)
        keys = [(_key(place), _key(source)) for place, source in sides if source]
        return partial(self.reference, steps=(_key(self._middle(shape)), keys))

    def has_kernel(self, result: Form, *inputs: Form) -> bool:
        return result.dtype.itemsize <= 8

    def is_exact(self, result: Form, *inputs: Form) -> bool:
        return True

    def plan(self, plan: Plan, out: Operand, x: Operand, *constant: Operand) -> None:
        plan_copy(plan, _part(out, self._middle(x.shape)), x)
        for place, source in self._sides(x.shape, out.order):
            plan_copy(plan, _part(out, place), _part(out, source) if source else constant[0])

    def gradients(self, x: Form, *constant: Form) -> Gradients:
        def rule(grad: sw.Tensor) -> sw.Tensor:
            sides = [side for side in self._sides(x.shape, x.layout.order) if side.source]
            total = grad.copy() if sides else grad
            for place, source in reversed(sides):
                border = total[_key(place)]
                repeated = [i for i, part in enumerate(source or ()) if len(part) < len(place[i])]
                total[_key(source or ())] += border.sum(repeated, keepdims=True)
            return total[_key(self._middle(x.shape))]

        return [rule]


def _key(box: Sequence[range]) -> tuple[Any, ...]:
    return (*(slice(r.start, r.stop if r.stop >= 0 else None, r.step) for r in box), ...)


def _part(x: Operand, box: Sequence[range]) -> Operand:
    for axis, positions in enumerate(box):
        x = x.picked(axis, positions)
    return x


@dataclass(frozen=True)
class Triangle(Computation):
    """Matrices with zeros above a diagonal, or else below it."""

    name = "triangle"
    is_composite = True
    routing = Routing.LINEAR
    diagonal: int
    is_lower: bool

    def result(self, x: Form) -> Form:
        if x.ndim < 2:
            raise ShapeError(f"a triangle needs two axes, not shape {x.shape}.")
        return x.fresh()

    def _first_margin(self, rows: int, columns: int) -> int:
        """Return how many diagonals inside the edge the first element is. Below 0 it is outside."""
        diagonal = min(max(self.diagonal, -rows), columns)
        return diagonal if self.is_lower else -diagonal

    def reference(self, x: NDArray, *, out: NDArray, blank: NDArray) -> None:
        out[...] = x
        np.copyto(out, 0, "unsafe", where=blank)

    def numpy_function(self, result: Form, *inputs: Form) -> Callable[..., Any]:
        rows, columns = result.shape[-2:]
        # Each diagonal has one flag, which a view repeats along it.
        distances = np.arange(-rows, columns + 1) * (-1 if self.is_lower else 1)
        flags = self._first_margin(rows, columns) + distances < 0
        return partial(
            self.reference, blank=np.ndarray((rows, columns), bool, flags, rows, (-1, 1))
        )

    def is_exact(self, result: Form, *inputs: Form) -> bool:
        return True

    def work(self, result: Form, *inputs: Form) -> float:
        return 4 * result.size

    def plan(self, plan: Plan, out: Operand, x: Operand) -> None:
        shape = x.shape[-2:]
        first = self._first_margin(*shape) * int64.itemsize
        margins = Operand(POSITIONS, int64, shape, (1, -1) if self.is_lower else (-1, 1), first)
        plan_map(plan, _inside, out, [x, margins], [x.dtype, int64])

    def gradients(self, x: Form) -> Gradients:
        return [lambda grad: apply(self, grad)]


def _inside(x: Value, margin: Value) -> Value:
    return select(margin >= 0, x, 0)
