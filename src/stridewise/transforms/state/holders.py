"""`Holder`: one way to read and assign variables, wherever Python keeps them."""

# ruff: noqa: D102  (`Holder` documents the methods)

from __future__ import annotations

import copy
import gc
import threading
from abc import ABC, abstractmethod
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from types import CellType, FunctionType
from typing import Any, Self, TypeAlias

ABSENT = object()  # what a variable holds while it does not exist
_END = (object(),)  # or an item could move unseen from one list to the next

Variables: TypeAlias = dict[Any, Any]


class Live:
    """An iterable that calls `produce(*arguments)` anew at each pass."""

    def __init__(self, produce: Callable[..., Iterable[Any]], *arguments: Any) -> None:
        self._produce, self._arguments = produce, arguments

    def __iter__(self) -> Iterator[Any]:
        return iter(self._produce(*self._arguments))


class Holder(ABC):
    """The variables of one object. Methods that a subclass of a container overrides are not run."""

    is_ordered = False  # whether a function can tell the order of its variables
    is_assignable = True

    def __init__(self, owner: Any) -> None:
        self.owner = owner

    @abstractmethod
    def read(self) -> Variables:
        """Return what each variable holds now."""

    @abstractmethod
    def assign(self, key: Any, value: Any) -> None:
        """Rebind a variable; given ABSENT, delete it."""

    def views(self) -> list[Iterable[Any]]:
        """Return iterables that yield the very same objects until a variable changes."""
        return [Live(lambda: chain.from_iterable(self.read().items())), _END]

    def restore(self, before: Variables) -> None:
        """Put back what `read` gave earlier."""
        for key, old, _ in differences(before, self.read()):
            self.assign(key, old)

    def on(self, owner: Any) -> Self:
        """Return the same holder for another object of the same type."""
        twin = copy.copy(self)
        twin.owner = owner
        return twin


def differences(before: Variables, now: Variables) -> list[tuple[Any, Any, Any]]:
    """Return the key, the old value and the new of each variable that has changed."""
    both = ((key, before.get(key, ABSENT), now.get(key, ABSENT)) for key in {**before, **now})
    return [(key, old, new) for key, old, new in both if new is not old]


class Entries(Holder):
    """A dict's."""

    is_ordered = True

    def __init__(self, owner: dict[Any, Any]) -> None:
        self.owner = owner
        self._base: Any = OrderedDict if isinstance(owner, OrderedDict) else dict

    def read(self) -> Variables:
        return dict(self._base.items(self.owner))

    def assign(self, key: Any, value: Any) -> None:
        if value is ABSENT:
            self._base.pop(self.owner, key, None)
        else:
            self._base.__setitem__(self.owner, key, value)

    def views(self) -> list[Iterable[Any]]:
        return [self._base.keys(self.owner), self._base.values(self.owner), _END]

    def restore(self, before: Variables) -> None:
        now = self.read()
        if differences(before, now) or [*before] != [*now]:
            self._base.clear(self.owner)
            for key, value in before.items():
                self.assign(key, value)


class Members(Holder):
    """A list's, tuple's, deque's or set's, by position."""

    KINDS = (list, tuple, deque, set, frozenset)

    def __init__(self, owner: Iterable[Any]) -> None:
        self.owner = owner
        self._base: Any = next(kind for kind in self.KINDS if isinstance(owner, kind))
        self.is_assignable = self._base in (list, deque)

    def read(self) -> Variables:
        return dict(enumerate(self._base.__iter__(self.owner)))

    def assign(self, key: Any, value: Any) -> None:
        self._base.__setitem__(self.owner, key, value)

    def views(self) -> list[Iterable[Any]]:
        if self._base in (tuple, frozenset):
            return []
        is_plain = type(self.owner) is self._base
        return [self.owner if is_plain else Live(self._base.__iter__, self.owner), _END]

    def restore(self, before: Variables) -> None:
        if differences(before, self.read()):
            self._base.clear(self.owner)
            (set.update if self._base is set else self._base.extend)(self.owner, before.values())


class Namespace(Entries):
    """Those of a module's variables that are listed in `names`."""

    is_ordered = False

    def __init__(self, owner: dict[str, Any]) -> None:
        super().__init__(owner)
        self.names: list[str] = []

    def read(self) -> Variables:
        return {name: self.owner[name] for name in self.names if name in self.owner}

    def views(self) -> list[Iterable[Any]]:
        return [Live(map, self.owner.get, self.names, [ABSENT] * len(self.names))]

    restore = Holder.restore


class Attributes(Holder):
    """An object's or a class's own `__dict__`."""

    def read(self) -> Variables:
        return dict(vars(self.owner))

    def assign(self, key: Any, value: Any) -> None:
        if not isinstance(self.owner, type):
            Entries(vars(self.owner)).assign(key, value)
        elif value is ABSENT:
            type.__delattr__(self.owner, key)
        else:
            type.__setattr__(self.owner, key, value)

    def views(self) -> list[Iterable[Any]]:
        if isinstance(self.owner, threading.local):  # each thread has another dict
            return super().views()
        return [vars(self.owner).keys(), vars(self.owner).values(), _END]


class Slots(Holder):
    """Attributes that are kept by descriptors."""

    def __init__(self, owner: Any, descriptors: dict[str, Any]) -> None:
        self.owner, self._descriptors = owner, descriptors

    def read(self) -> Variables:
        found = {}
        for name, descriptor in self._descriptors.items():
            with suppress(AttributeError):
                found[name] = descriptor.__get__(self.owner)
        return found

    def assign(self, key: Any, value: Any) -> None:
        if value is ABSENT:
            self._descriptors[key].__delete__(self.owner)
        else:
            self._descriptors[key].__set__(self.owner, value)


class Closure(Holder):
    """The variables that a function shares with those around it."""

    def __init__(self, owner: FunctionType) -> None:
        self.owner = owner
        self._cells = dict(zip(owner.__code__.co_freevars, owner.__closure__ or (), strict=True))

    def read(self) -> Variables:
        contents = ((name, _contents(cell)) for name, cell in self._cells.items())
        return {name: value for name, value in contents if value is not ABSENT}

    def assign(self, key: Any, value: Any) -> None:
        if value is ABSENT:
            del self._cells[key].cell_contents
        else:
            self._cells[key].cell_contents = value

    def views(self) -> list[Iterable[Any]]:
        return [Live(map, _contents, self.owner.__closure__)]


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return ABSENT


class Answers(Holder):
    """What a function tells of an object, such as a context variable's value."""

    is_assignable = False

    def __init__(self, owner: Any, ask: Callable[[Any], Variables]) -> None:
        self.owner, self._ask = owner, ask

    def read(self) -> Variables:
        return self._ask(self.owner)

    def assign(self, key: Any, value: Any) -> None:
        """Nothing can be put back."""


class Cache(Holder):
    """What `functools.lru_cache` keeps, by id. Python shows it only to the garbage collector."""

    is_assignable = False

    def read(self) -> Variables:
        own = vars(self.owner)
        parts = [x for x in gc.get_referents(self.owner) if x is not own]
        # With a size limit, the results are linked before the table, and not in it.
        table = next(x for x in reversed(parts) if type(x) is dict)
        found = [*(x for x in parts if x is not table), *table.values()]
        return {id(x): x for x in sorted(found, key=id) if not _is_bookkeeping(x)}

    def assign(self, key: Any, value: Any) -> None:
        self.owner.cache_clear()


def _is_bookkeeping(part: Any) -> bool:
    return isinstance(part, type) or type(part).__name__ == "_lru_list_elem"
