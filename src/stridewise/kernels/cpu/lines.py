"""Many small problems at once, with one in each lane of a vector."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from stridewise.core.strides import merge_axes
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder, block_count
from stridewise.ir.values import lesser
from stridewise.plans.operands import Operand


def problems_last(
    operands: Sequence[Operand], rank: int, most_lanes: int
) -> tuple[list[Operand], int]:
    """Return each (*problems, *own) as (*outer, *own, lane), and the lanes that those fill."""
    shape, strides = merge_axes(operands[0].shape[:rank], *(x.strides[:rank] for x in operands))
    shape, strides = (1, *shape), [(0, *steps) for steps in strides]
    longest = shape.index(max(shape))
    outer = [axis for axis in range(len(shape)) if axis != longest]
    views = [
        x.view((*shape, *x.shape[rank:]), (*steps, *x.strides[rank:]))
        for x, steps in zip(operands, strides, strict=True)
    ]
    views = [x.permuted(*outer, *range(len(shape), len(x.shape)), longest) for x in views]
    return views, min(most_lanes, 1 << shape[longest].bit_length() - 1)


@contextmanager
def each_vector(
    k: Builder, arrays: Sequence[Array], rank: int, lanes: int
) -> Iterator[list[Array]]:
    """Share out such arrays, whose first has `rank` axes of its own. The last vector steps back."""
    *outer, count = arrays[0].shape
    with k.parallel(*outer[: len(outer) - rank], block_count(count, lanes)) as (*at, block):
        first = lesser(block * lanes, count - lanes)
        yield [x.at(*at).advanced(first * x.strides[-1]) for x in arrays]
