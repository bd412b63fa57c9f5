"""A map as blocks of rows and columns, for the schedules of any device."""

from collections.abc import Sequence

from stridewise.core.dtypes import bits_dtype
from stridewise.core.strides import merge_axes
from stridewise.plans.maps import Casting, Map, identity, zero
from stridewise.plans.operands import POSITIONS, Operand

_USUAL_RANK = 4  # lower ranks are padded to it, to share one kernel
FEW_CHANNELS = 4  # so few fill no vector, which runs along the pixels instead


def in_rows_and_columns(operation: Map) -> tuple[list[Operand], Casting, int]:
    """Return its operands, the result first; its function; and its rows, if interleaved."""
    operands, function = [operation.out, *operation.inputs], operation.function
    if function.function in (identity, zero) and len({x.dtype for x in operands}) == 1:
        # Moving bits needs no conversion, and one kernel serves all dtypes of a size.
        operands = [x._replace(dtype=bits_dtype(x.dtype)) for x in operands]
        function = Casting(function.function, tuple(x.dtype for x in operands[1:]))
    operands, channels = _rows_and_columns_last(
        merged([x.permuted(*operands[0].order) for x in operands], _USUAL_RANK)
    )
    return operands, function, channels


def merged(operands: Sequence[Operand], rank: int) -> list[Operand]:
    """Return operands of one shape on the fewest axes, but on `rank` at least."""
    shape, strides = merge_axes(operands[0].shape, *(x.strides for x in operands))
    padding = max(rank - len(shape), 0)
    return [
        x.view((1,) * padding + shape, (0,) * padding + steps)
        for x, steps in zip(operands, strides, strict=True)
    ]


def in_lines(axis: int, *operands: Operand) -> list[Operand]:
    """Return the operands with `axis` last, after the others merged in the first one's order."""
    others = [i for i in operands[0].order if i != axis]
    firsts = merged([x.permuted(*others) for x in operands], 2)
    return [
        first.view((*first.shape, x.shape[axis]), (*first.strides, x.strides[axis]))
        for first, x in zip(firsts, operands, strict=True)
    ]


def _rows_and_columns_last(operands: list[Operand]) -> tuple[list[Operand], int]:
    """Choose the two axes of a block. Also return the number of rows, if those are interleaved."""
    out, *inputs = (x for x in operands if x.slot != POSITIONS)
    last = len(out.shape) - 1
    rows, columns, channels = last - 1, last, 0
    if 1 < out.shape[last] <= FEW_CHANNELS and out.strides[-2:] == (out.shape[last], 1):
        rows, columns, channels = last, last - 1, out.shape[last]
    elif across := [x for x in inputs if abs(x.strides[last]) > 1 and 1 in x.strides]:
        rows = across[0].strides.index(1)
        if across[0].strides[last] == out.shape[rows] <= FEW_CHANNELS:
            channels = out.shape[rows]
    outer = [axis for axis in range(last + 1) if axis not in (rows, columns)]
    return [x.permuted(*outer, rows, columns) for x in operands], channels
