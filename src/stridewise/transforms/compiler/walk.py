"""Finding the variables that a function can see: its own, and those of what they refer to."""

from __future__ import annotations

import argparse
import dis
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache, partial
from types import (
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

from stridewise.tensors.tensor import Tensor
from stridewise.transforms.compiler.holders import (
    Holder,
    attributes,
    closure,
    constants,
    entries,
    members,
)

_LONGEST_CONTAINER = 4096  # a longer one is data, and is known only by identity
_OUR_STATEFUL = (
    "stridewise.nn",
    "stridewise.optim",
    "stridewise.random",
    "stridewise.sparse.SparseTensor",
)
_ON_GLOBALS = ("LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME")


class Walk:
    """Says what each kind of object holds. Other libraries' state is left alone."""

    def __init__(self, function: Any) -> None:
        while isinstance(function, partial):
            function = function.func
        # The function's own package is the user's, even where it is installed like a library.
        package = _package_of(getattr(function, "__module__", None))
        self._home = None if package in ("stridewise", "builtins") else package

    def reach(self, roots: Iterable[Any]) -> Iterator[tuple[Any, list[Holder]]]:
        """Yield each object that the roots lead to, with its holders, after one that holds it."""
        pending, seen = list(roots), {}
        while pending:
            value = pending.pop()
            if id(value) not in seen:
                seen[id(value)] = value
                if holders := list(self.holders_of(value)):
                    yield value, holders
                    pending += [held for holder in holders for held in holder.values]

    def tensors_in(self, roots: Iterable[Any]) -> list[Tensor]:
        """Return the tensors that some objects lead to."""
        holders = (holder for _, found in self.reach(roots) for holder in found)
        return [x for holder in holders for x in holder.values if isinstance(x, Tensor)]

    def holders_of(self, value: Any) -> Iterator[Holder]:
        """Yield the variables of one object."""
        if isinstance(value, (list, tuple, dict, deque, set)):
            if len(value) <= _LONGEST_CONTAINER:
                yield entries(value) if isinstance(value, dict) else members(value)
            yield from self._of_instance(value)
        elif isinstance(value, FunctionType):
            yield from self._of_function(value)
        elif isinstance(value, MethodType):
            yield constants(value.__self__, value.__func__)
        elif isinstance(value, partial):
            yield constants(value.func, value.args, value.keywords)
        elif isinstance(value, (staticmethod, classmethod, property)):
            yield constants(value.fget if isinstance(value, property) else value.__func__)
        elif isinstance(value, type):
            if self._is_users(value.__module__):
                yield attributes(value, [name for name in vars(value) if _may_matter(value, name)])
                yield constants(*value.__bases__)
        elif type(value).__module__.startswith("stridewise.transforms"):
            yield constants(getattr(value, "__wrapped__", None))
        elif not isinstance(value, (ModuleType, Tensor)):
            yield from self._of_instance(value)

    def _of_function(self, function: FunctionType) -> Iterator[Holder]:
        yield (cells := closure(function))  # a library's decorator holds the user's function
        if not self._is_users(function.__globals__.get("__name__")):
            return
        global_names, names = _names_in(function.__code__)
        yield (variables := entries(function.__globals__, global_names))
        yield entries(vars(function))
        yield constants(function.__defaults__, function.__kwdefaults__)
        # Of a module, only what the function names is watched; it may also import one itself.
        pending, seen = [*cells.values, *variables.values, *map(sys.modules.get, names)], set()
        while pending:
            module = pending.pop()
            if not isinstance(module, ModuleType) or module in seen:
                continue
            if self._is_users(module.__name__):
                seen.add(module)
                holder = entries(vars(module), [name for name in names if name in vars(module)])
                yield holder
                pending += holder.values

    def _of_instance(self, value: Any) -> Iterator[Holder]:
        kind = type(value)
        ours = any(
            f"{base.__module__}.{base.__name__}".startswith(_OUR_STATEFUL) for base in kind.__mro__
        )
        if not (
            ours or kind in (SimpleNamespace, argparse.Namespace) or self._is_users(kind.__module__)
        ):
            return
        if hasattr(value, "__dict__"):
            yield entries(vars(value))
        slots = [
            name
            for base in kind.__mro__
            for name, member in vars(base).items()
            if isinstance(member, MemberDescriptorType) and name != "__dict__"
        ]
        if slots:
            yield attributes(value, slots)
        yield constants(kind)

    def _is_users(self, module: str | None) -> bool:
        package = _package_of(module)
        return package == self._home or not _is_library(package)


def _may_matter(kind: type, name: str) -> bool:
    """Whether a class's attribute is more than Python's bookkeeping or the making of instances."""
    if name.startswith("__") and name.endswith("__"):
        return isinstance(vars(kind)[name], FunctionType) and name not in ("__init__", "__repr__")
    return not name.startswith("_abc")


def _package_of(module: str | None) -> str:
    return (module or "").partition(".")[0]


@cache
def _is_library(package: str) -> bool:
    if package == "stridewise" or package in sys.stdlib_module_names - {"__main__"}:
        return True
    path = getattr(sys.modules.get(package), "__file__", None) or ""
    return "site-packages" in path or "dist-packages" in path


@lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> tuple[list[str], list[str]]:
    """Return the globals that code uses, and then all its names, attributes included.

    They are kept apart so that `optimizer.step()` does not depend on a script's counter `step`.
    """
    global_names = [x.argval for x in dis.get_instructions(code) if x.opname in _ON_GLOBALS]
    names = list(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            inner_globals, inner_names = _names_in(constant)
            global_names += inner_globals
            names += inner_names
    return list(dict.fromkeys(global_names)), list(dict.fromkeys(names))
