"""Writing a large result past the cache, which spares reading each line before it is filled."""

from collections.abc import Sequence

from stridewise.core.dtypes import DType, uint8
from stridewise.ir.arrays import LINE_BYTES, Array
from stridewise.ir.builder import Builder
from stridewise.ir.target import Target
from stridewise.ir.values import I64, Value, as_index, lesser, select
from stridewise.plans.operands import Operand


def pays(target: Target, out: Operand, inputs: Sequence[Operand]) -> bool:
    """Whether a result is so large, and so much of the traffic, that streaming it is faster."""
    traffic = sum(x.footprint for x in (out, *inputs))
    # With less traffic, the result may still be in the last-level cache for its reader.
    is_large = max(target.caches.last, out.footprint * 9 // 8) <= traffic <= 8 * out.footprint
    return is_large and all(x.slot != out.slot for x in inputs)


class Lookahead:
    """Asks for an input's next block, a line at a time: memory reads and writes best at once."""

    def __init__(self, k: Builder, block: Array, rows: Value, columns: Value, out: DType) -> None:
        down, along = block.strides
        # It walks runs of adjacent elements, be they rows or columns.
        self._length, pitch = (columns, down) if along == 1 else (rows, along)
        self._runs, self._per_line = block.with_strides(pitch, 1), LINE_BYTES // out.itemsize
        self._run, self._position = k.variable(0), k.variable(0)

    def step(self) -> None:
        """Ask for as many elements as a line of the result holds."""
        run, position = self._run.value, self._position.value
        for lane in range(0, self._per_line, LINE_BYTES // self._runs.dtype.itemsize):
            self._runs.prefetch((run, position + lane))
        position += self._per_line
        is_over = position >= self._length
        self._run.value = run + is_over.to(I64)
        self._position.value = select(is_over, position - self._length, position)


def stream_block(
    k: Builder, out: Array, scratch: Array, rows: Value, columns: Value, ahead: Sequence[Lookahead]
) -> None:
    """Copy a block from scratch of the same dtype, as one run if both sides have no gaps."""
    is_one_run = columns.equals(out.strides[0]) & columns.equals(scratch.strides[0])
    nbytes = select(is_one_run, rows * columns, columns) * out.dtype.itemsize
    with k.loop(select(is_one_run, 1, rows)) as row:
        goal, source = (Array(k, x.at(row).pointer, uint8, (), (1,)) for x in (out, scratch))
        head = lesser(-Value("address", I64, (goal.pointer,)) & (LINE_BYTES - 1), nbytes)
        tail = nbytes - (nbytes - head) % LINE_BYTES
        with k.loop(tail, start=head, step=LINE_BYTES) as i:
            k.emit("stream", goal.advanced(i).pointer, source.load(i, LINE_BYTES))
            for lookahead in ahead:
                lookahead.step()
        for start, stop in [(as_index(0), head), (tail, nbytes)]:
            for i, lanes in k.strips(stop, 16, 4, start=start):
                goal.store(i, source.load(i, lanes))
