"""Depthwise convolution, where each result reads one channel, so vectors run across groups."""

from collections.abc import Sequence
from dataclasses import dataclass

from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder
from stridewise.ir.casts import value_type
from stridewise.ir.values import multiply_add
from stridewise.kernels.elementwise import Function, plan_copy
from stridewise.kernels.epilogue import WithEpilogue, biased
from stridewise.kernels.gpu import windows as gpu
from stridewise.kernels.plan import Operand, Plan

_PIXELS = 4  # neighbours that share each load of the weights


def depthwise(
    k: Builder,
    out: Array,
    patches: Array,
    weights: Array,
    extras: Sequence[Array],
    *,
    epilogue: Function,
) -> None:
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
                    at = (n, y, x + pixel, m, group)
                    out.store(
                        at, epilogue(total.value, *(extra.load(at, lanes) for extra in extras))
                    )


@dataclass(frozen=True)
class Depthwise(WithEpilogue):
    """A depthwise convolution, with operands as its kernel takes them."""

    patches: Operand
    weights: Operand

    @property
    def reads(self) -> Sequence[Operand]:
        """The operands that it reads."""
        return self.patches, self.weights, *self.epilogue.extras

    def lower(self, plan: Plan) -> None:
        """Add the one launch."""
        function, extras = self.epilogue
        work = self.out.size * self.weights.shape[1] * self.weights.shape[2] // 2
        generator, work = (
            (gpu.depthwise, self.out.size) if plan.target.is_gpu else (depthwise, work)
        )
        plan.launch(
            generator, self.out, self.patches, self.weights, extras, work=work, epilogue=function
        )


def plan_depthwise(
    plan: Plan, out: Operand, patches: Operand, weight: Operand, bias: Operand | None
) -> None:
    """Plan `out` (N, OH, OW, G, M) from `patches` (..., G, 1) and `weight` (G, M, 1, KH, KW)."""
    by_tap, out = weight.permuted(1, 3, 4, 0), out.permuted(0, 1, 2, 4, 3)
    weights = plan.derived(patches.dtype, by_tap.shape, plan_copy, by_tap)
    epilogue = biased(bias.permuted(1, 0) if bias else None, out)
    plan.add(Depthwise(out, epilogue, patches.permuted(0, 1, 2, 3, 4, 5), weights))
