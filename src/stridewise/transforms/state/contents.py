"""What each kind of object holds: parts that are fixed, and variables."""

from __future__ import annotations

import dis
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from enum import Enum, auto
from functools import cached_property, lru_cache, partial
from types import (
    BuiltinFunctionType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, TypeAlias

from stridewise.tensors.tensor import Tensor
from stridewise.transforms.state.holders import (
    Answers,
    Attributes,
    Cache,
    Closure,
    Entries,
    Holder,
    Members,
    Slots,
    Variables,
)
from stridewise.transforms.state.trust import (
    CachedFunction,
    is_opaque,
    is_trusted,
    is_value,
    module_of,
)

# Picks the variables that are read by code which is not watched, and so need not be named.
Selection: TypeAlias = Callable[[Any, Any], bool]

_METHODS = (FunctionType, property, staticmethod, classmethod)


class Extent(Enum):
    """How much of a holder counts, where no `Selection` says."""

    NAMED = auto()
    WHOLE = auto()


Part: TypeAlias = tuple[Holder, Extent | Selection]


def is_inert(value: Any) -> bool:
    """Whether an object's class says that it never changes, as those of layouts and devices do."""
    return getattr(type(value), "_never_changes", None) is True


def _wraps_a_function(value: Any) -> bool:
    """Whether an object is a compiled function or a kernel, whose traces are not its state."""
    return str(module_of(type(value))).startswith("stridewise.transforms")


def fixed_parts(value: Any) -> list[Any]:
    """Return the objects that one refers to for life."""
    if isinstance(value, type):
        return [] if is_trusted(module_of(value)) else [*value.__bases__, type(value)]
    if isinstance(value, MethodType):
        return [value.__self__, value.__func__]
    if isinstance(value, (BuiltinFunctionType, MethodWrapperType)):
        return [] if isinstance(value.__self__, ModuleType) else [value.__self__]
    if _wraps_a_function(value):
        return [getattr(value, "__wrapped__", None)]
    parts: list[Any] = []
    if isinstance(value, partial):
        parts = [value.func, value.args, value.keywords]
    elif isinstance(value, property):
        parts = [value.fget, value.fset, value.fdel]
    elif isinstance(value, cached_property):
        return [value.func]  # and not its lock
    elif isinstance(value, (staticmethod, classmethod, CachedFunction)):
        parts = [value.__wrapped__]
    elif isinstance(value, slice):
        parts = [value.start, value.stop, value.step]
    elif isinstance(value, defaultdict):
        parts = [value.default_factory]
    return [*parts, type(value)]


def holders_of(value: Any) -> Iterator[Part]:
    """Yield an object's variables. A function's closure and defaults wait until it runs."""
    kind: Any = type(value)
    if issubclass(kind, type):
        if not is_trusted(module_of(value)) and module_of(value) != "builtins":
            yield Attributes(value), partial(_is_called_unnamed, _names_known_to_bases(value))
        return
    if issubclass(kind, cached_property) or _wraps_a_function(value):
        return
    if issubclass(kind, dict):
        yield Entries(value), Extent.WHOLE
    elif issubclass(kind, Members.KINDS):
        yield Members(value), Extent.WHOLE
    elif kind is CachedFunction:
        cache = Cache(value)
        yield cache, partial(_is_among, set(cache.read()))  # later entries change no result
    elif ask := next((ask for base, ask in _QUESTIONS.items() if issubclass(kind, base)), None):
        yield Answers(value, ask), Extent.WHOLE
    known = _names_known_to_bases(kind)
    extent: Extent | Selection = partial(_is_read_unnamed, known) if known else Extent.NAMED
    if issubclass(kind, SimpleNamespace):  # whose `repr` and `==` are native
        extent = lambda _, x: is_value(x)  # noqa: E731
    if isinstance(getattr(value, "__dict__", None) if _has_dict(kind) else None, dict):
        yield Attributes(value), extent
    if slots := _slots_of(kind):
        yield Slots(value, slots), extent


def holders_when_run(function: FunctionType) -> Iterator[Part]:
    """Yield what only a running function reads."""
    is_watched = not is_trusted(module_of(function))
    if function.__closure__:
        yield Closure(function), Extent.NAMED if is_watched else Extent.WHOLE
    if is_watched:
        yield Answers(function, _definition), Extent.WHOLE


def _definition(function: FunctionType) -> Variables:
    return dict(enumerate((function.__code__, function.__defaults__, function.__kwdefaults__)))


def _context_value(variable: ContextVar[Any]) -> Variables:
    try:
        return {variable.name: variable.get()}
    except LookupError:
        return {}


_QUESTIONS: dict[type, Callable[[Any], Variables]] = {
    ContextVar: _context_value,
    MappingProxyType: dict,
    weakref.ref: lambda reference: {0: reference()},
}


def _has_dict(kind: type) -> bool:
    """Whether asking for `__dict__` would not end in a `__getattr__` of the user's."""
    return any("__slots__" not in vars(base) or base.__dictoffset__ for base in kind.__mro__[:-1])


def _is_among(keys: set[Any], key: Any, value: Any) -> bool:
    return key in keys


def _is_called_unnamed(known: frozenset[str], name: str, value: Any) -> bool:
    """Python calls a class's special methods, and a trusted base those that override its own."""
    if name.startswith("__") and name.endswith("__"):
        return isinstance(value, _METHODS) or (name == "__call__" and callable(value))
    return name in known


def _is_read_unnamed(known: frozenset[str], name: str, value: Any) -> bool:
    """A trusted base reads its own attributes, and a Module also looks through all the others."""
    if name in known:
        return not is_opaque(value)  # its locks and generators are its own affair
    return (
        isinstance(value, Tensor)
        or _wraps_a_function(value)
        or any(base.__module__.startswith("stridewise.nn") for base in type(value).__mro__)
    )


@lru_cache(maxsize=1024)
def _names_known_to_bases(kind: type) -> frozenset[str]:
    """Return the attributes that the trusted classes among a class's bases define or assign."""
    names: set[str] = set()
    for base in kind.__mro__:
        if is_trusted(base.__module__):
            methods = (x for x in vars(base).values() if isinstance(x, FunctionType))
            instructions = (x for method in methods for x in dis.get_instructions(method))
            names.update(x.argval for x in instructions if x.opname == "STORE_ATTR")
            names.update(name for name in vars(base) if not name.startswith("__"))
    return frozenset(names)


@lru_cache(maxsize=1024)
def _slots_of(kind: type) -> dict[str, Any]:
    declared = (vars(base) for base in kind.__mro__ if "__slots__" in vars(base))
    members = (item for namespace in declared for item in namespace.items())
    return {name: x for name, x in members if isinstance(x, MemberDescriptorType)}
