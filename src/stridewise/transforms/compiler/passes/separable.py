"""Separable blocks: a depthwise convolution takes in the convolutions before and after it."""

from collections.abc import Callable

from stridewise.ir.target import Target
from stridewise.kernels.convolution import Depthwise
from stridewise.kernels.cpu import bottleneck, separable
from stridewise.kernels.cpu.panels import PanelProduct
from stridewise.kernels.cpu.ring import RingWindows, of_depthwise
from stridewise.plans.plan import Operation
from stridewise.transforms.compiler.graph import Uses
from stridewise.transforms.compiler.passes.expansion import Expansion, Item


def fuse_separable(expansion: Expansion) -> None:
    """Join each to the one before, if it is that one's only reader, and then likewise the next."""
    _fuse_pairs(expansion, _with_first)
    _fuse_pairs(expansion, _with_last)


def _with_first(first: object, second: object, target: Target) -> Operation | None:
    if not isinstance(first, PanelProduct):
        return None
    second = of_depthwise(second, target) if isinstance(second, Depthwise) else second
    return separable.joined(first, second, target) if isinstance(second, RingWindows) else None


def _with_last(block: object, last: object, target: Target) -> Operation | None:
    if isinstance(block, separable.Separable) and isinstance(last, PanelProduct):
        return bottleneck.joined(block, last, target)
    return None


def _fuse_pairs(
    expansion: Expansion, join: Callable[[object, object, Target], Operation | None]
) -> None:
    """Join each operation to its only reader, where `join` can. They run where that one did."""
    items, moved = expansion.items, set[int]()
    uses = Uses(items)
    for position, item in enumerate(items):
        slot = item.work.out.slot
        is_value = expansion.temporary_bytes(slot) is not None and uses.writers[slot] == [position]
        if not is_value or len(uses.readers[slot]) != 1:
            continue
        (later,) = uses.readers[slot]
        fused = join(item.work, items[later].work, expansion.target)
        if (
            fused
            and uses.unchanged(item.reads, position, later)
            and not any(x.slot in (slot, fused.out.slot) for x in fused.reads)
        ):
            items[later] = Item(fused, item.steps + items[later].steps)
            moved.add(position)
    expansion.items = [item for position, item in enumerate(items) if position not in moved]
