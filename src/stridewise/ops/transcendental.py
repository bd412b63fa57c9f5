"""Exponentials, logarithms and trigonometry. Integers give float32, and angles are in radians."""

from stridewise.core.promotion import floating
from stridewise.ops.operands import binary, unary
from stridewise.tensors.coercion import TensorLike
from stridewise.tensors.primitives import transcendental
from stridewise.tensors.tensor import Tensor


def exp(x: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return e to the power of each element.

    Args:
        x: A tensor, or anything that `asarray` takes. Integers give float32.
        out: A tensor to write the result into.

    Example:
        >>> sw.exp([0, -sw.inf]).tolist()
        [1.0, 0.0]
    """
    return unary(transcendental.exp, x, out)


def expm1(x: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return `exp(x) - 1`, accurately near zero."""
    return unary(transcendental.expm1, x, out)


def log(x: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return the natural logarithms: minus infinity for 0, and NaN below it.

    Args:
        x: A tensor, or anything that `asarray` takes. Integers give float32.
        out: A tensor to write the result into.

    Example:
        >>> sw.log([1, 0, -1]).tolist()
        [0.0, -inf, nan]
    """
    return unary(transcendental.log, x, out)


def log1p(x: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return `log(1 + x)`, accurately near zero."""
    return unary(transcendental.log1p, x, out)


def log2(x: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return the logarithms to base 2."""
    return unary(transcendental.log2, x, out)


def log10(x: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return the logarithms to base 10."""
    return unary(transcendental.log10, x, out)


def logaddexp(x1: TensorLike, x2: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return `log(exp(x1) + exp(x2))`, without overflow."""
    return binary(transcendental.logaddexp, x1, x2, out, floating)


def sin(x: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return the sines."""
    return unary(transcendental.sin, x, out)


def cos(x: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return the cosines."""
    return unary(transcendental.cos, x, out)


def tan(x: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return the tangents."""
    return unary(transcendental.tan, x, out)


def asin(x: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return the inverse sines."""
    return unary(transcendental.asin, x, out)


def acos(x: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return the inverse cosines."""
    return unary(transcendental.acos, x, out)


def atan(x: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return the inverse tangents."""
    return unary(transcendental.atan, x, out)


def atan2(x1: TensorLike, x2: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return the angle of each point whose y is `x1` and whose x is `x2`."""
    return binary(transcendental.atan2, x1, x2, out, floating)


def hypot(x1: TensorLike, x2: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return `sqrt(x1**2 + x2**2)`, without overflow."""
    return binary(transcendental.hypot, x1, x2, out, floating)


def sinh(x: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return the hyperbolic sines."""
    return unary(transcendental.sinh, x, out)


def cosh(x: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return the hyperbolic cosines."""
    return unary(transcendental.cosh, x, out)


def tanh(x: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return the hyperbolic tangents."""
    return unary(transcendental.tanh, x, out)


def asinh(x: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return the inverse hyperbolic sines."""
    return unary(transcendental.asinh, x, out)


def acosh(x: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return the inverse hyperbolic cosines."""
    return unary(transcendental.acosh, x, out)


def atanh(x: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return the inverse hyperbolic tangents."""
    return unary(transcendental.atanh, x, out)


def erf(x: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return the error function of each element."""
    return unary(transcendental.erf, x, out)
