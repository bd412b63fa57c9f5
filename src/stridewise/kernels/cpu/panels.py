"""The tile of a product, and the packing of `b` into panels as wide as it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from operator import sub
from typing import NamedTuple

from stridewise.core.dtypes import DType, float32, int16, kind
from stridewise.core.strides import ceil_div
from stridewise.ir.target import Dot
from stridewise.plans.maps import WithEpilogue, biased, plan_copy, plan_map, plan_zero
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.plans.products import Contraction

FEW_ROWS = 32  # a wide `b` that so few use is not worth packing


class Tile(NamedTuple):
    """The part of the result that is summed at once, in registers."""

    rows: int
    vectors: int
    lanes: int
    dot: Dot | None = None  # with one, an element of `a` or of a panel is a word that holds a group
    in_matrices: bool = False  # matrix registers; a panel then has zeros up to a whole one

    @property
    def columns(self) -> int:
        """The width of the tile, and of a panel of `b`."""
        return self.vectors * self.lanes


@dataclass(frozen=True)
class PanelProduct(WithEpilogue):
    """A contraction whose `b` is in `panels` (*batch, panel, depth, column), for one `tile`."""

    a: Operand
    panels: Operand
    masks: Sequence[Operand]
    tile: Tile
    padding: Operand | None = None  # what a tap that the masks rule out reads, if not zeros


def plan_in_panels(plan: Plan, op: Contraction, tile: Tile, panels: Operand | None = None) -> None:
    """Plan it as a `PanelProduct`, packing `b` unless `panels` shows it as it lies."""
    (_, columns, depth), rank = op.sizes, op.batch_rank
    packed = (ceil_div(columns, tile.columns), depth, tile.columns)
    shape, pack = (*op.b.shape[:rank], *packed), partial(pack_panels, batch_rank=rank)
    sources = [op.b, op.b_zero] if op.b_zero else [op.b]
    if not panels and op.b_is_weight:
        panels = plan.derived(_kept_dtype(op), shape, pack, *sources)
    elif not panels:
        panels = plan.temporary(op.sums, shape)
        pack(plan, panels, *sources)
    panels = panels.broadcast((*op.out.shape[:rank], *packed))
    plan.add(PanelProduct(op.out, biased(op.bias, op.out), op.a, panels, op.masks, tile))


def is_narrow(dtype: DType, sums: DType) -> bool:
    """Whether it has 8 or 16 bits, and a CPU widens it in registers for sums of float32."""
    return sums == float32 and dtype.itemsize < sums.itemsize and kind(dtype) in "iuf"


def _kept_dtype(op: Contraction) -> DType:
    """Return the dtype of a packed weight. Codes less their zero point need a ninth bit."""
    if not is_narrow(op.b.dtype, op.sums):
        return op.sums
    return int16 if op.b_zero else op.b.dtype


def pack_panels(
    plan: Plan, panels: Operand, b: Operand, zero: Operand | None = None, *, batch_rank: int
) -> None:
    """Plan the copy of `b` into (*batch, panel, depth, column), with zeros past its last column."""
    if zero:
        codes, b = b, plan.temporary(int16, b.shape, b.order)
        plan_map(plan, sub, b, [codes, zero], [int16, int16])
    last, width = len(b.shape) - 1, panels.shape[-1]
    # Seen as (*batch, *depth, panel, column), the panels are `b` with its columns split.
    view = panels.permuted(*range(batch_rank), batch_rank + 1, batch_rank, batch_rank + 2)
    for axis in range(batch_rank, last - 1):
        view = view.split(axis, b.shape[axis], view.shape[axis] // b.shape[axis])
    whole, rest = divmod(b.shape[last], width)
    plan_copy(plan, view.sliced(last, 0, whole), b.split(last, whole, width))
    if rest:
        edge = view.sliced(last, whole, whole + 1)
        plan_zero(plan, edge)
        leftover = b.sliced(last, whole * width, b.shape[last]).split(last, 1, rest)
        plan_copy(plan, edge.sliced(last + 1, 0, rest), leftover)
