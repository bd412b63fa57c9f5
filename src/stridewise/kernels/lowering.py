"""The one table: for an operation and a target, the first schedule that fits.

Lowering has two stages. A *rewrite* turns an operation into others, such as the copies that pad and
pack, and is applied until every operation has a *launch*. A compiler fuses between the two.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple, cast

from stridewise.ir.target import Target
from stridewise.kernels import (
    convolution,
    cpu,
    gpu,
    integers,
    normalization,
    pooling,
    products,
    sampling,
    sparse,
    updates,
)
from stridewise.kernels import convolution_gradients as gradients
from stridewise.kernels.convolution import Correlation, Depthwise
from stridewise.kernels.cpu.attention import few_queries
from stridewise.kernels.cpu.panels import PanelProduct
from stridewise.kernels.cpu.resampling import lines, pixels, points, turned
from stridewise.kernels.cpu.winograd import forward as winograd
from stridewise.kernels.cpu.winograd import weights
from stridewise.kernels.gpu.products.operands import Product
from stridewise.kernels.resampling import ResamplePlanes, in_passes
from stridewise.plans.algebra import Elimination, Spectrum
from stridewise.plans.attention import Attention, AttentionGradient
from stridewise.plans.boxes import Suppress
from stridewise.plans.indexing import CheckIndices, Gather, Scatter
from stridewise.plans.integers import IntegerConvolution, IntegerProduct
from stridewise.plans.launches import Launch
from stridewise.plans.maps import Map, Tabulate
from stridewise.plans.plan import Derived, Operation, Plan
from stridewise.plans.products import Contraction, MatrixProduct, SampledProduct, SparseProduct
from stridewise.plans.reductions import (
    Moments,
    Normalize,
    OrderOfUniform,
    Reduce,
    Scan,
    Search,
    Select,
    Softmax,
)
from stridewise.plans.resampling import GridSample, GridSpread, Resample
from stridewise.plans.sampling import Locate
from stridewise.plans.updates import CountSteps, Update
from stridewise.plans.windows import Convolution, InputGradient, Pool, Unpool, WeightGradient

CPU, GPU, ANY = (False,), (True,), (False, True)  # the values of `is_gpu` that a row is for


class Row(NamedTuple):
    """`schedule(plan, operation)` adds to a plan the work that does an operation."""

    launches: bool
    kind: type[Operation]
    devices: tuple[bool, ...]
    schedule: Callable[[Plan, Any], None]
    fits: Callable[[Any, Target], bool] = lambda operation, target: True


rewrite, launch = partial(Row, False), partial(Row, True)

TABLE = [
    launch(Map, CPU, cpu.elementwise.launch_map),
    launch(Map, GPU, gpu.elementwise.launch_map),
    launch(Tabulate, CPU, cpu.tabulate.launch_tabulate),
    launch(Tabulate, GPU, gpu.elementwise.launch_tabulate),
    # Along axes
    launch(Reduce, CPU, cpu.reduce.launch_reduce),
    launch(Reduce, GPU, gpu.reduce.launch_reduce),
    launch(OrderOfUniform, CPU, cpu.shuffling.launch_order),
    launch(Search, CPU, cpu.selection.launch_search),
    launch(Select, CPU, cpu.selection.launch_select),
    launch(Select, GPU, gpu.selection.launch_select),
    launch(Scan, CPU, cpu.scan.launch_scan),
    launch(Scan, GPU, gpu.scan.launch_scan),
    rewrite(Softmax, CPU, cpu.softmax.copy_input, cpu.softmax.needs_copy),
    launch(Softmax, CPU, cpu.softmax.launch_softmax),
    rewrite(Softmax, GPU, gpu.softmax.spell_out),
    launch(Normalize, CPU, cpu.layer_norm.launch_layer_norm, cpu.layer_norm.has_rows),
    rewrite(Normalize, CPU, normalization.by_channels, normalization.has_adjacent_groups),
    rewrite(Normalize, ANY, normalization.spell_out_normalize),
    rewrite(Moments, ANY, normalization.spell_out_moments),
    # Products
    rewrite(MatrixProduct, CPU, cpu.few_rows.as_few_rows, cpu.few_rows.suits),
    launch(cpu.few_rows.FewRows, CPU, cpu.few_rows.launch_few_rows),
    launch(MatrixProduct, CPU, cpu.dots.launch_dots, cpu.dots.suits),
    rewrite(MatrixProduct, CPU, cpu.bfloat16.as_words, cpu.bfloat16.suits_product),
    rewrite(MatrixProduct, CPU, cpu.contraction.as_contraction),
    rewrite(MatrixProduct, GPU, products.contract_as_given),
    rewrite(Contraction, CPU, cpu.contraction.choose_panels),
    rewrite(Contraction, GPU, gpu.products.operands.as_product),
    launch(PanelProduct, CPU, cpu.contraction.launch_product),
    launch(Product, GPU, gpu.products.thin.launch_thin, gpu.products.thin.suits),
    launch(Product, GPU, gpu.products.tiled.launch_tiled),
    rewrite(SparseProduct, ANY, sparse.copy_factors, sparse.needs_copies),
    launch(SampledProduct, CPU, cpu.sparse.launch_sampled),
    launch(SparseProduct, CPU, cpu.sparse.launch_sparse),
    launch(SparseProduct, GPU, gpu.sparse.launch_sparse),
    # Products and convolutions of 8-bit codes
    rewrite(IntegerProduct, CPU, cpu.integers.as_words),
    rewrite(IntegerProduct, GPU, integers.widen_product),
    rewrite(IntegerConvolution, CPU, integers.as_depthwise, integers.has_depthwise_weight),
    rewrite(IntegerConvolution, CPU, cpu.integers.as_words_of_pixels),
    rewrite(IntegerConvolution, GPU, integers.widen_convolution),
    # Attention, which is otherwise composed of products and a softmax
    rewrite(Attention, CPU, few_queries.heads_as_queries, few_queries.shares_keys),
    launch(Attention, CPU, few_queries.launch_few, few_queries.suits),
    launch(Attention, CPU, cpu.attention.forward.launch_attention),
    launch(Attention, GPU, gpu.attention.forward.launch_attention),
    launch(AttentionGradient, CPU, cpu.attention.backward.launch_gradient),
    launch(AttentionGradient, GPU, gpu.attention.backward.launch_gradient),
    launch(Elimination, CPU, cpu.elimination.launch_elimination),
    launch(Spectrum, CPU, cpu.fourier.launch_spectrum),
    # Convolution
    launch(Convolution, CPU, cpu.planar_depthwise.launch_planes, cpu.planar_depthwise.suits),
    rewrite(Convolution, CPU, cpu.ring.from_groups, cpu.ring.has_narrow_groups),
    rewrite(Convolution, CPU, cpu.bfloat16.as_words_of_pixels, cpu.bfloat16.suits_convolution),
    rewrite(Convolution, CPU, partial(convolution.pad, masks_depthwise=True)),
    rewrite(Convolution, GPU, convolution.pad),
    rewrite(InputGradient, CPU, partial(gradients.by_phases, masks_depthwise=True)),
    rewrite(InputGradient, GPU, gradients.by_phases),
    rewrite(Correlation, CPU, winograd.transform_weight, winograd.pays),
    rewrite(Correlation, ANY, convolution.as_depthwise, convolution.has_depthwise_weight),
    rewrite(Correlation, CPU, convolution.across_groups, convolution.has_narrow_groups),
    rewrite(Correlation, ANY, convolution.as_contraction),
    launch(weights.Transform, CPU, weights.launch_transform),
    launch(winograd.Winograd, CPU, winograd.launch_winograd),
    rewrite(Depthwise, CPU, cpu.ring.from_depthwise, cpu.ring.has_large_windows),
    launch(Depthwise, CPU, cpu.depthwise.launch_depthwise),
    launch(cpu.ring.RingWindows, CPU, cpu.ring.launch_windows),
    launch(cpu.separable.Separable, CPU, cpu.separable.launch_separable),
    launch(cpu.bottleneck.Bottleneck, CPU, cpu.bottleneck.launch_bottleneck),
    launch(Depthwise, GPU, gpu.windows.launch_depthwise),
    rewrite(WeightGradient, CPU, cpu.zero_skipping.count_zeros, cpu.zero_skipping.suits),
    launch(cpu.zero_skipping.SkippingSums, CPU, cpu.zero_skipping.launch_sums),
    rewrite(WeightGradient, ANY, gradients.as_reduction, gradients.is_of_depthwise),
    rewrite(WeightGradient, ANY, gradients.over_pixels),
    # Pooling
    launch(Pool, CPU, cpu.planar_pool.launch_pool, cpu.planar_pool.suits),
    launch(Pool, CPU, cpu.sliding_pool.launch_pool, cpu.sliding_pool.suits),
    rewrite(Pool, ANY, pooling.copy_images, pooling.needs_copies),
    launch(Pool, CPU, cpu.pool.launch_pool),
    launch(Pool, GPU, gpu.windows.launch_pool),
    launch(Unpool, CPU, cpu.planar_pool.launch_unpool, cpu.planar_pool.suits),
    rewrite(Unpool, GPU, gpu.windows.find_maxima, gpu.windows.needs_maxima),
    rewrite(Unpool, ANY, pooling.copy_images, pooling.needs_copies),
    launch(Unpool, CPU, cpu.pool.launch_unpool),
    launch(Unpool, GPU, gpu.windows.launch_unpool),
    # Resampling
    rewrite(Resample, ANY, in_passes),
    launch(lines.ResampleLines, CPU, turned.launch_turned, turned.suits),
    launch(lines.ResampleLines, CPU, lines.launch_lines),
    rewrite(ResamplePlanes, CPU, lines.as_lines, lines.suits),
    launch(ResamplePlanes, CPU, pixels.launch_pixels),
    rewrite(ResamplePlanes, GPU, gpu.resampling.one_axis_at_a_time, gpu.resampling.has_many_taps),
    launch(ResamplePlanes, GPU, gpu.resampling.launch_resample),
    launch(GridSample, CPU, points.launch_sample),
    launch(GridSample, GPU, gpu.grid_sampling.launch_sample),
    launch(GridSpread, CPU, points.launch_spread),
    launch(GridSpread, GPU, gpu.grid_sampling.launch_spread),
    # Indexing
    launch(CheckIndices, CPU, cpu.indexing.launch_check),
    launch(CheckIndices, GPU, gpu.indexing.launch_check),
    launch(Gather, CPU, cpu.indexing.launch_gather),
    launch(Gather, GPU, gpu.indexing.launch_gather),
    launch(Scatter, CPU, cpu.scatter_add.launch_by_rows, cpu.scatter_add.adds_long_rows),
    rewrite(Scatter, CPU, cpu.scatter_add.work_on_copy, cpu.scatter_add.needs_copy),
    launch(Scatter, CPU, cpu.indexing.launch_scatter),
    rewrite(Scatter, GPU, gpu.indexing.add_in_totals, gpu.indexing.needs_totals),
    launch(Scatter, GPU, gpu.indexing.launch_scatter),
    # An optimiser's step
    launch(CountSteps, ANY, updates.launch_count),
    launch(Update, ANY, updates.launch_update),
    # Draws and boxes
    launch(Locate, ANY, sampling.launch_locate),
    launch(Suppress, CPU, cpu.suppression.launch_suppress),
]
_rows: dict[tuple[type[Operation], bool], list[Row]] = {}


def rows_for(kind: type[Operation], is_gpu: bool) -> list[Row]:
    """Return the rows that may fit. With none, such a device has no kernel for the operation."""
    if (kind, is_gpu) not in _rows:
        _rows[kind, is_gpu] = [x for x in TABLE if issubclass(kind, x.kind) and is_gpu in x.devices]
    return _rows[kind, is_gpu]


def rewritten(plan: Plan, work: Iterable[Operation | Launch]) -> list[Operation]:
    """Return operations that do some work, each of which has a launch."""
    found = list(_apply(plan, work, launches=False))
    assert not any(isinstance(x, Launch) for x in found), "a rewrite adds only operations"
    return cast("list[Operation]", found)


def launched(plan: Plan, work: Iterable[Operation | Launch]) -> list[Launch]:
    """Return the launches that do some work."""
    return cast("list[Launch]", list(_apply(plan, work, launches=True)))


def lower(plan: Plan) -> Plan:
    """Turn all of a plan's work into launches, and that of its recipes too. Return the plan."""
    plan.work = [*launched(plan, plan.work)]
    for memory in plan.memory:
        if isinstance(memory, Derived):
            lower(memory.recipe)
    return plan


def _apply(
    plan: Plan, work: Iterable[Operation | Launch], launches: bool
) -> Iterator[Operation | Launch]:
    for x in work:
        row = _first_row(x, plan.target) if isinstance(x, Operation) else None
        if row and (launches or not row.launches):
            plan.work = []
            row.schedule(plan, x)
            yield from _apply(plan, plan.work, launches)
        else:
            yield x


def _first_row(operation: Operation, target: Target) -> Row:
    for row in rows_for(type(operation), target.is_gpu):
        if row.fits(operation, target):
            return row
    raise NotImplementedError(f"no schedule fits {type(operation).__name__} on {target.cpu}.")
