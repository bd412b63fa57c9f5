"""`sw.compile` and its cache of traces."""

from __future__ import annotations

import sys
import threading
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import update_wrapper
from operator import attrgetter
from types import MethodType
from typing import Any, Generic, ParamSpec, TypeVar

from stridewise.core.errors import DTypeError
from stridewise.tensors.modes import modes
from stridewise.transforms.compiler.arguments import Arguments
from stridewise.transforms.compiler.explanation import explain
from stridewise.transforms.compiler.steady import Steady
from stridewise.transforms.compiler.trace import Match, Refusal, Trace, attempt_call

_ENTRIES_KEPT = 32
# A trace costs about as much as this many calls gain. With too many in debt, there are no more.
_REPLAYS_THAT_PAY = 100
_MOST_UNPAID = 10

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


class _Switch(threading.local):
    compiling = True


_switch = _Switch()


@contextmanager
def no_compile() -> Iterator[None]:
    """Return a context, or a decorator, in which this thread runs compiled functions eagerly."""
    before, _switch.compiling = _switch.compiling, False
    try:
        yield
    finally:
        _switch.compiling = before


def compile(function: Callable[Parameters, Result]) -> Compiled[Parameters, Result]:
    """Return a function or Module that gives the same results, but for rounding, in fused kernels.

    It is traced once for each signature: the forms of its tensors, which of them alias or require
    gradients, its other arguments, and the variables that it reads. It may not branch on a tensor's
    values. A call that cannot be replayed exactly, such as one that reads the clock or appends to a
    list, runs eagerly, with one warning that says why. Only `print` happens at tracing alone.

    Args:
        function: A function, a method or a Module.

    Example:
        >>> @sw.compile
        ... def scaled_relu(x, scale):
        ...     return F.relu(x) * scale
        >>> scaled_relu(sw.asarray([-1.0, 2.0]), 3).tolist()
        [0.0, 6.0]
    """
    if not callable(function):
        raise DTypeError(f"compile needs a function or a Module, not a {type(function).__name__}.")
    return Compiled(function)


class Compiled(Generic[Parameters, Result]):
    """What `compile` returns."""

    def __init__(self, function: Callable[Parameters, Result]) -> None:
        update_wrapper(self, function, updated=())
        self._function = function
        self._name = getattr(function, "__name__", type(function).__name__)
        self._entries: list[tuple[Hashable, Trace | Refusal]] = []  # the most recently used first
        self._unpaid = 0  # attempts that replays have not yet made up for
        self._has_warned = False

    def __call__(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        """Replay the trace that fits, making it if there is none."""
        result: Result = self._call(Arguments(args, kwargs))
        return result

    def _call(self, arguments: Arguments) -> Any:
        # Inside another trace, or under `detect_nan`, every operation must be seen.
        if not _switch.compiling or modes.interceptor is not None:
            return arguments.pass_to(self._function)
        key = arguments.key()
        entry, match = self._find(key, arguments)
        is_retry = isinstance(entry, Refusal) and not entry.is_confirmed
        if is_retry or (entry is None and self._may_attempt(key)):
            self._entries = [x for x in self._entries if x[1] is not entry]
            entry, result = attempt_call(self._function, arguments, dry=False)
            self._keep(key, entry, is_retry)
            if isinstance(entry, Refusal):
                return result
            match = entry.match(arguments)
        if not isinstance(entry, Trace) or not match or entry.overlaps_unseen(match.inputs):
            return arguments.pass_to(self._function)
        if entry.replays == _REPLAYS_THAT_PAY:
            self._unpaid -= 1
        return entry.replay(match)

    def _find(
        self, key: Hashable, arguments: Arguments
    ) -> tuple[Trace | Refusal | None, Match | None]:
        entries = self._entries
        for pair in entries:
            if pair[0] == key:
                entry = pair[1]
                match = entry.match(arguments) if isinstance(entry, Trace) else None
                if match or (isinstance(entry, Refusal) and entry.applies(arguments.tensors)):
                    if pair is not entries[0]:
                        self._entries = [pair, *(other for other in entries if other is not pair)]
                    return entry, match
        return None, None

    def _may_attempt(self, key: Hashable) -> bool:
        """If not, forget the traces that served once and are outdated: checking them takes time."""
        if self._unpaid < _MOST_UNPAID:
            return True
        self._entries = [
            (same, x)
            for same, x in self._entries
            if same != key or isinstance(x, Refusal) or x.replays > 1
        ]
        return False

    def _keep(self, key: Hashable, entry: Trace | Refusal, is_retry: bool) -> None:
        nearest = next((x for same, x in self._entries if same == key), None)
        self._entries = [(key, entry), *self._entries[: _ENTRIES_KEPT - 1]]
        self._unpaid += not is_retry
        if isinstance(entry, Refusal):
            entry.is_confirmed = is_retry
            if is_retry or not entry.may_pass or self._unpaid == _MOST_UNPAID:
                self._warn(f"runs eagerly, because {entry.reason}")
        elif self._unpaid == _MOST_UNPAID:
            self._warn(
                f"has been traced {_MOST_UNPAID} times, the last because {_difference(nearest)}. "
                "Calls that would need another trace now run eagerly. "
                "Pass what varies as tensors, alone or in containers, and keep to a few shapes."
            )

    def _warn(self, message: str) -> None:
        """Warn once, at the user's line, however many methods and Modules of ours lie between."""
        if self._has_warned:
            return
        self._has_warned = True
        frame, level = sys._getframe(), 1
        while frame.f_back and frame.f_globals.get("__name__", "").startswith("stridewise."):
            frame, level = frame.f_back, level + 1
        warnings.warn(f"{self._name} {message}", stacklevel=level)

    def __getattr__(self, name: str) -> Any:
        """Public attributes are the function's, so a compiled Module has `eval`."""
        return getattr(super() if name.startswith("_") else self._function, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_"):
            super().__setattr__(name, value)
        else:
            setattr(self._function, name, value)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        binds = instance is not None and hasattr(type(self._function), "__get__")
        return _Bound(self, instance) if binds else self

    def __reduce__(self) -> str | tuple[Any, ...]:
        # A decorated function has lost its name to this object, and cannot be pickled itself.
        with suppress(AttributeError, KeyError):
            name: str = self._function.__qualname__
            if attrgetter(name)(sys.modules[self.__module__]) is self:
                return name
        return compile, (self._function,)

    def explain(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> None:
        """Print the kernels that such a call would run, and its arena. Nothing is computed."""
        arguments = Arguments(args, kwargs)
        key = arguments.key()
        entry, _ = self._find(key, arguments)
        if not isinstance(entry, Trace):
            entry, _ = attempt_call(self._function, arguments, dry=True)
            if isinstance(entry, Refusal):
                print(f"runs eagerly: {entry.reason}")
                return
            self._entries = [(key, entry), *self._entries[: _ENTRIES_KEPT - 1]]
        print(explain(entry.agenda))


def call_with_steady(
    function: Compiled[..., Result], args: Iterable[Any], steady: Steady
) -> Result:
    """Do `function(*args, *steady.tensors)`, in a time that does not grow with the latter."""
    result: Result = function._call(Arguments((*args,), {}, steady))
    return result


def uncompiled(value: Any) -> Any:
    """Return what a compiled function was made from, and anything else as it is."""
    return uncompiled(value._function) if type(value) is Compiled else value


def _difference(nearest: Trace | Refusal | None) -> str:
    if nearest is None:
        return "its arguments had new shapes, dtypes, layouts, Python values or objects"
    if isinstance(nearest, Trace) and nearest.broken_by:
        return f"`{nearest.broken_by}` had changed"
    return "captured tensors had new shapes, or others aliased or required gradients"


class _Bound:
    """A compiled method of one object."""

    def __init__(self, compiled: Compiled[..., Any], instance: Any) -> None:
        self.__wrapped__ = MethodType(compiled, instance)
        self.explain = MethodType(compiled.explain, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.__wrapped__(*args, **kwargs)
