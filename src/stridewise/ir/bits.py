"""Sets of up to 64 positions, held as the bits of an integer. For CPUs only."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder
from stridewise.ir.values import I64, Value

MOST_BITS = 64


def lane_bits(mask: Value) -> Value:
    """Return a bit for each lane in which a condition holds."""
    return Value("lane_bits", I64, (mask,))


def bits_where(k: Builder, line: Array, width: Value, holds: Callable[[Value], Value]) -> Value:
    """Return a bit for each of a line's first `width` elements for which a condition holds."""
    bits = k.variable(0)
    for at, lanes in k.strips(width, k.target.lanes(line.dtype)):
        bits.value |= lane_bits(holds(line.load(at, lanes))) << at
    return bits.value


@contextmanager
def each_bit(k: Builder, bits: Value) -> Iterator[Value]:
    """Loop over the positions of the bits that are set, from the lowest."""
    remaining = k.variable(bits)
    with k.forever():
        bits = remaining.value
        k.leave_if(bits.equals(0))
        remaining.value = bits & bits - 1
        yield Value("lowest_bit", I64, (bits,))
