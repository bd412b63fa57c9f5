"""Running totals along an axis, and their opposite: differences."""

from stridewise.core.dtypes import DTypeLike, arithmetic_dtype
from stridewise.core.errors import ArgumentError, AxisError
from stridewise.core.promotion import promote
from stridewise.core.shapes import as_axis, as_integer
from stridewise.ops.creation import full
from stridewise.ops.joining import concat
from stridewise.ops.manipulation import broadcast_to
from stridewise.ops.operands import as_operands
from stridewise.tensors.coercion import TensorLike, as_tensor, unrounded
from stridewise.tensors.dispatch import apply
from stridewise.tensors.primitives.scans import RunningProduct, RunningSum
from stridewise.tensors.replay import replayed
from stridewise.tensors.tensor import Tensor


@replayed
def cumulative_sum(
    x: TensorLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Tensor:
    """Return the running sums, as accurate as `sum`. `include_initial` puts a zero first."""
    return _scan(RunningSum, x, axis, dtype, include_initial)


@replayed
def cumulative_prod(
    x: TensorLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Tensor:
    """Return the running products. `include_initial` puts a one first."""
    return _scan(RunningProduct, x, axis, dtype, include_initial)


def _scan(
    kind: type[RunningSum],
    given: TensorLike,
    axis: int | None,
    dtype: DTypeLike | None,
    include_initial: bool,
) -> Tensor:
    x = as_tensor(given) if dtype is None else unrounded(given)
    if axis is None and x.ndim > 1:
        raise AxisError(f"{kind.name} needs an axis for shape {x.shape}.")
    x = x if x.ndim else x[None]
    axis = as_axis(0 if axis is None else axis, x.ndim)
    totals = apply(kind(axis), x.to(dtype=dtype)).to(dtype=dtype)
    if not include_initial:
        return totals
    first = full((), int(kind.multiplies), dtype=totals.dtype)
    return concat([_as_slice(first, totals, axis), totals], axis).to(layout=x.layout)


@replayed
def diff(
    x: TensorLike,
    /,
    *,
    axis: int = -1,
    n: int = 1,
    prepend: TensorLike | None = None,
    append: TensorLike | None = None,
) -> Tensor:
    """Return the `n`th differences of neighbours, after joining `prepend` and `append` to `x`."""
    given = [end for end in (prepend, append) if end is not None]
    ends: list[Tensor] = []
    if given:
        dtype = promote(*(operand.dtype for operand in as_operands(x, *given)))
        x, *ends = as_operands(x, *given, widen=arithmetic_dtype)
    x = as_tensor(x)
    axis = as_axis(axis, x.ndim)
    if as_integer(n, "n") < 0:
        raise ArgumentError(f"diff: n must not be negative, but it is {n}.")
    slices = [_as_slice(end, x, axis) for end in ends]
    before, after = ([], slices) if prepend is None else (slices[:1], slices[1:])
    result = concat([*before, x, *after], axis).to(layout=x.layout) if before or after else x
    for _ in range(min(n, result.shape[axis])):
        later, earlier = (result[(*(slice(None),) * axis, s)] for s in (slice(1, None), slice(-1)))
        result = later != earlier if result.dtype.kind == "b" else later - earlier
    if result is x:
        return x.copy()
    return result.to(dtype=dtype) if ends else result


def _as_slice(end: Tensor, x: Tensor, axis: int) -> Tensor:
    """Return a lone number as one position of an axis of `x`, and any other tensor as it is."""
    if end.ndim:
        return end
    return broadcast_to(end.to(x.device), (*x.shape[:axis], 1, *x.shape[axis + 1 :]))
