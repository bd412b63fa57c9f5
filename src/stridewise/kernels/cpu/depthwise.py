"""Depthwise convolution, where each result reads one channel, so vectors run across groups."""

from collections.abc import Sequence

import numpy as np

from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder, Variable
from stridewise.ir.casts import value_type
from stridewise.ir.values import Value, multiply_add, select
from stridewise.kernels.convolution import Depthwise
from stridewise.plans.maps import Function
from stridewise.plans.plan import Plan

_PIXELS = 4  # neighbours that share each load of the weights
_WIDEST_UNROLLED = 5


def depthwise(
    k: Builder,
    out: Array,
    patches: Array,
    weights: Array,
    extras: Sequence[Array],
    taps: Sequence[Array],
    middle: Sequence[Value],
    *,
    window_width: int,
    stride: int,
    has_half_vector: bool,
    epilogue: Function,
) -> None:
    """Emit a `Depthwise`. An extra that is the same for all pixels is (M, G).

    The `middle` columns have all their taps, and are a multiple of `_PIXELS`. Their windows lie
    `stride` taps apart, if that is not 0.
    """
    batch, height, width, multiplier, groups = out.shape
    real, narrow = value_type(patches.dtype), k.target.lanes(patches.dtype)
    (row_taps, column_taps), (start, stop) = taps, middle

    def convolve(x: Value, pixels: int, slides: bool) -> None:
        widths = (narrow if slides else 2 * narrow, narrow, narrow // 2 if has_half_vector else 1)
        for group, lanes in k.strips(groups, *widths):
            totals = [k.variable(0, real.vector(lanes)) for _ in range(pixels)]
            with k.loop(row_taps[y, 1], start=row_taps[y, 0]) as i:
                _, _, along, _, across, step = patches.strides
                line = patches.starting_at(n, y, x, i, 0, group).with_strides(along, across, step)
                factors = weights.at(m, i).starting_at(0, group)
                if slides:
                    _slide(totals, line, factors, lanes, window_width, stride)
                else:
                    with k.loop(column_taps[x, 1], start=column_taps[x, 0]) as j:
                        factor = factors.load((j, 0), lanes)
                        for pixel, total in enumerate(totals):
                            value = line.load((pixel, j, 0), lanes)
                            total.value = multiply_add(value, factor, total.value)
            shared = {e: e.load((m, group), lanes) for e in extras if len(e.shape) == 2}
            for pixel, total in enumerate(totals):
                at = (n, y, x + pixel, m, group)
                loaded = [shared[e] if e in shared else e.load(at, lanes) for e in extras]
                out.store(at, epilogue(total.value, *loaded))

    with k.parallel(batch, height, multiplier) as (n, y, m):
        with k.loop(stop, start=start, step=_PIXELS) as x:
            convolve(x, _PIXELS, slides=stride > 0)
        with k.loop(start + width - stop) as edge:
            convolve(select(edge < start, edge, edge - start + stop), 1, slides=False)


def _slide(
    totals: Sequence[Variable], line: Array, factors: Array, lanes: int, width: int, stride: int
) -> None:
    """Emit one row of some neighbours' windows, loading once each pixel that they share."""
    window = [factors.load((j, 0), lanes) for j in range(width)]
    for position in range((len(totals) - 1) * stride + width):
        value = line.load((0, position, 0), lanes)
        for pixel, total in enumerate(totals):
            if 0 <= (j := position - pixel * stride) < width:
                total.value = multiply_add(value, window[j], total.value)


def launch_depthwise(plan: Plan, op: Depthwise) -> None:
    """Launch it."""
    (function, extras), (_, height, width, _) = op.epilogue, op.weights.shape
    whole = np.flatnonzero(op.taps[1][:, 1] - op.taps[1][:, 0] == width)
    pixel_step, _, tap_step, _ = op.patches.strides[2:]
    slides = width <= _WIDEST_UNROLLED and tap_step and pixel_step in (tap_step, 2 * tap_step)
    start, lanes = int(whole[0]) if whole.size else 0, plan.target.lanes(op.patches.dtype)
    plan.launch(
        depthwise,
        *(op.out, op.patches, op.weights),
        [x if any(x.strides[:3]) else x.arranged("n y x m g -> m g") for x in extras],
        [plan.table(ranges) for ranges in op.taps],
        (start, start + whole.size // _PIXELS * _PIXELS),
        work=op.out.size * height * width // 2,
        window_width=width if slides else 0,
        stride=pixel_step // tap_step if slides else 0,
        has_half_vector=op.out.shape[-1] % lanes >= lanes // 2,
        epilogue=function,
    )
