"""Epilogues: a map moves into the matrix product or convolution whose only reader it is."""

from dataclasses import replace
from itertools import count

from stridewise.ir.casts import has_kernels
from stridewise.ir.target import Target
from stridewise.plans.maps import Epilogue, Map, WithEpilogue
from stridewise.transforms.compiler.composition import compose
from stridewise.transforms.compiler.expression import Expression, Term
from stridewise.transforms.compiler.graph import Uses
from stridewise.transforms.compiler.passes.expansion import Expansion, Item


def fuse_epilogues(expansion: Expansion) -> None:
    """Join each map to the latest such producer. The pair runs where the map did."""
    items, joined = expansion.items, set[int]()
    uses = Uses(items)
    for position, item in enumerate(items):
        if not isinstance(item.work, Map):
            continue
        producers = {
            uses.writers[x.slot][0]
            for x in item.reads
            if expansion.temporary_bytes(x.slot) is not None
            and len(uses.writers[x.slot]) == 1
            and uses.readers[x.slot] == [position]
        }
        for earlier in sorted(producers, reverse=True):
            producer = items[earlier].work
            if not isinstance(producer, WithEpilogue):
                continue
            if uses.unchanged(producer.reads, earlier, position) and (
                fused := _joined(producer, item.work, expansion.target)
            ):
                items[position] = Item(fused, items[earlier].steps + item.steps)
                joined.add(earlier)
                break
    expansion.items = [item for position, item in enumerate(items) if position not in joined]


def _joined(producer: WithEpilogue, reader: Map, target: Target) -> WithEpilogue | None:
    view, *other_views = {x for x in reader.inputs if x.slot == producer.out.slot}
    others = [x for x in reader.inputs if x != view]
    if other_views or view.size != producer.out.size or not has_kernels(reader.out.dtype):
        return None
    if any(x.slot == reader.out.slot for x in producer.reads):
        return None
    composed = compose(producer.out, view, [reader.out, *others])
    # Most epilogues have no way to reorder, so anything else would be scattered lane by lane.
    if composed is None or (
        not producer.reorders and any(abs(x.strides[-1]) > 1 for x in composed)
    ):
        return None

    (function, extras), (out, *added) = producer.epilogue, composed
    total, numbers = 1 + len(extras) + len(added), count(1 + len(extras))
    terms = (
        Term(function, tuple(range(1 + len(extras))), producer.out.dtype),
        Term(
            reader.function,
            tuple(total if x == view else next(numbers) for x in reader.inputs),
            None,
        ),
    )
    return replace(
        producer, out=out, epilogue=Epilogue(Expression(terms, target), (*extras, *added))
    )
