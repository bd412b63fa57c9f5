"""Products with a sparse matrix on a GPU, one work-item to a result."""

from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder
from stridewise.ir.values import I64
from stridewise.kernels.sparse import Indexed, first_row, sample, sum_strip
from stridewise.plans.plan import Plan
from stridewise.plans.products import SampledProduct, SparseProduct


def sparse_matmul(k: Builder, given: Indexed[Array]) -> None:
    """Emit `out = matrix @ b`."""
    with k.parallel(*given.out.shape) as (row, column):
        sum_strip(k, given, row, column, 1)


def sampled_matmul(k: Builder, given: Indexed[Array]) -> None:
    """Emit the elements of `a @ b.T` that the index names."""
    with k.parallel(given.columns.shape[0]) as (entry,):
        row = first_row(k, given.starts, lambda row: given.starts[row + 1].to(I64) > entry)
        sample(k, given, row, entry, 1)


def launch_sparse(plan: Plan, op: SparseProduct) -> None:
    """Launch either."""
    generator = sampled_matmul if isinstance(op, SampledProduct) else sparse_matmul
    plan.launch(generator, Indexed(op.out, op.a, op.b, *op.index), work=op.out.size)
