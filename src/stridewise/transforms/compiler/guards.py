"""Guards on what a function sees besides its arguments.

A variable that holds a tensor is an input, read afresh at each call. Any other must still hold what
it did at tracing. One that the function itself rebinds to a tensor is an output as well; one that
it changes in another way is a side effect, which happens only at tracing and is not guarded.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from operator import is_
from types import MethodType
from typing import Any, NamedTuple

import numpy as np

from stridewise.core.layout import Layout
from stridewise.tensors.tensor import Tensor
from stridewise.transforms import trees
from stridewise.transforms.compiler.holders import ABSENT, Holder, Live, find_holders

_PLAIN = (int, str, bytes, type(None), range, np.dtype, frozenset)


class ByIdentity:
    """A key for an object that is not compared by value. It keeps the object alive."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ByIdentity) and other.value is self.value


def key_of(value: Any) -> Any:
    """Return what two values share only if a trace made with one is right for the other."""
    if isinstance(value, (float, complex)):  # 0.0 equals -0.0, and NaN not even itself
        return type(value), struct.pack("dd", value.real, value.imag)
    if isinstance(value, _PLAIN):
        return type(value), value
    if isinstance(value, np.generic):
        return type(value), value.tobytes()
    if isinstance(value, slice):
        return slice, key_of((value.start, value.stop, value.step))
    if type(value) is tuple:
        return tuple(map(key_of, value))
    if isinstance(value, Layout):
        return Layout, str(value)
    if isinstance(value, MethodType):  # made anew at each lookup
        return ByIdentity(value.__self__), value.__func__
    return ByIdentity(value)


class Rebinding(NamedTuple):
    """A variable that the function assigns, and what it was given."""

    assign: Callable[[Any, Any], None]
    key: Any
    value: Any


class Guards:
    """The variables that one trace depends on. `tensors` are those that they hold now."""

    def __init__(self, function: Any, others: Sequence[Any]) -> None:
        self._holders = find_holders(function, others)
        self._before = [holder.items() for holder in self._holders]
        self._seen = [value for items in self._before for value in items.values()]
        self.tensors = [value for value in self._seen if isinstance(value, Tensor)]
        self.arrays = [value for value in self._seen if isinstance(value, np.ndarray)]
        self._views = [holder.values for holder in self._holders]
        self._unguarded: set[int] = set()

    def settle(self) -> tuple[list[Rebinding], list[Tensor]]:
        """After tracing, undo and return the rebindings; also return tensors stored otherwise."""
        rebindings, strays, position = [], [], 0
        for number, (holder, before) in enumerate(zip(self._holders, self._before, strict=True)):
            after = holder.items()
            positions = {key: i for i, key in enumerate(before, position)}
            position += len(before)
            resized_list = holder.keys is None and len(after) != len(before)
            for key in {**before, **after}:
                old, new = before.get(key, ABSENT), after.get(key, ABSENT)
                if new is old:
                    continue
                if holder.assign and not resized_list and (_tensors_in(old) or _tensors_in(new)):
                    rebindings.append(Rebinding(holder.assign, key, new))
                    holder.assign(key, old)
                    continue
                strays += _tensors_in(new)
                if key in positions:
                    self._unguarded.add(positions[key])
            if list(holder.items()) != list(before):
                self._views[number] = self._known_variables(holder, before)
        self._before = []
        return rebindings, strays

    @staticmethod
    def _known_variables(holder: Holder, before: dict[Any, Any]) -> Iterable[Any]:
        """Return what to watch of a holder that the function added to or took from."""
        if holder.is_container:
            return list(before.values())
        return Live(lambda key: holder.items().get(key, ABSENT), list(before))

    def hold(self) -> bool:
        """Whether the trace is still right. If so, `tensors` is up to date."""
        now = list(chain.from_iterable(self._views))
        if len(now) != len(self._seen):
            return False
        if all(map(is_, now, self._seen)):
            return True
        for position, (new, old) in enumerate(zip(now, self._seen, strict=True)):
            if new is old or (isinstance(new, Tensor) and isinstance(old, Tensor)):
                continue
            if position in self._unguarded:
                now[position] = old if isinstance(new, Tensor) or isinstance(old, Tensor) else new
            elif key_of(new) != key_of(old):
                return False
        self._seen, self.tensors = now, [value for value in now if isinstance(value, Tensor)]
        return True


def _tensors_in(value: Any) -> list[Tensor]:
    return [leaf for leaf in trees.flatten(value)[0] if isinstance(leaf, Tensor)]
