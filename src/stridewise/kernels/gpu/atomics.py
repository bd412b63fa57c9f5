"""Atomic sums and maxima: one instruction where the device has it, and otherwise a loop."""

from stridewise.ir.arrays import Array, Coordinates
from stridewise.ir.casts import value_type
from stridewise.ir.values import U32, Value, constant, greater

# The instruction for float32 flushes subnormals. Beside a term of this size, none would have
# changed the sum, and none can come of it.
_LEAST_NATIVE_TERM = 2.0**-100


def add_atomically(out: Array, at: Coordinates, term: Value) -> None:
    """Emit `out[at] += term`, for elements of 32 or 64 bits."""
    k, term = out.k, term.to(value_type(out.dtype))
    if term.type.kind != "f":
        out.combine(at, "add", term.to(value_type(out.as_bits().dtype)))
    elif not k.target.has_float_atomics:
        out.update(at, lambda total: total + term)
    elif term.type.bits == 64:
        out.combine(at, "add", term)
    else:
        is_large, is_zero = abs(term) >= _LEAST_NATIVE_TERM, term.equals(0)
        with k.when(is_large):
            out.combine(at, "add", term)
        with k.when(is_zero):  # these are common, and change nothing but -0.0
            out.as_bits().swap(at, constant(1 << 31, U32), term.reinterpret(U32))
        with k.when(~(is_large | is_zero)):
            out.update(at, lambda total: total + term)


def raise_atomically(out: Array, at: Coordinates, least: Value) -> None:
    """Emit `out[at] = max(out[at], least)`, for integers of 32 or 64 bits."""
    least = least.to(value_type(out.dtype))
    if least.type.bits == 32:
        out.combine(at, "max", least)
    else:  # in OpenCL, that instruction is one extension more
        out.update(at, lambda seen: greater(seen, least))
