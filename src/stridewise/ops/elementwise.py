"""Elementwise arithmetic. Operands broadcast and may mix layouts; `out=` receives the result.

A result has the layout of its first operand with the result's shape, or else with its rank.
"""

from math import inf

from stridewise.core.dtypes import kind
from stridewise.core.promotion import floating, promote
from stridewise.core.shapes import as_integer
from stridewise.ops.logic import isinf
from stridewise.ops.operands import as_operands, binary, unary
from stridewise.ops.searching import where
from stridewise.tensors.coercion import TensorLike, as_tensor, scalar_kind
from stridewise.tensors.devices import widest_float
from stridewise.tensors.dispatch import apply, deliver
from stridewise.tensors.modes import is_tracing
from stridewise.tensors.primitives import arithmetic
from stridewise.tensors.primitives.divisors import CheckDivisors, check_divisors
from stridewise.tensors.primitives.elementwise import Elementwise
from stridewise.tensors.primitives.views import Broadcast
from stridewise.tensors.replay import replayed
from stridewise.tensors.tensor import Tensor


def add(x1: TensorLike, x2: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return `x1 + x2`, in the layout of the first operand that has the result's shape.

    Args:
        x1, x2: Tensors, arrays, lists or numbers, which broadcast together.
        out: A tensor to write the result into.

    Example:
        >>> x = sw.zeros((2, 2))
        >>> sw.add(x, [1, 2], out=x).tolist()
        [[1.0, 2.0], [1.0, 2.0]]
    """
    return binary(arithmetic.add, x1, x2, out)


def subtract(x1: TensorLike, x2: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return `x1 - x2`."""
    return binary(arithmetic.subtract, x1, x2, out)


def multiply(x1: TensorLike, x2: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return `x1 * x2`."""
    return binary(arithmetic.multiply, x1, x2, out)


def divide(x1: TensorLike, x2: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return `x1 / x2`. Integers give float32."""
    return binary(arithmetic.divide, x1, x2, out, floating)


def floor_divide(x1: TensorLike, x2: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return `x1 // x2`. Dividing an integer by zero is a `DivisionError`."""
    return _divide_whole(arithmetic.floor_divide, x1, x2, out)


def remainder(x1: TensorLike, x2: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return `x1 % x2`, which has the sign of `x2`. An integer's by zero is a `DivisionError`."""
    return _divide_whole(arithmetic.remainder, x1, x2, out)


def _divide_whole(
    primitive: Elementwise, x1: TensorLike, x2: TensorLike, out: Tensor | None
) -> Tensor:
    """Apply a division that keeps integers whole, unless one of them is divided by zero."""
    if isinstance(x1, Tensor) and isinstance(x2, Tensor):
        a, b = x1, x2
    elif scalar_kind(x2) and x2 != 0:
        return binary(primitive, x1, x2, out)
    else:
        a, b = as_operands(x1, x2)
    if not (a._form.size and a._form.dtype.kind in "biu" and b._form.dtype.kind in "biu"):
        return binary(primitive, x1, x2, out)
    # Python's own data is the same at each call of a compiled function.
    if b._buffer.on_host and (isinstance(x2, (int, list, tuple)) or not is_tracing()):
        check_divisors(b._array, primitive.name)
    else:
        b = apply(CheckDivisors(primitive.name), b)
    return apply(primitive, a, b, out=out)


def pow(x1: TensorLike, x2: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return `x1 ** x2`."""
    if isinstance(x1, Tensor) and (type(x2) is int or type(x2) is float):
        base_kind = kind(x1._form.dtype)
        if base_kind == "f" and x2 in arithmetic.FLOAT_POWERS:
            return unary(arithmetic.FLOAT_POWERS[x2], x1, out)
        if base_kind in "iu" and type(x2) is int and x2 in (2, 3):
            return unary(arithmetic.square if x2 == 2 else arithmetic.cube, x1, out)
    return binary(arithmetic.power, x1, x2, out)


def maximum(x1: TensorLike, x2: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return the larger of each pair, or NaN if either is."""
    return binary(arithmetic.maximum, x1, x2, out)


def minimum(x1: TensorLike, x2: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return the smaller of each pair, or NaN if either is."""
    return binary(arithmetic.minimum, x1, x2, out)


@replayed
def clip(
    x: TensorLike,
    /,
    min: TensorLike | None = None,
    max: TensorLike | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Limit each element to a range. NaN stays.

    Args:
        x: A tensor, or anything that `asarray` takes.
        min, max: Numbers, or tensors that broadcast with `x`. None leaves that end open.
        out: A tensor to write the result into.

    Example:
        >>> sw.clip([-5, 100, 300], 0, 255).tolist()
        [0, 100, 255]
    """
    if min is None and max is None:
        return positive(x, out=out)
    operands = as_operands(x, *(limit for limit in (min, max) if limit is not None))
    if len(operands) == 2:
        dtype = promote(*(operand.dtype for operand in operands))
        if kind(dtype) != "f":
            return (minimum if min is None else maximum)(*operands, out=out)
        # Unlike `maximum`, clipping passes the whole gradient at a limit.
        operands.insert(1 if min is None else 2, as_tensor(-inf if min is None else inf, dtype))
    return apply(arithmetic.clip, *operands, out=out)


def negative(x: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return `-x`."""
    return unary(arithmetic.negative, x, out)


def positive(x: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return `+x`, a copy."""
    return unary(arithmetic.positive, x, out)


def abs(x: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return the magnitudes."""
    return unary(arithmetic.absolute, x, out)


def sign(x: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return -1, 0 or 1 for each element. NaN stays."""
    return unary(arithmetic.sign, x, out)


def square(x: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return `x * x`."""
    return unary(arithmetic.square, x, out)


def sqrt(x: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return the square roots."""
    return unary(arithmetic.sqrt, x, out)


def reciprocal(x: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return `1 / x`."""
    return unary(arithmetic.reciprocal, x, out)


def floor(x: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Round down."""
    return unary(arithmetic.floor, x, out)


def ceil(x: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Round up."""
    return unary(arithmetic.ceil, x, out)


def trunc(x: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Round towards zero."""
    return unary(arithmetic.trunc, x, out)


def round(x: TensorLike, /, decimals: int = 0, *, out: Tensor | None = None) -> Tensor:
    """Round to the nearest whole number, or multiple of `10 ** -decimals`; halves go to even."""
    if as_integer(decimals, "decimals") == 0:
        return unary(arithmetic.round_to_even, x, out)
    x = as_tensor(x)
    if decimals > 0 and kind(x.dtype) in "iu":
        return positive(x, out=out)
    wide = x.to(dtype=promote(x.dtype, widest_float(x.device)))
    unit = 10.0 ** min(decimals if decimals > 0 else -decimals, 308)
    rounded = round(wide * unit) / unit if decimals > 0 else round(wide / unit) * unit
    # What overflowed on the way has no digits to lose.
    return deliver(where(isinf(rounded), wide, rounded).to(dtype=x.dtype), out, "round")


def copysign(x1: TensorLike, x2: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return the magnitudes of `x1` with the signs of `x2`."""
    return binary(arithmetic.copysign, x1, x2, out, floating)


def nextafter(x1: TensorLike, x2: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return the number next to `x1`, in the direction of `x2`."""
    return apply(arithmetic.nextafter, *as_operands(x1, x2, widen=floating), out=out)


def real(x: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return a read-only copy of the real parts."""
    return _part(arithmetic.real, x, out)


def imag(x: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return a read-only copy of the imaginary parts, which are zero for real numbers."""
    return _part(arithmetic.imag, x, out)


def _part(primitive: Elementwise, x: TensorLike, out: Tensor | None) -> Tensor:
    """NumPy's parts are views, so a write to ours is refused rather than lost."""
    part = unary(primitive, x, out)
    return apply(Broadcast(part.shape), part) if out is None else part


def conj(x: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return the complex conjugates."""
    return unary(arithmetic.conj, x, out)
