"""Finding and choosing elements."""

from typing import Literal

from stridewise.core import dtypes
from stridewise.core.errors import ArgumentError, ShapeError
from stridewise.core.shapes import Axes, as_integer
from stridewise.ops.operands import as_operands, comparable
from stridewise.ops.statistical import reduce
from stridewise.tensors.coercion import TensorLike, as_tensor
from stridewise.tensors.dispatch import apply
from stridewise.tensors.indexing import coordinates_of
from stridewise.tensors.interop.numpy_arrays import adopt_array
from stridewise.tensors.making import values_of
from stridewise.tensors.primitives import logic, reductions
from stridewise.tensors.primitives.sorting import SearchSorted
from stridewise.tensors.replay import replayed
from stridewise.tensors.tensor import Tensor


def argmax(
    x: TensorLike, /, axis: int | None = None, *, keepdims: bool = False, out: Tensor | None = None
) -> Tensor:
    """Return where the first NaN or largest element is.

    Args:
        x: A tensor, or anything that `asarray` takes.
        axis: The axis to search along. Without one, the result is a row-major offset.
        keepdims: Whether reduced axes stay, with size 1.
        out: A tensor to write the result into.

    Example:
        >>> sw.argmax([[1, 5], [7, 2]], axis=1).tolist()
        [1, 0]
    """
    return reduce(reductions.ArgMax, x, _one_axis(axis), keepdims, out)


def argmin(
    x: TensorLike, /, axis: int | None = None, *, keepdims: bool = False, out: Tensor | None = None
) -> Tensor:
    """Return where the first NaN or smallest element is; without `axis`, its row-major offset."""
    return reduce(reductions.ArgMin, x, _one_axis(axis), keepdims, out)


def _one_axis(axis: int | None) -> int | None:
    return None if axis is None else as_integer(axis, "axis")


@replayed
def where(
    condition: TensorLike, x1: TensorLike, x2: TensorLike, /, *, out: Tensor | None = None
) -> Tensor:
    """Return `x1` where `condition` is true, and `x2` elsewhere.

    The element that is not selected adds nothing to a gradient, even if it is NaN.

    Args:
        condition: Booleans. All three operands broadcast together.
        x1, x2: Tensors or numbers.
        out: A tensor to write the result into.

    Example:
        >>> x = sw.asarray([-2, 0, 3])
        >>> sw.where(x > 0, x, 0).tolist()
        [0, 0, 3]
    """
    return apply(logic.where, as_tensor(condition), *as_operands(x1, x2), out=out)


def nonzero(x: TensorLike, /) -> tuple[Tensor, ...]:
    """Return the coordinates of the elements that are not zero: a tensor for each axis."""
    x = as_tensor(x)
    if x.ndim == 0:
        raise ShapeError("nonzero needs a tensor with at least one axis.")
    mask = x if x.dtype == dtypes.bool_ else x.to(dtype=dtypes.bool_)
    found = map(adopt_array, coordinates_of(values_of(mask)))
    return tuple(axis.to(x.device) for axis in found) if x.device.is_gpu else tuple(found)


@replayed
def count_nonzero(x: TensorLike, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Return how many elements are not zero."""
    return reduce(reductions.Sum, as_tensor(x).to(dtype=dtypes.bool_), axis, keepdims, None)


@replayed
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
