"""Depthwise convolution, where each result reads one channel, so vectors run across groups."""

from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder
from stridewise.ir.casts import value_type
from stridewise.ir.values import multiply_add
from stridewise.kernels.elementwise import plan_copy
from stridewise.kernels.plan import Operand, Plan

_PIXELS = 4  # neighbours that share each load of the weights


def depthwise(k: Builder, out: Array, patches: Array, weights: Array, bias: Array | None) -> None:
    """Emit `out` (N, OH, OW, M, G) from (N, OH, OW, KH, KW, G) and (M, KH, KW, G)."""
    batch, height, width, multiplier, groups = out.shape
    _, window_height, window_width, _ = weights.shape
    real, narrow = value_type(patches.dtype), k.target.lanes(patches.dtype)
    with k.parallel(batch, height, multiplier) as (n, y, m):
        for x, pixels in k.strips(width, _PIXELS):
            for group, lanes in k.strips(groups, 2 * narrow, narrow):
                totals = [k.variable(0, real.vector(lanes)) for _ in range(pixels)]
                with k.loop(window_height) as i, k.loop(window_width) as j:
                    weight = weights.load((m, i, j, group), lanes)
                    for pixel, total in enumerate(totals):
                        value = patches.load((n, y, x + pixel, i, j, group), lanes)
                        total.value = multiply_add(value, weight, total.value)
                for pixel, total in enumerate(totals):
                    result = total.value
                    if bias is not None:
                        result += bias.load((m, group), lanes).to(real)
                    out.store((n, y, x + pixel, m, group), result)


def plan_depthwise(
    plan: Plan, out: Operand, patches: Operand, weight: Operand, bias: Operand | None
) -> None:
    """Plan `out` (N, OH, OW, G, M) from `patches` (..., G, 1) and `weight` (G, M, 1, KH, KW)."""
    by_tap = weight.permuted(1, 3, 4, 0)
    plan.launch(
        depthwise,
        out.permuted(0, 1, 2, 4, 3),
        patches.permuted(0, 1, 2, 3, 4, 5),
        plan.derived(by_tap, patches.dtype, by_tap.shape, plan_copy),
        bias.permuted(1, 0) if bias else None,
        work=out.size * weight.shape[3] * weight.shape[4] // 2,
    )
