"""Finding and choosing elements."""

from typing import Literal

from stridewise.core import dtypes
from stridewise.core.errors import ArgumentError, ShapeError
from stridewise.core.shapes import Axes, as_integer
from stridewise.ops.operands import as_operands, comparable
from stridewise.ops.statistical import reduce
from stridewise.tensors.coercion import TensorLike, as_tensor
from stridewise.tensors.dispatch import apply
from stridewise.tensors.interop.numpy_arrays import adopt_array
from stridewise.tensors.making import values_of
from stridewise.tensors.primitives import logic, reductions
from stridewise.tensors.primitives.sorting import SearchSorted
from stridewise.tensors.tensor import Tensor


def argmax(
    x: TensorLike, /, axis: int | None = None, *, keepdims: bool = False, out: Tensor | None = None
) -> Tensor:
    """Return where the first NaN or largest element is; without `axis`, its row-major offset."""
    return reduce(reductions.ArgMax, x, _one_axis(axis), keepdims, out)


def argmin(
    x: TensorLike, /, axis: int | None = None, *, keepdims: bool = False, out: Tensor | None = None
) -> Tensor:
    """Return where the first NaN or smallest element is; without `axis`, its row-major offset."""
    return reduce(reductions.ArgMin, x, _one_axis(axis), keepdims, out)


def _one_axis(axis: int | None) -> int | None:
    return None if axis is None else as_integer(axis, "axis")


def where(
    condition: TensorLike, x1: TensorLike, x2: TensorLike, /, *, out: Tensor | None = None
) -> Tensor:
    """Return `x1` where `condition` is true, and `x2` elsewhere."""
    return apply(logic.where, as_tensor(condition), *as_operands(x1, x2), out=out)


def nonzero(x: TensorLike, /) -> tuple[Tensor, ...]:
    """Return the coordinates of the elements that are not zero: a tensor for each axis."""
    x = as_tensor(x)
    if x.ndim == 0:
        raise ShapeError("nonzero needs a tensor with at least one axis.")
    found = values_of(x.to(dtype=dtypes.bool_)).nonzero()
    return tuple(adopt_array(positions.copy()).to(x.device) for positions in found)


def count_nonzero(x: TensorLike, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Return how many elements are not zero."""
    return reduce(reductions.Sum, as_tensor(x).to(dtype=dtypes.bool_), axis, keepdims, None)


def searchsorted(
    x1: TensorLike,
    x2: TensorLike,
    /,
    side: Literal["left", "right"] = "left",
    sorter: TensorLike | None = None,
) -> Tensor:
    """Return where each of `x2` belongs in the vector `x1`: ascending, or so through `sorter`."""
    if side not in ("left", "right"):
        raise ArgumentError(f'side must be "left" or "right", not {side!r}.')
    table, x = comparable(x1, x2)
    return apply(SearchSorted(side), x, table if sorter is None else table[as_tensor(sorter)])
