"""Matrix products and implicit-GEMM convolutions on a GPU, in shared and register tiles."""

from collections.abc import Sequence
from itertools import chain
from math import isqrt, prod

import numpy as np

from stridewise.core.strides import ceil_div
from stridewise.ir.arrays import Array, shared_array
from stridewise.ir.builder import Builder, block_count, unravel
from stridewise.ir.casts import value_type
from stridewise.ir.values import Value, constant, lesser, multiply_add
from stridewise.kernels.products import PanelProduct, Tile, plan_in_panels
from stridewise.plans.maps import Function
from stridewise.plans.plan import Plan
from stridewise.plans.products import Contraction

_SLAB = 8  # of the depth, in shared memory at a time
_LONGEST_CHAIN = 4096  # beyond it, sums are taken in two levels to bound their rounding
_ENOUGH_GROUPS = 256


def choose_panels(plan: Plan, op: Contraction) -> None:
    """Rewrite it for a work-group's square of the result: 8 by 8 to a work-item, or 4 by 4."""
    (rows, columns, depth), large = op.sizes, 8 * isqrt(plan.target.group_size)
    fills = min(rows, columns) >= large and rows * columns >= _ENOUGH_GROUPS * large**2
    side = large if fills and depth <= _LONGEST_CHAIN else large // 2
    plan_in_panels(plan, op, Tile(side, side, 1))


def contraction(
    k: Builder,
    out: Array,
    a: Array,
    panels: Array,
    extras: Sequence[Array],
    masks: Sequence[Array],
    depths: Array,
    *,
    side: int,
    is_deep: bool,
    depth_is_contiguous: bool,
    epilogue: Function,
) -> None:
    """Emit `out` (*batch, *rows, column) from `a` (*batch, *rows) and `panels`.

    A line of `depths` is a position's offset in `a` and its tap, which `masks` may rule out.
    """
    rank, columns, depth = len(panels.shape) - 3, out.shape[-1], depths.shape[0]
    row_shape, items = out.shape[rank:-1], isqrt(k.target.group_size)
    rows, owned = prod(row_shape[1:], start=row_shape[0]), range(0, side, items)
    zero = constant(0, value_type(a.dtype))
    a_slab = shared_array(k, a.dtype, _SLAB, side + 1)
    b_slab = shared_array(k, a.dtype, _SLAB, side)

    grid = (*out.shape[:rank], block_count(rows, side), block_count(columns, side))
    with k.groups(*grid) as ((*at, down, across), item):
        top, y, x = down * side, item // items, item % items
        cells = [item + first for first in range(0, _SLAB * side, k.target.group_size)]

        def fill_slabs(start: Value) -> None:
            for cell in cells:
                i, row = (
                    (cell % _SLAB, cell // _SLAB)
                    if depth_is_contiguous
                    else (cell // side, cell % side)
                )
                where = unravel(lesser(top + row, rows - 1), row_shape)
                position = lesser(start + i, depth - 1)
                exists, element = start + i < depth, k.variable(zero)
                for mask in masks:
                    exists &= (mask[where] & depths[position, 1]).differs(0)
                with k.when(exists):
                    element.value = a.advanced(depths[position, 0])[(*at, *where)]
                a_slab[i, row] = element.value
                i, column, weight = cell // side, cell % side, k.variable(zero)
                with k.when(start + i < depth):
                    weight.value = panels[(*at, across, start + i, column)]
                b_slab[i, column] = weight.value

        totals = [[k.variable(zero) for _ in owned] for _ in owned]
        with k.loop(depth, step=_LONGEST_CHAIN // 8 if is_deep else depth) as first:
            sums = [[k.variable(zero) for _ in owned] for _ in owned] if is_deep else totals
            last = lesser(first + _LONGEST_CHAIN // 8, depth) if is_deep else depth
            with k.loop(last, start=first, step=_SLAB) as start:
                fill_slabs(start)
                k.barrier()
                with k.loop(_SLAB) as i:
                    weights = [b_slab[i, x + column] for column in owned]
                    for row, row_sums in zip(owned, sums, strict=True):
                        element = a_slab[i, y + row]
                        for weight, partial in zip(weights, row_sums, strict=True):
                            partial.value = multiply_add(element, weight, partial.value)
                k.barrier()
            for total, partial in zip(chain(*totals), chain(*sums), strict=True) if is_deep else ():
                total.value += partial.value

        for row, row_totals in zip(owned, totals, strict=True):
            where = unravel(top + y + row, row_shape)
            for column, total in zip(owned, row_totals, strict=True):
                place = (*at, *where, across * side + x + column)
                with k.when((top + y + row < rows) & (place[-1] < columns)):
                    out[place] = epilogue(total.value, *(extra[place] for extra in extras))


def launch_product(plan: Plan, op: PanelProduct) -> None:
    """Launch it."""
    out, a, panels, masks, epilogue = op.out, op.a, op.panels, op.masks, op.epilogue
    rank, inner, side = len(panels.shape) - 3, len(out.shape) - 1, panels.shape[-1]
    axes = zip(a.shape[inner:], a.strides[inner:], strict=True)
    offsets = np.ravel(sum(np.ix_(*(np.arange(size) * stride for size, stride in axes))))
    taps = 1 << (np.arange(offsets.size) // a.shape[-1])
    groups = prod(out.shape[:rank]) * ceil_div(prod(out.shape[rank:-1]), side) * panels.shape[-3]
    plan.launch(
        contraction,
        *(out, a.permuted(*range(inner)), panels, epilogue.extras, masks),
        plan.table(np.stack([offsets, taps], axis=1)),
        work=groups * plan.target.group_size,
        side=side,
        is_deep=offsets.size > _LONGEST_CHAIN,
        depth_is_contiguous=a.strides[-1] == 1,
        epilogue=epilogue.function,
    )
