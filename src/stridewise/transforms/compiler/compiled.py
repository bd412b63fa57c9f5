"""`sw.compile` and its cache of traces."""

from __future__ import annotations

import sys
import threading
import warnings
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from functools import update_wrapper
from operator import attrgetter
from types import MethodType
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

from stridewise.core.errors import DTypeError
from stridewise.tensors.coercion import as_tensor
from stridewise.tensors.modes import modes, settings
from stridewise.tensors.tensor import Tensor
from stridewise.transforms import trees
from stridewise.transforms.compiler.explanation import explain
from stridewise.transforms.compiler.keys import key_of
from stridewise.transforms.compiler.trace import Trace

_TRACES_KEPT = 32
_TRACES_BEFORE_WARNING = 10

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
    values, and its Python side effects happen only when it is traced.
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
        self._traces: list[tuple[Hashable, Trace]] = []  # the most recently used first
        self._times_traced = 0
        self._obstacles: set[str] = set()  # that the user has been told of

    def __call__(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        """Replay the trace that fits, making it if there is none."""
        # Inside another trace, or under `detect_nan`, every operation must be seen.
        if not _switch.compiling or modes.interceptor is not None:
            return self._call_eagerly(args, kwargs)
        trace, inputs = self._find(args, kwargs)
        if trace.obstacle is None and inputs is not None and not trace.overlaps_unseen(inputs):
            result: Result = trace.replay(inputs)
        else:
            result = self._call_eagerly(args, kwargs)
            trace.note_eager_call()
        return result

    def _call_eagerly(self, args: Any, kwargs: Any) -> Result:
        # Containers are passed as they are, since the function may change them.
        function: Callable[..., Result] = self._function
        return function(*map(_imported, args), **{key: _imported(x) for key, x in kwargs.items()})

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
        trace, _ = self._find(args, kwargs)
        print(f"runs eagerly: {trace.obstacle}" if trace.obstacle else explain(trace.schedule))

    def _find(self, args: Any, kwargs: Any) -> tuple[Trace, list[Tensor] | None]:
        leaves, structure = trees.flatten((args, kwargs))
        leaves = list(map(_imported, leaves))
        given = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        described = [leaf._form if isinstance(leaf, Tensor) else key_of(leaf) for leaf in leaves]
        key, traces = (modes.recording, settings.winograd, structure, *described), self._traces
        for entry in traces:
            if entry[0] == key and (inputs := entry[1].inputs_for(given)) is not None:
                if entry is not traces[0]:
                    self._traces = [entry, *(other for other in traces if other is not entry)]
                return entry[1], inputs

        trace = Trace(self._function, leaves, structure)
        self._traces = [(key, trace), *self._traces[: _TRACES_KEPT - 1]]
        self._times_traced += 1
        if trace.obstacle and trace.obstacle not in self._obstacles:
            self._obstacles.add(trace.obstacle)
            _warn(f"{self._name} runs eagerly, because {trace.obstacle}.")
        if self._times_traced == _TRACES_BEFORE_WARNING:
            self._warn_of_retracing(next((old for same, old in traces if same == key), None))
        return trace, trace.inputs_for(given)

    def _warn_of_retracing(self, nearest: Trace | None) -> None:
        if nearest is None:
            cause = "its arguments had new shapes, dtypes, layouts or Python values"
        elif nearest.broken_by:
            cause = f"{nearest.broken_by} had changed"
        else:
            cause = "captured tensors had new shapes, or others aliased or required gradients"
        _warn(
            f"{self._name} has been traced {self._times_traced} times, the last because {cause}. "
            "Pass numbers that vary as tensors, and keep to a few shapes."
        )


def _imported(value: Any) -> Any:
    return as_tensor(value) if isinstance(value, np.ndarray) else value


def _warn(message: str) -> None:
    """Warn at the user's line, however many methods and Modules of ours lie between."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("stridewise."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


class _Bound:
    """A compiled method of one object."""

    def __init__(self, compiled: Compiled[..., Any], instance: Any) -> None:
        self.__wrapped__ = MethodType(compiled, instance)
        self.explain = MethodType(compiled.explain, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.__wrapped__(*args, **kwargs)
