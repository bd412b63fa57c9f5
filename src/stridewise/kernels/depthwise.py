"""Depthwise convolution, where each result reads one channel, so vectors run across groups."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from stridewise.core.dtypes import NDArray
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder
from stridewise.ir.casts import value_type
from stridewise.ir.values import Value, ValueLike, multiply_add, select
from stridewise.kernels.elementwise import Function, plan_copy
from stridewise.kernels.epilogue import WithEpilogue, biased
from stridewise.kernels.gpu import windows as gpu
from stridewise.kernels.plan import Operand, Plan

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
    epilogue: Function,
) -> None:
    """Emit `out` (N, OH, OW, M, G) from (N, OH, OW, KH, KW, G) and (M, KH, KW, G).

    `taps` has the range of taps that are in the image, for each row and for each column. The
    `middle` columns have all, and are a multiple of `_PIXELS`; a `window_width` unrolls their taps.
    """
    batch, height, width, multiplier, groups = out.shape
    real, narrow = value_type(patches.dtype), k.target.lanes(patches.dtype)
    (row_taps, column_taps), (start, stop) = taps, middle

    def whole_window() -> Iterator[ValueLike]:
        yield from range(window_width)

    def part_of_window() -> Iterator[ValueLike]:
        with k.loop(column_taps[x, 1], start=column_taps[x, 0]) as j:
            yield j

    def convolve(pixels: int, columns: Callable[[], Iterator[ValueLike]]) -> None:
        for group, lanes in k.strips(groups, 2 * narrow, narrow):
            totals = [k.variable(0, real.vector(lanes)) for _ in range(pixels)]
            with k.loop(row_taps[y, 1], start=row_taps[y, 0]) as i:
                for j in columns():
                    weight = weights.load((m, i, j, group), lanes)
                    for pixel, total in enumerate(totals):
                        value = patches.starting_at(n, y, x, i, 0, group).load(
                            (0, 0, pixel, 0, j, 0), lanes
                        )
                        total.value = multiply_add(value, weight, total.value)
            for pixel, total in enumerate(totals):
                at = (n, y, x + pixel, m, group)
                out.store(at, epilogue(total.value, *(extra.load(at, lanes) for extra in extras)))

    with k.parallel(batch, height, multiplier) as (n, y, m):
        with k.loop(stop, start=start, step=_PIXELS) as x:
            convolve(_PIXELS, whole_window if window_width else part_of_window)
        with k.loop(start + width - stop) as edge:
            x = select(edge < start, edge, edge - start + stop)
            convolve(1, part_of_window)


@dataclass(frozen=True)
class Depthwise(WithEpilogue):
    """A depthwise convolution, with operands as its kernel takes them."""

    patches: Operand
    weights: Operand
    taps: Sequence[NDArray]

    @property
    def reads(self) -> Sequence[Operand]:
        """The operands that it reads."""
        return self.patches, self.weights, *self.epilogue.extras

    def lower(self, plan: Plan) -> None:
        """Add the one launch."""
        (function, extras), (_, height, width, _) = self.epilogue, self.weights.shape
        operands = self.out, self.patches, self.weights, extras
        if plan.target.is_gpu:
            plan.launch(gpu.depthwise, *operands, work=self.out.size, epilogue=function)
            return
        whole = np.flatnonzero(self.taps[1][:, 1] - self.taps[1][:, 0] == width)
        start = int(whole[0]) if whole.size else 0
        plan.launch(
            depthwise,
            *(*operands, [plan.table(ranges) for ranges in self.taps]),
            (start, start + whole.size // _PIXELS * _PIXELS),
            work=self.out.size * height * width // 2,
            window_width=width if width <= _WIDEST_UNROLLED else 0,
            epilogue=function,
        )


def plan_depthwise(
    plan: Plan,
    out: Operand,
    patches: Operand,
    weight: Operand,
    bias: Operand | None,
    present: Sequence[NDArray],
) -> None:
    """Plan `out` (N, OH, OW, G, M) from `patches` (..., G, 1) and `weight` (G, M, 1, KH, KW).

    `present` says which taps of each row and of each column are in memory, unless all are.
    """
    by_tap, out = weight.permuted(1, 3, 4, 0), out.permuted(0, 1, 2, 4, 3)
    weights = plan.derived(patches.dtype, by_tap.shape, plan_copy, by_tap)
    epilogue = biased(bias.permuted(1, 0) if bias else None, out)
    present = present or [np.ones((out.shape[i], by_tap.shape[i]), bool) for i in (1, 2)]
    taps = [np.stack([x.argmax(1), x.argmax(1) + x.sum(1)], axis=1) for x in present]
    plan.add(Depthwise(out, epilogue, patches.permuted(0, 1, 2, 3, 4, 5), weights, taps))
