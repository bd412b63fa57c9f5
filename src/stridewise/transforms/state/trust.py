"""Which code is known to depend only on its arguments, and which objects hide their state.

Python code needs no trust, because it can be watched. Ours, NumPy's and a little of the standard
library get it all the same, since their caches and lookups would look like state. Native code
cannot be watched: whatever is not listed here keeps a function from being replayed.
"""

from __future__ import annotations

import sys
import threading
import weakref
from collections import OrderedDict, defaultdict, deque
from contextvars import ContextVar
from decimal import Decimal
from functools import cache, lru_cache, partial
from types import (
    BuiltinFunctionType,
    ClassMethodDescriptorType,
    CodeType,
    EllipsisType,
    FunctionType,
    GenericAlias,
    GetSetDescriptorType,
    MappingProxyType,
    MemberDescriptorType,
    MethodDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    NoneType,
    NotImplementedType,
    SimpleNamespace,
    UnionType,
    WrapperDescriptorType,
)
from typing import Any

import numpy as np

CachedFunction = type(cache(len))

_TRUSTED = {
    "stridewise", "numpy", "ml_dtypes", "__future__", "abc", "contextlib", "enum", "fractions",
    "numbers", "re", "string", "textwrap", "typing", "warnings",
}  # fmt: skip
_PURE_NATIVE = {
    "builtins", "array", "bisect", "cmath", "collections", "contextvars", "decimal", "functools",
    "heapq", "itertools", "json", "math", "operator", "struct", "types", "weakref",
}  # fmt: skip
# Those of their parts that touch files, the clock, entropy, addresses or the process's settings.
_IMPURE_MODULES = (
    "numpy.random", "stridewise.io", "stridewise.ops.synced", "stridewise.optim.parallel",
    "stridewise.display", "stridewise.comparison", "stridewise.backends.user_pool",
)  # fmt: skip
_IMPURE_NAMES = {
    "builtins": {"__import__", "breakpoint", "eval", "exec", "globals", "id", "input"},
    "contextlib": {"chdir", "redirect_stderr", "redirect_stdout"},
    "decimal": {"getcontext", "setcontext"},
    "numpy": {
        "datetime64", "fromfile", "fromregex", "genfromtxt", "load", "loadtxt", "memmap", "save",
        "savetxt", "savez", "savez_compressed", "set_printoptions", "seterr",
    },
    "stridewise": {"from_pointer", "get_num_threads", "set_num_threads", "set_winograd"},
}  # fmt: skip
IMPURE_METHODS = {"tofile", "cache_clear", "cache_info"}

_NATIVE_METHODS = (MethodDescriptorType, WrapperDescriptorType, ClassMethodDescriptorType)
_VALUES = (
    *(int, float, complex, str, bytes, range, Decimal, np.generic, np.dtype),
    *(NoneType, EllipsisType, NotImplementedType, CodeType, GenericAlias, UnionType),
    *(GetSetDescriptorType, MemberDescriptorType, *_NATIVE_METHODS),
)
_SEEN_INTO = {
    *(object, type, ModuleType, SimpleNamespace, threading.local, ContextVar, weakref.ref),
    *(list, tuple, dict, set, frozenset, deque, OrderedDict, defaultdict, MappingProxyType, slice),
    *(FunctionType, BuiltinFunctionType, MethodType, MethodWrapperType, partial, CachedFunction),
    *(property, staticmethod, classmethod, np.ndarray, np.ufunc, type(np.sum)),
}
_STATELESS = {"_abc_data", "_tuplegetter", "attrgetter", "itemgetter", "Pattern", "Struct"}


def package_of(module: Any) -> str:
    """Return the first part of a module's name. A native `_part` counts as its public twin."""
    package = module.partition(".")[0] if isinstance(module, str) else ""
    return package.removeprefix("_") if package[:2] != "__" and is_standard(package) else package


def is_standard(package: str) -> bool:
    """Whether a package is part of Python."""
    return package in sys.stdlib_module_names and package != "__main__"


def is_trusted(module: Any) -> bool:
    """Whether the code of a module, given by name, goes unwatched."""
    package = package_of(module)
    return package in _TRUSTED or package.startswith("namedtuple_")  # a generated constructor


def module_of(value: Any) -> Any:
    """Return the name of the module that a function's or a class's code came from."""
    if type(value) is FunctionType:  # whose `__module__` may be that of one which it wraps
        return value.__globals__.get("__name__")
    module = getattr(value, "__module__", None)
    if isinstance(value, type) and package_of(module) == "stridewise":  # it may show a public path
        homes = (module_of(x) for x in vars(value).values() if type(x) is FunctionType)
        return next((home for home in homes if package_of(home) == "stridewise"), module)
    return module


def is_value(value: Any) -> bool:
    """Whether an object holds nothing, and can never change."""
    kind: type = type(value)
    return _is_value_type(kind)


def is_opaque(value: Any) -> bool:
    """Whether an object has state, or does things, that Python does not show."""
    kind: Any = type(value)
    if issubclass(kind, type):
        return any(map(_is_impure, _native_bases(value))) or _is_excepted(value)
    if kind is FunctionType or kind is type(np.sum):
        return _is_excepted(value)
    if kind is BuiltinFunctionType:  # a method is judged by the object that it is bound to
        return isinstance(value.__self__, ModuleType | None) and _is_impure(value)
    if issubclass(kind, np.ndarray) and value.dtype.hasobject:
        return True
    is_shown = _is_value_type(kind) or all(map(_is_seen_into, _native_bases(kind)))
    return not is_shown or _is_excepted(kind)


def _is_impure(native: Any) -> bool:
    package = package_of(module_of(native))
    is_local_storage = native is threading.local
    return not (package in _PURE_NATIVE or package in _TRUSTED or is_local_storage) or (
        _is_excepted(native)
    )


def _is_excepted(value: Any) -> bool:
    module = module_of(value)
    return isinstance(module, str) and (
        module.startswith(_IMPURE_MODULES)
        or "importlib" in package_of(module)
        or value.__name__ in _IMPURE_NAMES.get(package_of(module), ())
    )


def _is_seen_into(native: type) -> bool:
    return (
        native in _SEEN_INTO
        or issubclass(native, (tuple, BaseException, *_VALUES))
        or package_of(native.__module__) == "typing"
        or (native.__name__ in _STATELESS and is_standard(native.__module__))
    )


@lru_cache(maxsize=1024)
def _is_value_type(kind: type) -> bool:
    return issubclass(kind, _VALUES) and not kind.__dictoffset__


@lru_cache(maxsize=1024)
def _native_bases(kind: type) -> list[type]:
    return [base for base in kind.__mro__ if _is_native(base)]


def _is_native(kind: type) -> bool:
    """Whether a class itself is written in C, as its own methods or its constructor show."""
    members = vars(kind)
    return getattr(members.get("__new__"), "__self__", None) is kind or any(
        isinstance(member, _NATIVE_METHODS) and member.__objclass__ is kind
        for member in members.values()
    )
