"""Gathering and scattering on a GPU, one work-item to an element. Indices are checked first."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from stridewise.core import dtypes
from stridewise.core.dtypes import DType
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder
from stridewise.ir.target import Target
from stridewise.ir.values import I64, U32, Value, as_index, constant, select
from stridewise.kernels.gpu.atomics import add_atomically, raise_atomically
from stridewise.kernels.indexing import Selection, failure_of, out_of_bounds
from stridewise.plans.indexing import CheckIndices, Gather, Scatter
from stridewise.plans.maps import copied, plan_copy, plan_zero
from stridewise.plans.operands import POSITIONS, Operand, positions
from stridewise.plans.plan import Plan


def check_indices(
    k: Builder,
    out: Array,
    indices: Array,
    failure: Array,
    count: Value,
    ignored: Value,
    *,
    wraps: bool,
) -> None:
    """Emit a copy of indices from 0 to below `count`, or `ignored`; any other is a failure."""
    with k.parallel(*out.shape) as at:
        index = indices[at].to(I64)
        out[at] = position = select(index < 0, index + count, index) if wraps else index
        with k.when(((position < 0) | (position >= count)) & index.differs(ignored)):
            # Half of the word serves as the flag, since some devices have no wider atomics.
            with k.when(failure.swap(0, constant(0, U32), constant(1, U32)).equals(0)):
                failure[1] = index


def launch_check(plan: Plan, op: CheckIndices) -> None:
    """Launch it. The host waits for the answer."""
    failure = failure_of(plan, op.indices, op.error)
    out, indices = (x.broadcast(x.shape or (1,)) for x in (op.out, op.indices))
    # With nothing to ignore, a number that is in range anyway stands in.
    given = out, indices, failure, op.count, op.ignored or 0
    plan.launch(check_indices, *given, work=out.size, wraps=op.wraps and indices.dtype.kind != "u")


def _selected(
    x: Array, indices: Sequence[Array], strides: Sequence[Value], at: Sequence[Value]
) -> Array:
    steps = (index[at] * stride for index, stride in zip(indices, strides, strict=True))
    return x.advanced(sum(steps, as_index(0)))


def gather(
    k: Builder, out: Array, x: Array, indices: Sequence[Array], strides: Sequence[Value]
) -> None:
    """Emit `out = x[indices]`. All have one shape, and `strides` are those of the indexed axes."""
    with k.parallel(*out.shape) as at:
        out.as_bits()[at] = _selected(x, indices, strides, at).as_bits()[at]


def scatter_add(
    k: Builder, out: Array, values: Array, indices: Sequence[Array], strides: Sequence[Value]
) -> None:
    """Emit `out[indices] += values`, atomically and so in no fixed order."""
    with k.parallel(*values.shape) as at:
        add_atomically(_selected(out, indices, strides, at), at, values[at])


def find_last(
    k: Builder, last: Array, numbers: Array, indices: Sequence[Array], strides: Sequence[Value]
) -> None:
    """Emit the search for the last writer of each position."""
    with k.parallel(*numbers.shape) as at:
        raise_atomically(_selected(last, indices, strides, at), at, numbers[at])


def scatter(
    k: Builder,
    out: Array,
    values: Array,
    last: Array,
    numbers: Array,
    indices: Sequence[Array],
    strides: Sequence[Value],
    last_strides: Sequence[Value],
) -> None:
    """Emit `out[indices] = values`, by the last writer of each position alone."""
    with k.parallel(*values.shape) as at:
        with k.when(_selected(last, indices, last_strides, at)[at].to(I64).equals(numbers[at])):
            _selected(out, indices, strides, at).as_bits()[at] = values.as_bits()[at]


class _Indexing(Selection):
    """A selection with checked indices."""

    def __init__(self, plan: Plan, x: Operand, indices: Sequence[Operand]) -> None:
        super().__init__(x, indices)
        self.positions = [*map(partial(_checked, plan), indices, x.shape)]
        self.indices = [self.by_index(index) for index in self.positions]


def _checked(plan: Plan, index: Operand, size: int) -> Operand:
    if index.slot == POSITIONS:
        return index
    checked = plan.temporary(dtypes.int64, index.shape)
    plan.add(CheckIndices(checked, index, size, partial(out_of_bounds, size), wraps=True))
    return checked


def launch_gather(plan: Plan, op: Gather) -> None:
    """Launch it, after its checks."""
    x, indexing = op.x, _Indexing(plan, op.x, op.indices)
    out = op.out.broadcast(indexing.shape)
    order = sorted(range(len(out.shape)), key=lambda axis: -out.strides[axis])
    out, source, *picks = (
        a.permuted(*order) for a in (out, indexing.by_rest(x), *indexing.indices)
    )
    plan.launch(gather, out, source, picks, x.strides[: indexing.count], work=out.size)


def needs_totals(op: Scatter, target: Target) -> bool:
    """Whether it adds, and not yet in place."""
    return op.adds and (op.x != op.out or op.x.dtype != _atomic(op.x.dtype))


def add_in_totals(plan: Plan, op: Scatter) -> None:
    """Rewrite it on a copy of `x`."""
    totals = copied(plan, op.x, _atomic(op.x.dtype))
    plan.add(replace(op, out=totals, x=totals))
    plan_copy(plan, op.out, totals)


def _atomic(dtype: DType) -> DType:
    """Atomics are 32 bits wide at least."""
    if dtype.itemsize >= 4:
        return dtype
    return dtypes.float32 if dtypes.kind(dtype) == "f" else dtypes.int32


def launch_scatter(plan: Plan, op: Scatter) -> None:
    """Launch it, after its checks."""
    out, x, indexing, count = op.out, op.x, _Indexing(plan, op.x, op.indices), len(op.indices)
    values = op.values.broadcast(indexing.shape)
    if op.adds:
        given = indexing.by_rest(out), values, indexing.indices, out.strides[:count]
        plan.launch(scatter_add, *given, work=values.size)
        return
    if out != x:
        plan_copy(plan, out, x)
    numbers = positions(indexing.picked)
    last = plan.temporary(dtypes.int32 if numbers.size < 1 << 31 else dtypes.int64, x.shape[:count])
    plan_zero(plan, last)
    picks = [index.broadcast(indexing.picked) for index in indexing.positions]
    anywhere = last.view(indexing.picked, (0,) * len(indexing.picked))
    plan.launch(find_last, anywhere, numbers, picks, last.strides, work=numbers.size)
    plan.launch(
        scatter,
        *(indexing.by_rest(out), values, indexing.by_rest(last), indexing.by_index(numbers)),
        *(indexing.indices, out.strides[:count], last.strides),
        work=values.size,
    )
