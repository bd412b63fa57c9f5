"""Separable blocks: a convolution moves into the depthwise one that is its only reader."""

from stridewise.kernels.convolution import Depthwise
from stridewise.kernels.cpu.ring import RingWindows, of_depthwise
from stridewise.kernels.cpu.separable import joined
from stridewise.kernels.products import PanelProduct
from stridewise.transforms.compiler.graph import Uses
from stridewise.transforms.compiler.passes.expansion import Expansion, Item


def fuse_separable(expansion: Expansion) -> None:
    """Join each such pair. It runs where the depthwise convolution did."""
    items, moved = expansion.items, set[int]()
    uses = Uses(items)
    for position, item in enumerate(items):
        work = item.work
        second = of_depthwise(work, expansion.target) if isinstance(work, Depthwise) else work
        if not isinstance(second, RingWindows):
            continue
        slot = second.images.slot
        if expansion.temporary_bytes(slot) is None or uses.readers[slot] != [position]:
            continue
        earlier, *other_writers = uses.writers[slot] or [position]
        if other_writers or not isinstance(first := items[earlier].work, PanelProduct):
            continue
        fused = joined(first, second, expansion.target)
        if (
            fused
            and uses.unchanged(first.reads, earlier, position)
            and not any(x.slot in (slot, fused.out.slot) for x in fused.reads)
        ):
            items[position] = Item(fused, items[earlier].steps + item.steps)
            moved.add(earlier)
    expansion.items = [item for position, item in enumerate(items) if position not in moved]
