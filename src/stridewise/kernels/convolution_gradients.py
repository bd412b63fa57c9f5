"""The two backward passes of a convolution, on the kernels of the forward one."""

import operator
from itertools import product
from math import gcd
from typing import NamedTuple

from stridewise.core.dtypes import arithmetic_dtype
from stridewise.core.windows import Padding, Window
from stridewise.ir.target import Target
from stridewise.kernels.convolution import (
    Correlation,
    by_group,
    is_depthwise,
    padded_for,
    patches_of,
)
from stridewise.kernels.images import channels_last, read_channels_last, write_channels_last
from stridewise.plans import reducers
from stridewise.plans.maps import plan_copy, plan_zero
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.plans.products import Contraction
from stridewise.plans.reductions import plan_reduce
from stridewise.plans.windows import InputGradient, WeightGradient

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


def by_phases(plan: Plan, op: InputGradient, masks_depthwise: bool = False) -> None:
    """Rewrite it as a `Correlation` for each phase."""
    out, grad, how = op.out, op.grad, op.how
    down, across = _phases(how.rows, out.shape[2]), _phases(how.columns, out.shape[3])
    padding = _padding(down, grad.shape[2]), _padding(across, grad.shape[3])
    transposed = by_group(op.weight, how.groups).arranged("g o c i j -> g c o i j")
    real = arithmetic_dtype(out.dtype)
    padded = padded_for(plan, grad, transposed, real, padding, masks_depthwise)
    with write_channels_last(plan, out) as whole:
        for y, x in product(down, across):
            result = whole.picked(1, y.positions).picked(2, x.positions)
            taps = transposed.picked(3, y.taps).picked(4, x.taps)
            if taps.size == 0:
                plan_zero(plan, result)
            else:
                source = padded.from_corner(padding[0][0] + y.first, padding[1][0] + x.first)
                own = how._replace(rows=y.window, columns=x.window)
                plan.add(Correlation(result, source, taps, None, own))


def by_tap(op: WeightGradient) -> Operand:
    """Return the result as (G, KH, KW, C / G, O / G)."""
    return by_group(op.out, op.how.groups).arranged("g o c i j -> g i j c o")


def _patches(plan: Plan, op: WeightGradient) -> Operand:
    pixels = read_channels_last(plan, op.x, arithmetic_dtype(op.out.dtype), op.how.padding)
    return patches_of(pixels, channels_last(op.grad), op.how)


def over_pixels(plan: Plan, op: WeightGradient) -> None:
    """Rewrite it as a contraction over all the batch's pixels."""
    # Parts of the batch are summed apart: each then stays in cache, and a small weight still gives
    # threads enough to share.
    most_parts = min(_MOST_PARTS, max(_MOST_PARTIAL_SUMS // op.out.size, 1))
    parts = max(count for count in range(1, most_parts + 1) if op.x.shape[0] % count == 0)
    patches = by_group(_patches(plan, op), parts).arranged("p n y x i j g c -> p g i j c n y x")
    grad = by_group(by_group(op.grad, op.how.groups, 1), parts).arranged(
        "p n g o y x -> p g n y x o"
    )
    sums = plan.temporary(patches.dtype, (parts, *by_tap(op).shape))
    plan.add(Contraction(sums, patches, grad, None, sums.dtype, batch_rank=2, b_is_weight=False))
    _plan_total(plan, by_tap(op), sums)


def _plan_total(plan: Plan, out: Operand, parts: Operand) -> None:
    if parts.shape[0] == 1:
        plan_copy(plan, out, parts.at(0))
    else:
        plan_reduce(plan, reducers.Sum(parts.dtype), out, [parts], [0])


def is_of_depthwise(op: WeightGradient, target: Target) -> bool:
    """Whether a group has one channel: then there is no tile to fill."""
    return is_depthwise(by_group(op.out, op.how.groups))


def as_reduction(plan: Plan, op: WeightGradient) -> None:
    """Rewrite it as a sum of products, with whole vectors across the groups."""
    patches = _patches(plan, op)
    grad = by_group(read_channels_last(plan, op.grad, patches.dtype), op.how.groups, 3)
    factors = [patches, grad.arranged("n y x g o -> n y x i j g o")]
    out = by_tap(op).arranged("g i j c o -> i j g o")
    plan_reduce(plan, reducers.Sum(patches.dtype), out, factors, [0, 1, 2], operator.mul)
