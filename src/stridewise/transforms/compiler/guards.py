"""Guards on what a function sees besides its arguments.

A variable that holds a tensor is an input, read afresh at each call. Any other must still hold what
it did at tracing. One that the function itself rebinds to a tensor is an output as well; one that
it changes in another way is a side effect, which happens only at tracing and is not guarded.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from operator import is_
from typing import Any, NamedTuple

import numpy as np

from stridewise.tensors.tensor import Tensor
from stridewise.transforms import trees
from stridewise.transforms.compiler.holders import ABSENT, Holder
from stridewise.transforms.compiler.keys import key_of
from stridewise.transforms.compiler.walk import Walk

Variable = tuple[int, Any]  # a holder's number, and a key in it

_END = (object(),)  # or an item could move unseen from one list to the next


class Changes(NamedTuple):
    """What a function did to the variables: those it rebound, and what else it stored."""

    rebound: dict[Variable, Any]
    stored: list[Any]


class _Sight(NamedTuple):
    """The variables when they were last found right. It is replaced whole, as threads share it."""

    holders: list[Holder]
    owners: list[Any]  # of each holder
    items: list[dict[Any, Any]]  # the guarded ones of each holder
    tensors: list[Tensor]
    views: list[Iterable[Any]]  # whatever can change
    seen: list[Any]  # in those views


class Guards:
    """The variables that one trace depends on. `broken_by` is the last found to have changed."""

    def __init__(self, function: Any, others: Sequence[Any]) -> None:
        self.walk, self.broken_by = Walk(function), ""
        holders: list[Holder] = []
        owners, numbers = [], {}
        for owner, found in self.walk.reach([*others, function]):
            numbers[id(owner)] = slice(len(holders), len(holders) + len(found))
            holders += found
            owners += [owner] * len(found)
        self._before = [holder.items() for holder in holders]
        held = {(n, key): x for n, items in enumerate(self._before) for key, x in items.items()}
        inputs = {variable: x for variable, x in held.items() if _has_values(x)}
        references = Counter(map(id, held.values()))

        self.arrays = [x for x in held.values() if isinstance(x, np.ndarray)]
        self._positions = {variable: position for position, variable in enumerate(inputs)}
        # A container in one variable alone may give way to a like one, as in `state = (h, c)`.
        self._replaceable = {
            variable: numbers[id(x)]
            for variable, x in held.items()
            if id(x) in numbers and references[id(x)] == 1 and trees.is_container(x)
        }
        self._ignored: defaultdict[int, set[Any]] = defaultdict(set)
        self._resized: set[int] = set()
        self._look(holders, owners, self._before, [*inputs.values()])

    def _look(
        self,
        holders: list[Holder],
        owners: list[Any],
        items: list[dict[Any, Any]],
        tensors: list[Tensor],
    ) -> None:
        views: list[Iterable[Any]] = []
        for number, (keys, values, _) in enumerate(holders):
            if not isinstance(values, tuple) and number not in self._resized:
                views += (
                    [values]
                    if isinstance(keys, tuple)
                    else [values, _END if keys is None else keys]
                )
        self._sight = _Sight(holders, owners, items, tensors, views, [*chain.from_iterable(views)])

    @property
    def tensors(self) -> list[Tensor]:
        """The tensors that the variables held when they were last found right."""
        return self._sight.tensors

    def assign(self, variable: Variable, value: Any) -> None:
        """Rebind a variable."""
        assign = self._sight.holders[variable[0]].assign
        assert assign is not None
        assign(variable[1], value)

    # The first run of the function

    def _changes(self) -> Iterator[tuple[Variable, Any, Any]]:
        for number, before in enumerate(self._before):
            holder = self._sight.holders[number]
            changes = holder.changes_since(before)
            resized = holder.keys is None and len(holder.items()) != len(before)
            if changes and (resized or not holder.assign):
                self._resized.add(number)
            yield from (((number, key), old, new) for key, old, new in changes)

    def sort_changes(self) -> Changes:
        """Tell the function's rebindings from its side effects, and stop guarding the latter."""
        changes = Changes({}, [])
        for (number, key), old, new in self._changes():
            if number not in self._resized and any(map(_is_tensor, trees.flatten([old, new])[0])):
                changes.rebound[number, key] = new
            else:
                self._ignored[number].add(key)
                changes.stored.append(new)
        return changes

    def undo(self, variables: Iterable[Variable]) -> None:
        """Give some variables their values from before the function ran."""
        for number, key in variables:
            self.assign((number, key), self._before[number].get(key, ABSENT))

    def undo_all(self) -> None:
        """Take back all that the function did to the variables, and guard them all again."""
        for holder, before in zip(self._sight.holders, self._before, strict=True):
            holder.restore(before)
        self._ignored.clear()
        self._resized.clear()

    def settle(self) -> None:
        """Take the variables as they are now, after a trace, for those that calls must find."""
        holders, owners, _, tensors, _, _ = self._sight
        self._before = []
        items = [self._guarded(number, holder.items()) for number, holder in enumerate(holders)]
        self._look(holders, owners, items, tensors)

    def excuse_changes(self) -> None:
        """Stop guarding what an eager run changed. A first value is worth another try, though."""
        if not self._before:
            return
        for (number, key), old, _ in self._changes():
            if old is not None and old is not ABSENT:
                self._ignored[number].add(key)
        items = [self._guarded(n, before) for n, before in enumerate(self._before)]
        self._sight, self._before = self._sight._replace(items=items), []

    def _guarded(self, number: int, items: dict[Any, Any]) -> dict[Any, Any]:
        if number in self._resized:
            return {}
        ignored = self._ignored.get(number)
        return {key: x for key, x in items.items() if key not in ignored} if ignored else items

    # Later calls

    def hold(self) -> bool:
        """Whether the trace is still right. If so, `tensors` is up to date."""
        sight, self.broken_by = self._sight, ""
        now = list(chain.from_iterable(sight.views))
        return (len(now) == len(sight.seen) and all(map(is_, now, sight.seen))) or self._follow()

    def _follow(self) -> bool:
        """Compare variable by variable, taking up new tensors and containers on the way."""
        sight, items = self._sight, []
        holders, owners, tensors = [*sight.holders], [*sight.owners], [*sight.tensors]
        for number, before in enumerate(sight.items):
            items.append(now := self._guarded(number, holders[number].items()))
            if len(now) != len(before) or not all(map(_alike, now, before)):
                self.broken_by = f"the contents of a {type(owners[number]).__name__}"
                return False
            for (key, new), old in zip(now.items(), before.values(), strict=True):
                if new is old:
                    continue
                if (number, key) in self._positions and _has_values(new):
                    tensors[self._positions[number, key]] = new
                elif not _alike(new, old):
                    span, found = self._replaceable.get((number, key)), []
                    if span and type(new) is type(old):
                        found = list(self.walk.holders_of(new))
                    if not span or len(found) != span.stop - span.start:
                        named = isinstance(key, str)
                        self.broken_by = f"`{key}`" if named else "an item of a container"
                        return False
                    holders[span], owners[span] = found, [new] * len(found)
        if len(set(map(id, owners))) != len(set(map(id, sight.owners))):
            self.broken_by = "which containers are shared"
            return False
        self._look(holders, owners, items, tensors)
        return True


def _alike(new: Any, old: Any) -> bool:
    return new is old or bool(key_of(new) == key_of(old))


def _is_tensor(value: Any) -> bool:
    return isinstance(value, Tensor)


def _has_values(value: Any) -> bool:
    return isinstance(value, Tensor) and value._buffer.holds_values
