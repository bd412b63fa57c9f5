"""`Guards`: whether the variables that a trace depends on still hold what they did.

A variable that holds a tensor is an input, read afresh at each call. A container that one variable
alone holds may give way to a like one, as in `state = (h, c)`. All else must stay the same.
"""

from __future__ import annotations

import ctypes
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

from stridewise.tensors.tensor import Tensor
from stridewise.transforms import trees
from stridewise.transforms.state.arrays import Exposed
from stridewise.transforms.state.environment import Environment, Held, Variable
from stridewise.transforms.state.holders import Holder, Variables
from stridewise.transforms.state.keys import key_of


class _Seen(NamedTuple):
    """Objects, and their addresses, which no others can have while these live."""

    objects: tuple[Any, ...]
    addresses: bytes

    @classmethod
    def of(cls, parts: Iterable[Iterable[Any]]) -> _Seen:
        objects = tuple(chain.from_iterable(parts))
        return cls(objects, _addresses(objects))


class _Look(NamedTuple):
    """One holder when it was last found right."""

    holder: Holder
    variables: Variables  # those that count
    views: list[Iterable[Any]]
    seen: _Seen  # in the views


class Sight(NamedTuple):
    """All the holders when they were last found right. Threads share it, so it never changes."""

    looks: list[_Look]
    tensors: list[Tensor]
    views: list[Iterable[Any]]
    seen: _Seen

    def assign(self, number: int, key: Any, value: Any) -> None:
        """Rebind a variable of the holder with some number."""
        self.looks[number].holder.assign(key, value)


class Guards:
    """Made while the variables hold what the trace found. `broken_by` is the last that differed.

    `positions` are those among `tensors` of the variables that are inputs. The objects whose ids
    are `pinned` cannot be replaced.
    """

    def __init__(
        self,
        environment: Environment,
        arrays: Sequence[Exposed],
        tensors: Sequence[Tensor] = (),
        positions: Mapping[Variable, int] | None = None,
        pinned: Collection[int] = (),
    ) -> None:
        self.arrays, self.broken_by = arrays, ""
        held, pinned = environment.held, {*pinned, *environment.fixed}
        self._held, self._positions = held, positions or {}
        looks = [_look(x.holder, _counted(x, x.before)) for x in held]
        self._sight = _sight(looks, [*tensors])

        values = {
            (x, k): v for x, look in zip(held, looks, strict=True) for k, v in look[1].items()
        }
        references = Counter(map(id, values.values()))
        numbers: dict[int, list[int]] = {}  # of each owner's holders
        for number, x in enumerate(held):
            numbers.setdefault(id(x.holder.owner), []).append(number)
            x.before = {}  # or tensors that were long since replaced would live on
        self._owners = len(numbers)
        self._replaceable = {
            variable: numbers.get(id(x), [])
            for variable, x in values.items()
            if trees.is_container(x) and references[id(x)] == 1 and id(x) not in pinned
            if id(x) in numbers
        }

    def check(self) -> Sight | None:
        """Return the variables as they are now, if the trace is still right for them."""
        sight, self.broken_by = self._sight, ""
        for exposed in self.arrays:
            if not exposed.is_intact():
                self.broken_by = exposed.label
                return None
        return sight if _shows(sight.views, sight.seen) else self._compare(sight)

    def _compare(self, sight: Sight) -> Sight | None:
        """Go variable by variable where something is new, taking up tensors and containers."""
        looks, tensors = [*sight.looks], [*sight.tensors]
        replaced: dict[int, Holder] = {}
        for number, (held, look) in enumerate(zip(self._held, sight.looks, strict=True)):
            if number not in replaced and _shows(look.views, look.seen):
                continue
            holder = replaced.get(number, look.holder)
            before, now = look.variables, _counted(held, holder.read())
            if not _same_keys(before, now, holder.is_ordered):
                self.broken_by = held.label_of(next(iter(before.keys() ^ now.keys()), None))
                return None
            for key, old in before.items():
                new = now[key]
                if new is old:
                    continue
                fits = type(new) is type(old)
                if fits and (held, key) in self._positions and new._buffer.holds_values:
                    tensors[self._positions[held, key]] = new
                elif fits and (parts := self._replaceable.get((held, key))):
                    replaced.update({part: looks[part].holder.on(new) for part in parts})
                elif not alike(new, old):
                    self.broken_by = held.label_of(key)
                    return None
            looks[number] = _look(holder, now)
        if replaced and len({id(look.holder.owner) for look in looks}) != self._owners:
            return None  # two containers have become one
        self._sight = sight = _sight(looks, tensors)
        return sight


def alike(new: Any, old: Any) -> bool:
    """Whether a trace made with one value is right for the other."""
    return new is old or bool(key_of(new) == key_of(old))


def _counted(held: Held, variables: Variables) -> Variables:
    return {key: value for key, value in variables.items() if held.counts(key, value)}


def _same_keys(before: Variables, now: Variables, in_order: bool) -> bool:
    if in_order:
        return len(before) == len(now) and all(map(alike, before, now))
    return before.keys() == now.keys()


def _look(holder: Holder, variables: Variables) -> _Look:
    views = holder.views()
    return _Look(holder, variables, views, _Seen.of(views))


def _sight(looks: list[_Look], tensors: list[Tensor]) -> Sight:
    views = [*chain.from_iterable(look.views for look in looks)]
    return Sight(looks, tensors, views, _Seen.of(look.seen.objects for look in looks))


def _shows(views: list[Iterable[Any]], seen: _Seen) -> bool:
    return _addresses(tuple(chain.from_iterable(views))) == seen.addresses


def _addresses(objects: tuple[Any, ...]) -> bytes:
    """Return the pointers that follow a tuple's header. `is` on each takes fifty times as long."""
    if not objects:
        return b""
    return ctypes.string_at(id(objects) + tuple.__basicsize__, len(objects) * tuple.__itemsize__)
