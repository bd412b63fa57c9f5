"""`Holder`: one way to read and assign variables, wherever Python keeps them."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from types import CellType, FunctionType
from typing import Any, NamedTuple

ABSENT = object()  # what a variable holds while it does not exist


class Holder(NamedTuple):
    """Some variables. `keys` and `values` are live: each pass gives what is there at that time."""

    keys: Iterable[Any] | None  # None for positions
    values: Iterable[Any]
    assign: Callable[[Any, Any], None] | None = None  # given ABSENT, it deletes

    def items(self) -> dict[Any, Any]:
        """Return what each variable holds now."""
        return dict(
            enumerate(self.values)
            if self.keys is None
            else zip(self.keys, self.values, strict=True)
        )

    def changes_since(self, before: dict[Any, Any]) -> list[tuple[Any, Any, Any]]:
        """Return the key, the old value and the new of each variable that has changed."""
        now = self.items()
        both = ((key, before.get(key, ABSENT), now.get(key, ABSENT)) for key in {**before, **now})
        return [(key, old, new) for key, old, new in both if new is not old]

    def restore(self, before: dict[Any, Any]) -> None:
        """Put back what `items` gave earlier."""
        changes, values = self.changes_since(before), self.values
        if changes and isinstance(values, (list, deque, set)):
            values.clear()
            (values.update if isinstance(values, set) else values.extend)(before.values())
        elif self.assign:
            for key, old, _ in changes:
                self.assign(key, old)


class _Live:
    """The results of `read` for each key, found anew at each pass."""

    def __init__(self, read: Callable[[Any], Any], keys: Sequence[Any]) -> None:
        self._read, self._keys = read, keys

    def __iter__(self) -> Iterator[Any]:
        return map(self._read, self._keys)


def constants(*values: Any) -> Holder:
    """Return a holder of values that cannot be replaced, though what they hold may be."""
    return Holder(None, values)


def members(container: Iterable[Any]) -> Holder:
    """Return the holder of a list, tuple, deque or set."""
    return Holder(None, container, getattr(container, "__setitem__", None))


def entries(mapping: dict[Any, Any], names: Sequence[str] | None = None) -> Holder:
    """Return the holder of a whole dict, or of some names in it."""
    assign = partial(_assign_item, mapping)
    if names is None:
        return Holder(mapping.keys(), mapping.values(), assign)
    return Holder(tuple(names), _Live(lambda name: mapping.get(name, ABSENT), names), assign)


def attributes(owner: Any, names: Sequence[str]) -> Holder:
    """Return the holder of a class's own attributes, or of an object's slots."""
    is_class = isinstance(owner, type)
    plain: Any = type if is_class else object  # whose methods pass by the owner's own

    def read(name: str) -> Any:
        return vars(owner).get(name, ABSENT) if is_class else getattr(owner, name, ABSENT)

    def assign(name: str, value: Any) -> None:
        if value is not ABSENT:
            plain.__setattr__(owner, name, value)
        elif read(name) is not ABSENT:
            plain.__delattr__(owner, name)

    return Holder(tuple(names), _Live(read, names), assign)


def closure(function: FunctionType) -> Holder:
    """Return the holder of the variables that a function shares with those around it."""
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))

    def assign(name: str, value: Any) -> None:
        if value is ABSENT:
            del cells[name].cell_contents
        else:
            cells[name].cell_contents = value

    return Holder(tuple(cells), _Live(_cell_contents, [*cells.values()]), assign)


def _assign_item(mapping: dict[Any, Any], key: Any, value: Any) -> None:
    if value is ABSENT:
        mapping.pop(key, None)
    else:
        mapping[key] = value


def _cell_contents(cell: CellType) -> Any:
    with suppress(ValueError):
        return cell.cell_contents
    return ABSENT
