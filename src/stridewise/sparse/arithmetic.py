"""Elementwise operations, under NumPy's names. One of the operands is sparse.

An absent element times anything, or divided by anything, stays absent: even by NaN or infinity.
"""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any, TypeAlias

import numpy as np

import stridewise as sw
from stridewise.core.errors import DeviceError
from stridewise.core.shapes import Shape, broadcast_shapes
from stridewise.sparse.entries import Entries, densifying, sampled
from stridewise.sparse.products import matmul
from stridewise.tensors.coercion import Scalar, as_tensor, scalar_kind
from stridewise.tensors.tensor import Tensor

Operand: TypeAlias = Entries | Tensor | Scalar


def combine(name: str, a: Operand, b: Operand) -> Entries | Tensor:
    """Return one of the `BINARY` operations."""
    held = [x.values if isinstance(x, Entries) else x for x in (a, b)]
    devices = [x.device for x in held if isinstance(x, Tensor) and (x.ndim or x.device.is_gpu)]
    if len(set(devices)) > 1:
        raise DeviceError(
            f"{name}: the operands are on {devices[0]} and {devices[1]}.\n"
            "Move them with x.to(device)."
        )
    return BINARY[name](a, b)


def _multiply(a: Any, b: Any) -> Entries:
    shape = _common_shape(a, b)
    if not isinstance(a, Entries) or (isinstance(b, Entries) and a.shape != shape):
        a, b = b, a
    x: Entries = a.broadcast(shape)
    if isinstance(b, Entries) and b.pattern is not x.pattern:
        x = x.selected(np.flatnonzero(b.pattern.find(x.pattern.keys_in(b.shape)) < len(b.pattern)))
    return x.holding(x.values * _beside(x, b))


def _divide(a: Any, b: Any) -> Entries:
    if not isinstance(a, Entries):
        raise densifying("dividing by zeros", b)
    x = a.broadcast(_common_shape(a, b))
    return x.holding(x.values / _beside(x, b))


def _beside(x: Entries, other: Any) -> Any:
    """Return the elements of an operand, which broadcasts to `x`, at the entries of `x`."""
    if isinstance(other, Entries):
        keys = x.pattern.keys if other.shape == x.shape else x.pattern.keys_in(other.shape)
        return other.at(keys)
    return sampled(other, x.pattern) if isinstance(other, Tensor) and other.ndim else other


def _everywhere(name: str, a: Any, b: Any) -> Entries | Tensor:
    """Return an operation in which absent elements are plain zeros."""
    function, shape = getattr(sw, "pow" if name == "power" else name), _common_shape(a, b)
    sparse = a if isinstance(a, Entries) else b
    other = b if sparse is a else a
    if isinstance(other, Tensor):
        if other.shape == shape:
            result: Tensor = function(*(x.to_dense() if x is sparse else x for x in (a, b)))
            return result
        if other.ndim or other.requires_grad:  # it would spread over all the absent elements
            raise densifying(f"{name} with {other._form}", sparse)
    absent = (0.0 if isinstance(x, Entries) else _number(x) for x in (a, b))
    with np.errstate(all="ignore"):
        if getattr(np, name)(*absent) != 0:
            raise densifying(f"{name} with {other}", sparse)
    if isinstance(a, Entries) and isinstance(b, Entries):
        if not prod(a.shape) == prod(b.shape) == prod(shape):  # as in `x - x.mean(0)`
            raise densifying(f"{name}, by repeating one operand along the other,", a)
        a, b = a.broadcast(shape), b.broadcast(shape)
        if a.pattern is b.pattern:
            return Entries(a.pattern, function(a.values, b.values))
        pattern, in_a, in_b = a.pattern.union(b.pattern)
        return Entries(pattern, function(a.found(in_a), b.found(in_b)))
    return Entries(sparse.pattern, function(*(x.values if x is sparse else x for x in (a, b))))


def _number(x: Tensor | Scalar) -> Any:
    return x.item() if isinstance(x, (Tensor, np.generic)) else x


def _common_shape(a: Any, b: Any) -> Shape:
    return broadcast_shapes(*(() if scalar_kind(x) else x.shape for x in (a, b)))


def _matmul(a: Any, b: Any) -> Entries | Tensor:
    return matmul(*(x if isinstance(x, Entries) else as_tensor(x) for x in (a, b)))


COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")

BINARY: dict[str, Callable[[Operand, Operand], Entries | Tensor]] = {
    "multiply": _multiply,
    "divide": _divide,
    "matmul": _matmul,
    **{
        name: partial(_everywhere, name)
        for name in ("add", "subtract", "power", "maximum", "minimum", *COMPARISONS)
    },
}


def mapped(ufunc: np.ufunc, x: Entries) -> Entries:
    """Return a function of one operand, if it keeps zero at zero."""
    with np.errstate(all="ignore"):
        if ufunc(np.zeros((), np.float32 if "f->" in "".join(ufunc.types) else np.int64)) != 0:
            raise densifying(ufunc.__name__, x)
    return x.holding(sw.asarray(ufunc(x.values), device=x.values.device))
