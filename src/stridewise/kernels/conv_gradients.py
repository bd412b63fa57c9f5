"""The two backward passes of a convolution, on the kernels of the forward one."""

import operator
from itertools import product
from math import gcd
from typing import NamedTuple

from stridewise.core.dtypes import DType, arithmetic_dtype
from stridewise.core.windows import Padding, Window
from stridewise.kernels import reducers, zero_skipping
from stridewise.kernels.contraction import plan_contraction
from stridewise.kernels.conv import is_depthwise, padded_for, patches_of, plan_correlation
from stridewise.kernels.elementwise import plan_copy, plan_zero
from stridewise.kernels.images import read_channels_last, write_channels_last
from stridewise.kernels.plan import Operand, Plan
from stridewise.kernels.reduce import plan_reduce

_MOST_PARTIAL_SUMS = 1 << 20  # elements
_MOST_PARTS = 16


class _Phase(NamedTuple):
    """The input positions that are equal modulo the stride, which the same taps reach.

    Their gradient is a convolution with stride 1 and those taps reversed, so no multiplication is
    spent on the zeros that spreading the result's gradient out would insert.
    """

    positions: range
    taps: range
    first: int  # the position in the result's gradient under the first window's first tap
    window: Window


def _phases(window: Window, length: int) -> list[_Phase]:
    stride, common = window.stride, gcd(window.stride, window.dilation)
    phases = []
    for start in range(min(stride, length)):
        padded = start + window.padding[0]
        reaching = [t for t in range(window.size) if (padded - t * window.dilation) % stride == 0]
        taps = range(reaching[-1], -1, -(stride // common)) if reaching else range(0)
        first = (padded - taps.start * window.dilation) // stride
        own_window = Window(len(taps), dilation=window.dilation // common)
        phases.append(_Phase(range(start, length, stride), taps, first, own_window))
    return phases


def _padding(phases: list[_Phase], length: int) -> Padding:
    """Return the zeros that the result's gradient needs at each end for every phase's windows."""
    ends = [(p.first, p.first + len(p.positions) - 1 + p.window.extent) for p in phases if p.taps]
    return max([0, *(-first for first, _ in ends)]), max([0, *(stop - length for _, stop in ends)])


def plan_input_gradient(
    plan: Plan,
    out: Operand,
    grad: Operand,
    weight: Operand,
    rows: Window,
    columns: Window,
    groups: int,
    winograd: bool,
) -> None:
    """Plan the gradient of a convolution's input, which is also a transposed convolution."""
    down, across = _phases(rows, out.shape[2]), _phases(columns, out.shape[3])
    padding = _padding(down, grad.shape[2]), _padding(across, grad.shape[3])
    transposed = weight.split(0, groups, weight.shape[0] // groups).permuted(0, 2, 1, 3, 4)
    padded = padded_for(plan, grad, transposed, arithmetic_dtype(out.dtype), padding)
    with write_channels_last(plan, out) as whole:
        for y, x in product(down, across):
            result = whole.picked(1, y.positions).picked(2, x.positions)
            taps = transposed.picked(3, y.taps).picked(4, x.taps)
            if taps.size == 0:
                plan_zero(plan, result)
            else:
                source = padded.from_corner(padding[0][0] + y.first, padding[1][0] + x.first)
                plan_correlation(plan, result, source, y.window, x.window, taps, None, winograd)


def plan_weight_gradient(
    plan: Plan,
    out: Operand,
    x: Operand,
    grad: Operand,
    rows: Window,
    columns: Window,
    groups: int,
) -> None:
    """Plan the gradient of a convolution's weight: a contraction over all the batch's pixels."""
    real, (inputs, outputs) = arithmetic_dtype(out.dtype), (out.shape[1], out.shape[0] // groups)
    by_tap = out.split(0, groups, outputs).permuted(0, 3, 4, 2, 1)  # (G, KH, KW, C / G, O / G)
    padding, by_pixel = (rows.padding, columns.padding), grad.permuted(0, 2, 3, 1)
    if groups == 1 and zero_skipping.fits(plan.target, real, (rows, columns), out.shape):
        source = padded_for(plan, x, out.split(0, 1, outputs), real, padding)
        zero_skipping.plan_gradient(plan, out, source, read_channels_last(plan, grad, real))
        return
    pixels = read_channels_last(plan, x, real, padding)
    patches = patches_of(pixels, by_pixel, rows, columns).split(5, groups, inputs)
    if is_depthwise(out.split(0, groups, outputs)):
        _plan_depthwise_weight_gradient(plan, by_tap, patches, by_pixel, real)
        return

    # Parts of the batch are summed apart: each then stays in cache, and a small weight still gives
    # threads enough to share.
    batch = x.shape[0]
    most_parts = min(_MOST_PARTS, max(_MOST_PARTIAL_SUMS // out.size, 1))
    parts = max(count for count in range(1, most_parts + 1) if batch % count == 0)
    partial_sums = plan.temporary(real, (parts, *by_tap.shape))
    plan_contraction(
        plan,
        partial_sums,
        patches.split(0, parts, batch // parts).permuted(0, 6, 4, 5, 7, 1, 2, 3),
        by_pixel.split(3, groups, outputs)
        .split(0, parts, batch // parts)
        .permuted(0, 4, 1, 2, 3, 5),
        None,
        batch_rank=2,
        b_is_weight=False,
    )
    _plan_total(plan, by_tap, partial_sums)


def _plan_total(plan: Plan, out: Operand, parts: Operand) -> None:
    if parts.shape[0] == 1:
        plan_copy(plan, out, parts.at(0))
    else:
        plan_reduce(plan, reducers.Sum(parts.dtype), out, [parts], [0])


def _plan_depthwise_weight_gradient(
    plan: Plan, by_tap: Operand, patches: Operand, grad: Operand, real: DType
) -> None:
    """With one channel to a group there is no tile to fill, and a reduction has whole vectors."""
    groups, outputs = by_tap.shape[0], by_tap.shape[4]
    pixels = read_channels_last(plan, grad.permuted(0, 3, 1, 2), real).split(3, groups, outputs)
    under_taps = pixels.view(
        (*pixels.shape[:3], 1, 1, groups, outputs), (*pixels.strides[:3], 0, 0, *pixels.strides[3:])
    )
    result = by_tap.permuted(1, 2, 0, 4)
    plan_reduce(plan, reducers.Sum(real), result, [patches, under_taps], [0, 1, 2], operator.mul)
