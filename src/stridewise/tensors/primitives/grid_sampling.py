"""The primitive that samples images at the points of a grid, and its transpose."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

import stridewise as sw
from stridewise.core import dtypes
from stridewise.core.dtypes import DType, NDArray, arithmetic_dtype
from stridewise.core.errors import DTypeError, ShapeError
from stridewise.core.grid_sampling import GridSampling, Tap
from stridewise.core.promotion import floating, promote
from stridewise.core.shapes import Shape
from stridewise.plans import resampling
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.tensors.dispatch import apply
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Computation, Gradients
from stridewise.tensors.primitives.formulas import product
from stridewise.tensors.primitives.signatures import common_dtype

_WORK_PER_ELEMENT = 128  # NumPy takes a hundred calls, so only the tiniest images are left to it


@dataclass(frozen=True)
class GridSample(Computation):
    """The values of images at the points of a grid, or their derivatives by its coordinates."""

    name = "grid_sample"
    how: GridSampling

    def result(self, input: Form, grid: Form) -> Form:
        x, rank = input, input.ndim - 2
        if rank < 1 or grid.ndim != x.ndim or (grid.shape[0], grid.shape[-1]) != (x.shape[0], rank):
            raise ShapeError("an input (N, C, ...) with k more axes needs a grid (N, ..., k).")
        if 0 in x.shape[2:]:
            raise ShapeError(f"there are no pixels to sample in {x.shape[2:]}.")
        if dtypes.kind(grid.dtype) != "f":
            raise DTypeError(f"the grid must be of floats, not {grid.dtype}.")
        return x.fresh((*x.shape[:2], *grid.shape[1:-1]), floating(common_dtype([x.dtype], "iuf")))

    def operand_dtypes(self, result: Form, *inputs: Form) -> list[DType]:
        return [promote(result.dtype, inputs[1].dtype)] * 2

    def reference(self, x: NDArray, grid: NDArray) -> Any:
        pixels, total = np.moveaxis(x, 1, 0), 0
        for tap in self.how.taps(np, [*np.moveaxis(grid, -1, 0)], x.shape[2:]):
            total += _weighted(tap, pixels[_index(tap)])
        return np.moveaxis(np.asarray(total), 0, 1)

    def plan(self, plan: Plan, out: Operand, x: Operand, grid: Operand) -> None:
        plan.add(resampling.GridSample(out, x, grid, self.how))

    def work(self, result: Form, *inputs: Form) -> float:
        return _WORK_PER_ELEMENT * result.size

    def gradients(self, x: Form, points: Form) -> Gradients:
        spread = GridSpread(self.how, x.shape[2:])
        return [
            lambda grad, grid: apply(spread, grad, grid),
            lambda grad, input, grid: _gradient_of_grid(self.how, input, grid, grad),
        ]


@dataclass(frozen=True)
class GridSpread(Computation):
    """The transpose of sampling images of some `sizes`, in float32 at least."""

    name = "the gradient of grid_sample"
    how: GridSampling
    sizes: Shape

    def result(self, values: Form, grid: Form) -> Form:
        dtype = arithmetic_dtype(promote(values.dtype, grid.dtype))
        return values.fresh((*values.shape[:2], *self.sizes), dtype)

    def reference(self, values: NDArray, grid: NDArray) -> Any:
        given = np.moveaxis(values, 1, 0)
        total = np.zeros((*given.shape[:2], *self.sizes))
        for tap in self.how.taps(np, [*np.moveaxis(grid, -1, 0)], self.sizes):
            np.add.at(total, _index(tap), _weighted(tap, given))
        return np.moveaxis(total, 0, 1)

    def plan(self, plan: Plan, out: Operand, values: Operand, grid: Operand) -> None:
        plan.add(resampling.GridSpread(out, values, grid, self.how))

    def work(self, result: Form, *inputs: Form) -> float:
        return _WORK_PER_ELEMENT * inputs[0].size

    def gradients(self, shares: Form, points: Form) -> Gradients:
        return [
            lambda grad, grid: apply(GridSample(self.how), grad, grid),
            lambda grad, values, grid: _gradient_of_grid(self.how, grad, grid, values),
        ]


def _index(tap: Tap) -> Any:
    """Return the index of a tap's pixels in (C, N, ...)."""
    positions = [position.astype(np.int64) for position in tap.positions]
    return np.s_[:], np.indices(positions[0].shape, sparse=True)[0], *positions


def _weighted(tap: Tap, values: NDArray) -> Any:
    return tap.weight * (values if tap.inside is None else np.where(tap.inside, values, 0))


def _gradient_of_grid(
    how: GridSampling, images: sw.Tensor, grid: sw.Tensor, factors: sw.Tensor
) -> sw.Tensor:
    """Return the gradient of the sum of the images' samples, each times a factor."""
    wide, parts = images.to(dtype=arithmetic_dtype(images.dtype)), []
    for axis in range(len(how.orders)):
        orders = tuple(order + (i == axis) for i, order in enumerate(how.orders))
        slopes = apply(GridSample(how._replace(orders=orders)), wide, grid)
        parts.append(product.sum(slopes, factors, axes=(1,))[:, 0])
    return sw.stack(parts, axis=-1)
