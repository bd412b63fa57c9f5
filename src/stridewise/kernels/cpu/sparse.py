"""Products with a sparse matrix on a CPU, in tasks of equal cost."""

from collections.abc import Iterator
from contextlib import contextmanager

from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder, block_count
from stridewise.ir.values import I64, Value
from stridewise.kernels.sparse import Indexed, first_row, sample, sum_strip
from stridewise.plans.plan import Plan
from stridewise.plans.products import SampledProduct, SparseProduct

_VECTORS = 8  # of accumulators: enough to hide the latency of a multiply-add, on two ports
_TASK = 512  # entries and rows


def sparse_matmul(k: Builder, given: Indexed[Array]) -> None:
    """Emit `out = matrix @ b`."""
    widths = [1 << n for n in range((_VECTORS * k.target.lanes(given.out.dtype)).bit_length())]
    with _balanced_rows(k, given.starts, given.columns.shape[0]) as row:
        for left, lanes in k.strips(given.out.shape[1], *widths):
            sum_strip(k, given, row, left, lanes)


def sampled_matmul(k: Builder, given: Indexed[Array]) -> None:
    """Emit the elements of `a @ b.T` that the index names."""
    starts, narrow = given.starts, k.target.lanes(given.out.dtype)
    with _balanced_rows(k, starts, given.columns.shape[0]) as row:
        first, stop = starts[row].to(I64), starts[row + 1].to(I64)
        with k.loop(stop, start=first) as entry:
            sample(k, given, row, entry, 4 * narrow, narrow, 1)


@contextmanager
def _balanced_rows(k: Builder, starts: Array, count: Value) -> Iterator[Value]:
    """Loop over the rows in parallel tasks of equal cost: one for a row, and one for an entry."""

    def beginning(task: Value) -> Value:
        return first_row(k, starts, lambda row: row + starts[row].to(I64) >= task * _TASK)

    with k.parallel(block_count(starts.shape[0] + count, _TASK)) as (task,):
        with k.loop(beginning(task + 1), start=beginning(task)) as row:
            yield row


def launch_sparse(plan: Plan, op: SparseProduct) -> None:
    """Launch it."""
    work = op.out.size + op.a.size * (1 + op.out.shape[1] // 2)
    plan.launch(sparse_matmul, Indexed(op.out, op.a, op.b, *op.index), work=work)


def launch_sampled(plan: Plan, op: SampledProduct) -> None:
    """Launch it."""
    work = op.out.size * (1 + op.a.shape[1] // 2)
    plan.launch(sampled_matmul, Indexed(op.out, op.a, op.b, *op.index), work=work)
