"""Elementwise comparisons, logic and bit operations."""

from stridewise.ops.operands import binary, compare, unary
from stridewise.tensors.coercion import TensorLike
from stridewise.tensors.primitives import logic
from stridewise.tensors.tensor import Tensor


def equal(x1: TensorLike, x2: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return `x1 == x2`."""
    return compare(logic.equal, x1, x2, out)


def not_equal(x1: TensorLike, x2: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return `x1 != x2`."""
    return compare(logic.not_equal, x1, x2, out)


def less(x1: TensorLike, x2: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return `x1 < x2`."""
    return compare(logic.less, x1, x2, out)


def less_equal(x1: TensorLike, x2: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return `x1 <= x2`."""
    return compare(logic.less_equal, x1, x2, out)


def greater(x1: TensorLike, x2: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return `x1 > x2`."""
    return compare(logic.greater, x1, x2, out)


def greater_equal(x1: TensorLike, x2: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return `x1 >= x2`."""
    return compare(logic.greater_equal, x1, x2, out)


def isnan(x: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return which elements are NaN."""
    return unary(logic.isnan, x, out)


def isinf(x: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return which elements are infinite."""
    return unary(logic.isinf, x, out)


def isfinite(x: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return which elements are neither infinite nor NaN."""
    return unary(logic.isfinite, x, out)


def signbit(x: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return which elements have their sign set, as -0.0 does."""
    return unary(logic.signbit, x, out)


def logical_and(x1: TensorLike, x2: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return where both are non-zero."""
    return binary(logic.logical_and, x1, x2, out)


def logical_or(x1: TensorLike, x2: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return where either is non-zero."""
    return binary(logic.logical_or, x1, x2, out)


def logical_xor(x1: TensorLike, x2: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return where exactly one is non-zero."""
    return binary(logic.logical_xor, x1, x2, out)


def logical_not(x: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return which elements are zero."""
    return unary(logic.logical_not, x, out)


def bitwise_and(x1: TensorLike, x2: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return `x1 & x2`."""
    return binary(logic.bitwise_and, x1, x2, out)


def bitwise_or(x1: TensorLike, x2: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return `x1 | x2`."""
    return binary(logic.bitwise_or, x1, x2, out)


def bitwise_xor(x1: TensorLike, x2: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return `x1 ^ x2`."""
    return binary(logic.bitwise_xor, x1, x2, out)


def bitwise_invert(x: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return `~x`."""
    return unary(logic.bitwise_invert, x, out)


def bitwise_left_shift(x1: TensorLike, x2: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return `x1 << x2`."""
    return binary(logic.shift_left, x1, x2, out)


def bitwise_right_shift(x1: TensorLike, x2: TensorLike, /, *, out: Tensor | None = None) -> Tensor:
    """Return `x1 >> x2`, keeping the sign."""
    return binary(logic.shift_right, x1, x2, out)
