"""Fusion of elementwise work, casts and relayouts into the map or reduction that reads them."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from stridewise.core.dtypes import DType
from stridewise.ir.casts import has_kernels
from stridewise.ir.target import Target
from stridewise.plans.maps import Casting, Function, Map, identity
from stridewise.plans.operands import Operand
from stridewise.plans.reductions import Reduce
from stridewise.transforms.compiler.composition import compose
from stridewise.transforms.compiler.expression import Expression, Term
from stridewise.transforms.compiler.graph import Uses
from stridewise.transforms.compiler.passes.expansion import Expansion, Item

# Beyond these a kernel spills more than it saves, and takes long to compile.
_MOST_INPUTS = 24
_MOST_COST = 96
_FREE_TO_REPEAT = 2048  # elements: computing so few twice is cheaper than another launch


def fuse_elementwise(expansion: Expansion, stops_at: Collection[DType] = ()) -> None:
    """Going backwards, let each map join the one group that holds all of its readers.

    A map whose result has a dtype that it `stops_at` joins none.
    """
    items, groups = expansion.items, dict[int, _Group]()
    uses = Uses(items)
    for position in reversed(range(len(items))):
        item = items[position]
        work, slot = item.work, item.work.out.slot
        if not (
            isinstance(work, (Map, Reduce))
            and has_kernels(*(x.dtype for x in (work.out, *work.reads)))
        ):
            continue
        is_value = expansion.temporary_bytes(slot) is not None and uses.writers[slot] == [position]
        readers = {groups.get(reader) for reader in uses.readers[slot]} if is_value else set()
        group = readers.pop() if len(readers) == 1 else None
        if (
            group
            and isinstance(work, Map)
            and work.out.dtype not in stops_at
            and uses.unchanged(work.reads, position, group.position)
            and group.absorb(work)
        ):
            groups[position] = group
            items[group.position].steps[:0] = item.steps
        else:
            groups[position] = _Group(work, position)

    expansion.items = []
    for position, item in enumerate(items):
        group = groups.get(position)
        if group is None or group.position == position:
            expansion.items.append(
                Item(group.fused(expansion.target), item.steps) if group else item
            )


class _Value:
    """A value in a group: loaded from memory, until `define` makes it a function of others."""

    def define(self, function: Function, arguments: list[_Value], dtype: DType | None) -> _Value:
        self.function, self.arguments, self.dtype = function, arguments, dtype
        return self


class _Group:
    """A root, and the maps that it has absorbed. All inputs have the root's shape."""

    def __init__(self, root: Map | Reduce, position: int) -> None:
        self.root, self.position = root, position
        self._cost = root.cost if isinstance(root, Map) else 1
        self._inputs: dict[Operand, _Value] = {}
        self._terms = [_Value().define(root.function, [*map(self._load, root.inputs)], None)]

    def _load(self, operand: Operand) -> _Value:
        return self._inputs.setdefault(operand, _Value())

    def absorb(self, producer: Map) -> bool:
        """Compute the producer's elements where they are read, if that is possible and pays."""
        views = [x for x in self._inputs if x.slot == producer.out.slot]
        repeats = sum(view.size for view in views) > max(producer.out.size, _FREE_TO_REPEAT)
        if repeats and (producer.cost > 1 or len(producer.inputs) > 1):
            return False
        sources = {}
        for view in views:
            composed = compose(view, producer.out, producer.inputs)
            if composed is None or any(map(self._clobbers, composed)):
                return False
            sources[view] = composed
        inputs = (self._inputs.keys() - views).union(*sources.values())
        cost = self._cost + producer.cost * len(views)
        if (
            len(inputs) > _MOST_INPUTS
            or cost > _MOST_COST
            or (not inputs and isinstance(self.root, Reduce))
        ):
            return False
        for view, composed in sources.items():
            value = self._inputs.pop(view)
            self._terms.append(
                value.define(producer.function, [*map(self._load, composed)], view.dtype)
            )
        self._cost = cost
        return True

    def _clobbers(self, source: Operand) -> bool:
        """Whether the root might write an element of `source` before reading it."""
        out = self.root.out
        return source.slot == out.slot and not (isinstance(self.root, Map) and source == out)

    def fused(self, target: Target) -> Map | Reduce:
        """Return the one operation that does the work of all."""
        if len(self._terms) == 1:
            return self.root
        inputs, terms = list(self._inputs), self._terms[::-1]
        numbers = {value: i for i, value in enumerate([*self._inputs.values(), *terms])}
        function: Function = Expression(
            tuple(Term(t.function, tuple(numbers[a] for a in t.arguments), t.dtype) for t in terms),
            target,
        )
        if isinstance(self.root, Reduce):
            return replace(self.root, inputs=inputs, function=function)
        dtypes = tuple(x.dtype for x in inputs)
        if all(term.function == Casting(identity, (self.root.out.dtype,)) for term in terms):
            function = identity  # copies of copies move bits, as one does
        return Map(self.root.out, inputs, Casting(function, dtypes), self._cost)
