"""Finding and choosing elements."""

from stridewise.core.shapes import as_integer
from stridewise.ops.operands import as_operands
from stridewise.ops.statistical import reduce
from stridewise.tensors.coercion import TensorLike, as_tensor
from stridewise.tensors.dispatch import apply
from stridewise.tensors.primitives import logic, reductions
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
