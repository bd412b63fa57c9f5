"""The primitive that samples images at the points of a grid."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

import stridewise as sw
from stridewise.core import dtypes
from stridewise.core.dtypes import DType, NDArray, arithmetic_dtype
from stridewise.core.errors import DTypeError, ShapeError
from stridewise.core.grid_sampling import GridSampling
from stridewise.core.promotion import floating, promote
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
        images = np.arange(len(x)).reshape(-1, *(1,) * (x.ndim - 2))
        for tap in self.how.taps(np, [*np.moveaxis(grid, -1, 0)], x.shape[2:]):
            index: Any = np.s_[:], images, *(at.astype(np.int64) for at in tap.positions)
            found = pixels[index]
            total += tap.weight * (found if tap.inside is None else np.where(tap.inside, found, 0))
        return np.moveaxis(np.asarray(total), 0, 1)

    def plan(self, plan: Plan, out: Operand, x: Operand, grid: Operand) -> None:
        plan.add(resampling.GridSample(out, x, grid, self.how))

    def work(self, result: Form, *inputs: Form) -> float:
        return _WORK_PER_ELEMENT * result.size

    def gradients(self, x: Form, points: Form) -> Gradients:
        how, (batch, channels, *sizes) = self.how, x.shape
        dtype, count = arithmetic_dtype(promote(x.dtype, points.dtype)), prod(points.shape[1:-1])

        def of_input(grad: sw.Tensor, grid: sw.Tensor) -> sw.Tensor:
            coordinates = sw.unstack(
                grid.to(dtype=dtype).reshape((batch, 1, count, len(sizes))), axis=3
            )
            shares = grad.to(dtype=dtype).reshape((batch, channels, count))
            total = sw.zeros((batch, channels, prod(sizes)), dtype=dtype, device=grad.device)
            for positions, weight, inside in how.taps(sw, coordinates, sizes):
                pixel = sum(
                    at.astype(sw.int64) * prod(sizes[i:]) for i, at in enumerate(positions, 1)
                )
                share = shares * weight if inside is None else sw.where(inside, shares * weight, 0)
                total = sw.scatter_add(total, pixel, share, axis=2)
            return total.reshape(x.shape)

        def of_grid(grad: sw.Tensor, input: sw.Tensor, grid: sw.Tensor) -> sw.Tensor:
            wide, parts = input.to(dtype=dtype), []
            for axis in range(len(sizes)):
                orders = tuple(order + (i == axis) for i, order in enumerate(how.orders))
                slopes = apply(GridSample(how._replace(orders=orders)), wide, grid)
                parts.append(product.sum(slopes, grad, axes=(1,))[:, 0])
            return sw.stack(parts, axis=-1)

        return [of_input, of_grid]
