"""The widening dot product, which sums groups of narrow products into wide lanes."""

from stridewise.ir.casts import from_storage
from stridewise.ir.target import Dot, Target
from stridewise.ir.values import Value, multiply_add, shuffle


def dot(kind: Dot, total: Value, a: Value, b: Value) -> Value:
    """Add to each lane of `total` the products of a group of neighbours in `a` and in `b`.

    Those two are as they lie in memory. Integer sums wrap, and never saturate. For CPUs only.
    """
    if not a.lanes == b.lanes == kind.group * total.lanes:
        raise TypeError(f"{kind} cannot add {a.type} times {b.type} to {total.type}.")
    return Value("dot", total.type, (total, a, b), kind)


def expanded(value: Value, target: Target) -> Value:
    """Return what a `dot` means, in operations that every processor has."""
    kind, (total, a, b) = value.detail, value.args
    for member in range(kind.group):
        picks = range(member, a.lanes, kind.group)
        left, right = (
            from_storage(shuffle([x], picks), dtype, target).to(total.type)
            for x, dtype in ((a, kind.a), (b, kind.b))
        )
        total = multiply_add(left, right, total)
    return total
