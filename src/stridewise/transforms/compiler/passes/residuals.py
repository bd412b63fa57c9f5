"""Residuals: a product's result takes the place of a tensor that its epilogue is the last to read.

Its lines are then in the cache when they are written, which saves a third of that traffic.
"""

from stridewise.kernels.cpu.panels import PanelProduct
from stridewise.plans.operands import Operand
from stridewise.transforms.compiler.graph import Uses
from stridewise.transforms.compiler.passes.expansion import Expansion


def overwrite_residuals(expansion: Expansion) -> dict[int, int]:
    """Return, for each slot of such a result, the slot whose memory it is to share."""
    uses, hosts = Uses(expansion.items), dict[int, int]()
    for position, item in enumerate(expansion.items):
        op = item.work
        # Such a product stores each element once, just after reading its extras.
        if not isinstance(op, PanelProduct):
            continue
        nbytes = expansion.temporary_bytes(op.out.slot)
        if nbytes is None or uses.writers[op.out.slot] != [position]:
            continue
        for x in op.epilogue.extras:
            is_spent = max(uses.readers[x.slot] + uses.writers[x.slot]) == position
            is_alone = sum(other.slot == x.slot for other in op.reads) == 1
            fits = expansion.temporary_bytes(x.slot) == nbytes and _lie_alike(x, op.out)
            if is_spent and is_alone and fits:
                hosts[op.out.slot] = hosts.get(x.slot, x.slot)
    return hosts


def _lie_alike(a: Operand, b: Operand) -> bool:
    steps = zip(a.shape, a.strides, b.strides, strict=True)
    is_level = (a.offset, a.dtype.itemsize) == (b.offset, b.dtype.itemsize)
    return is_level and all(size == 1 or s == t for size, s, t in steps)
