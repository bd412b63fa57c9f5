"""Finding the variables that a function can see: its own, and those of what they refer to."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from types import (
    CellType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NamedTuple

from stridewise.tensors.tensor import Tensor

ABSENT = object()
_LONGEST_CONTAINER = 4096  # a longer one is data, and is known only by identity
_OUR_STATEFUL = ("stridewise.nn", "stridewise.optim", "stridewise.random")


class Holder(NamedTuple):
    """Some variables. `values` is live: each pass over it gives what they hold at that time."""

    keys: Iterable[Any] | None  # None for positions
    values: Iterable[Any]
    assign: Callable[[Any, Any], None] | None = None  # given ABSENT, it deletes
    is_container: bool = False  # a list or dict of the user's, as opposed to a namespace

    def items(self) -> dict[Any, Any]:
        """Return what each variable holds now."""
        return dict(
            enumerate(self.values)
            if self.keys is None
            else zip(self.keys, self.values, strict=True)
        )


class Live:
    """The results of `read` for each key, found anew at each pass."""

    def __init__(self, read: Callable[[Any], Any], keys: Sequence[Any]) -> None:
        self._read, self._keys = read, keys

    def __iter__(self) -> Iterator[Any]:
        return map(self._read, self._keys)


def _assign_item(container: Any, key: Any, value: Any) -> None:
    if value is ABSENT:
        container.pop(key, None)
    else:
        container[key] = value


def _whole(mapping: dict[Any, Any], is_container: bool = False) -> Holder:
    return Holder(mapping.keys(), mapping.values(), partial(_assign_item, mapping), is_container)


def _named(namespace: dict[str, Any], names: Sequence[str]) -> Holder:
    return Holder(
        names,
        Live(lambda name: namespace.get(name, ABSENT), names),
        partial(_assign_item, namespace),
    )


def _cell_contents(cell: CellType) -> Any:
    with suppress(ValueError):
        return cell.cell_contents
    return ABSENT


def _cells(cells: Sequence[CellType]) -> Holder:
    def assign(index: int, value: Any) -> None:
        if value is ABSENT:
            del cells[index].cell_contents
        else:
            cells[index].cell_contents = value

    return Holder(None, Live(_cell_contents, cells), assign)


def find_holders(function: Any, others: Sequence[Any]) -> list[Holder]:
    """Return the variables that `function` and the objects `others` lead to."""
    walk = _Walk(getattr(function, "__module__", None))
    pending = [*others, function]
    seen: dict[int, Any] = {}
    holders = []
    while pending:
        value = pending.pop()
        if id(value) not in seen:
            seen[id(value)] = value
            for holder in walk.holders_of(value):
                holders.append(holder)
                pending += holder.values
    return holders


class _Walk:
    """Says what each kind of object holds. Other libraries' state is left alone."""

    def __init__(self, home: str | None) -> None:
        self._home = None if (home or "").startswith("stridewise.") else home

    def holders_of(self, value: Any) -> Iterator[Holder]:
        if isinstance(value, (list, tuple, dict)):
            if len(value) > _LONGEST_CONTAINER:
                return
            if isinstance(value, dict):
                yield _whole(value, is_container=True)
            else:
                yield Holder(None, value, getattr(value, "__setitem__", None), is_container=True)
        elif isinstance(value, FunctionType):
            yield from self._of_function(value)
        elif isinstance(value, MethodType):
            yield Holder(None, (value.__self__, value.__func__))
        elif isinstance(value, partial):
            yield Holder(None, (value.func, value.args, value.keywords))
        elif isinstance(value, (staticmethod, classmethod, property)):
            yield Holder(None, (value.fget if isinstance(value, property) else value.__func__,))
        elif isinstance(value, type):
            if self._is_users(value.__module__):
                names = [
                    name
                    for name in vars(value)
                    if name == "__call__" or not name.startswith(("__", "_abc"))
                ]
                yield Holder(names, Live(vars(value).get, names))
                yield Holder(None, value.__bases__)
        elif type(value).__module__.startswith("stridewise.transforms"):
            yield Holder(None, (getattr(value, "__wrapped__", None),))
        elif not isinstance(value, ModuleType):
            yield from self._of_instance(value)

    def _of_function(self, function: FunctionType) -> Iterator[Holder]:
        yield _cells(function.__closure__ or ())  # a library's decorator holds the user's function
        if not self._is_users(function.__globals__.get("__name__")):
            return
        names = _names_in(function.__code__)
        yield _named(function.__globals__, names)
        yield Holder(None, (function.__defaults__, function.__kwdefaults__))
        for name in names:
            module = function.__globals__.get(name)
            if isinstance(module, ModuleType) and self._is_users(module.__name__):
                yield _named(vars(module), names)

    def _of_instance(self, value: Any) -> Iterator[Holder]:
        kind = type(value)
        ours = any(base.__module__.startswith(_OUR_STATEFUL) for base in kind.__mro__)
        if isinstance(value, Tensor) or not (
            ours or kind in (SimpleNamespace, argparse.Namespace) or self._is_users(kind.__module__)
        ):
            return
        if hasattr(value, "__dict__"):
            yield _whole(vars(value))
        slots = [
            name
            for base in kind.__mro__
            for name, member in vars(base).items()
            if isinstance(member, MemberDescriptorType)
        ]
        if slots:
            yield Holder(
                slots,
                Live(lambda name: getattr(value, name, ABSENT), slots),
                partial(object.__setattr__, value),
            )
        yield Holder(None, (kind,))

    def _is_users(self, module: str | None) -> bool:
        return module == self._home or not _is_library(module)


@cache
def _is_library(name: str | None) -> bool:
    package = (name or "").partition(".")[0]
    if package == "stridewise" or package in sys.stdlib_module_names - {"__main__"}:
        return True
    path = getattr(sys.modules.get(package), "__file__", None) or ""
    return "site-packages" in path or "dist-packages" in path


def _names_in(code: CodeType) -> list[str]:
    inner = (
        name
        for constant in code.co_consts
        if isinstance(constant, CodeType)
        for name in _names_in(constant)
    )
    return list(dict.fromkeys([*code.co_names, *inner]))
