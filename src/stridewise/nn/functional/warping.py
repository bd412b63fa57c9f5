"""Warping: grids of points, and the values of images at them."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import product

import numpy as np

from stridewise.core.dtypes import kind
from stridewise.core.errors import DTypeError, ShapeError
from stridewise.core.grid_sampling import FILTERS, PADDINGS, GridSampling
from stridewise.core.shapes import Shape, as_integers
from stridewise.core.taps import Taps, filtering
from stridewise.nn.functional.arguments import check_choice, present, widened
from stridewise.tensors.coercion import TensorLike, as_tensor
from stridewise.tensors.dispatch import apply
from stridewise.tensors.primitives.grid_sampling import GridSample
from stridewise.tensors.primitives.resampling import Resample
from stridewise.tensors.tensor import Tensor


def grid_sample(
    input: TensorLike,
    grid: TensorLike,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """Return the values of images at the points of a grid, in the images' layout.

    Args:
        input: Images (N, C, H, W), or the like with another number of axes after C.
        grid: Points (N, H', W', 2), each with x before y (and z). An image spans -1 to 1.
        mode: "bilinear", "nearest" or "bicubic", whatever the number of axes.
        padding_mode: What lies outside an image: "zeros", its "border", or its "reflection".
        align_corners: Whether -1 and 1 are the centres of the outermost pixels, not their edges.

    Example:
        >>> points = [[[[-0.5, 0.0], [0.0, 0.0], [3.0, 0.0]]]]
        >>> F.grid_sample([[[[10.0, 20.0]]]], points).tolist()
        [[[[10.0, 15.0, 0.0]]]]
    """
    check_choice("grid_sample: mode", mode, tuple(FILTERS))
    check_choice("grid_sample: padding_mode", padding_mode, PADDINGS)
    x, points = present(input, grid)
    how = GridSampling(mode, padding_mode, bool(align_corners), (0,) * (x.ndim - 2))
    return apply(GridSample(how), x, points)


def affine_grid(
    theta: TensorLike, size: Sequence[int], align_corners: bool | None = None
) -> Tensor:
    """Return the grid with which `grid_sample` applies affine maps.

    Args:
        theta: Matrices (N, 2, 3) or (N, 3, 4), which take a result's points to those of its input.
        size: The shape of the result of sampling, (N, C, H, W) or (N, C, D, H, W).
        align_corners: As it will be given to `grid_sample`.

    Example:
        >>> mirror = F.affine_grid([[[-1.0, 0.0, 0.0], [0.0, 1.0, 0.0]]], (1, 1, 1, 2))
        >>> F.grid_sample([[[[10.0, 20.0]]]], mirror).tolist()
        [[[[20.0, 10.0]]]]
    """
    matrices, shape = as_tensor(theta), as_integers(size, "size")
    rank = len(shape) - 2
    if rank < 1 or min(shape) < 0 or matrices.shape != (shape[0], rank, rank + 1):
        raise ShapeError(
            "affine_grid: a size (N, C, ...) with k more lengths needs theta (N, k, k + 1), "
            f"not {shape} and {matrices.shape}."
        )
    if kind(matrices.dtype) != "f":
        raise DTypeError(f"affine_grid: theta must be of floats, not {matrices.dtype}.")
    # An affine map is fixed by its values at the corners, and is linear between them.
    to_corners, between = _steps_to_grid(shape[2:], bool(align_corners))
    columns = widened(matrices).mT.to(layout="NCW")
    corners = apply(to_corners, columns).reshape((shape[0], *(2,) * rank, rank))
    return apply(between, corners).to(dtype=matrices.dtype)


@lru_cache(64)
def _steps_to_grid(lengths: Shape, align_corners: bool) -> tuple[Resample, Resample]:
    """Return the product with (x, y, ..., 1) of each corner, and what gives the points between."""
    rank = len(lengths)
    corners = np.array([(*corner[::-1], 1.0) for corner in product((-1, 1), repeat=rank)])
    products = Taps(rank + 1, np.full(2**rank, 0), np.full(2**rank, rank + 1), corners)
    places = [(np.arange(n) - (n - 1) / 2) / max(n - align_corners, 1) + 0.5 for n in lengths]
    between = tuple(filtering(2, centres) for centres in places)
    return Resample((1,), (products,)), Resample(tuple(range(1, 1 + rank)), between)
