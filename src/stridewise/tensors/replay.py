"""`replayed`: repeating the calls that a public function made, without the Python around them.

Checking arguments and making views takes tens of microseconds, which is longer than most kernels
run. A replay makes the very same calls, so it gives the same bits.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import wraps
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

import numpy as np

from stridewise.backends.choices import all_choices
from stridewise.core.errors import Error
from stridewise.tensors import making
from stridewise.tensors.autograd.tape import is_recorded
from stridewise.tensors.calls import Call, recordings
from stridewise.tensors.form import Form
from stridewise.tensors.making import wrap
from stridewise.tensors.modes import Event, Interceptor, intercepting, interceptors, settings

if TYPE_CHECKING:
    from stridewise.tensors.tensor import Tensor

Function = TypeVar("Function", bound=Callable[..., "Tensor"])

_RECORDINGS_KEPT = 1024
_LONGEST_ARGUMENT = 16  # items of a list or a tuple
_MOST_BYTES = 8 << 20  # of all the results, which a replay holds until it ends
_MOST_CONSTANT_BYTES = 64 << 10  # that a recording may keep alive
_OWN_TOKENS = frozenset(map(type, (0, "", None, ...)))
_SEEN_ONCE, _REFUSED = object(), object()


class _Unusual(Exception):
    """A call cannot be replayed."""


class _Use(NamedTuple):
    """One of a replay's tensors, by number; or with a form, a view some bytes into it."""

    number: int
    form: Form | None = None
    shift: int = 0

    def view(self, tensors: Sequence[Tensor]) -> Tensor:
        number, form, shift = self
        base = tensors[number]
        return wrap(form or base._form, base._buffer, base._offset + shift)


class _Recording(NamedTuple):
    """The tensors are numbered: first the arguments, then the constants, and then the results."""

    constants: list[Tensor]
    steps: list[tuple[Call, list[_Use]]]
    result: _Use

    def replay(self, tensors: list[Tensor]) -> Tensor:
        constants, steps, result = self
        tensors += constants
        for call, uses in steps:
            inputs = []
            for use in uses:  # a comprehension would cost a call
                inputs.append(use.view(tensors) if use[1] else tensors[use[0]])
            tensors.append(call.execute(*inputs))
        if result[1] is None:
            return tensors[result[0]]
        view = result.view(tensors)
        view._base = tensors[result[0]]
        return view


class _Recorder(Interceptor):
    """Notes the calls as they run. It passes for a tracer, so checks of values become calls too."""

    def __init__(self) -> None:
        self.steps: list[tuple[Call, Sequence[Tensor], Tensor]] = []
        self.is_usual, self._nbytes = True, 0

    def execute(self, call: Call, inputs: Sequence[Tensor]) -> Tensor:
        result = call.execute(*inputs)
        self._nbytes += result.nbytes
        self.is_usual &= self._nbytes <= _MOST_BYTES
        if self.is_usual:
            self.steps.append((call, inputs, result))
        return result

    def write(self, call: Call, inputs: Sequence[Tensor], out: Tensor) -> None:
        self.is_usual = False
        call.runner(out._form)(out, inputs)

    def notice(self, event: Event, subject: Any) -> None:
        self.is_usual &= event in (Event.MADE, Event.FILLED)

    def recording(self, arguments: list[Tensor], result: Tensor) -> _Recording:
        """Return what repeats the calls for other arguments."""
        results = [x for _, _, x in self.steps]
        if not (self.is_usual and any(x._buffer is result._buffer for x in results)):
            raise _Unusual
        known = {x._buffer for x in (*arguments, *results)}
        read = [x for _, inputs, _ in self.steps for x in inputs]
        constants = [*{x._buffer: x for x in read if x._buffer not in known}.values()]
        if sum(x._buffer.nbytes for x in constants) > _MOST_CONSTANT_BYTES:
            raise _Unusual
        tensors = [*arguments, *constants, *results]
        numbers = {x._buffer: number for number, x in enumerate(tensors)}

        def use(x: Tensor, any_form: bool = False) -> _Use:
            number = numbers[x._buffer]
            shift = x._offset - tensors[number]._offset
            is_whole = shift == 0 and (any_form or x._form is tensors[number]._form)
            return _Use(number) if is_whole else _Use(number, x._form, shift)

        steps = [
            (call, [use(x, call.reads_only_addresses) for x in inputs])
            for call, inputs, _ in self.steps
        ]
        return _Recording(constants, steps, use(result))


def replayed(function: Function) -> Function:
    """Decorate a function whose calls depend only on its tensors' forms and its other arguments.

    It is recorded the second time that it meets those. It runs as written if it reads values,
    writes, or returns an argument's memory; under `compile`; and when gradients are recorded.
    """

    @wraps(function)
    def call(*arguments: Any, **options: Any) -> Tensor:
        if interceptors:
            return function(*arguments, **options)
        tensors: list[Tensor] = []
        tokens = [function, settings.winograd, len(arguments), *options]
        try:
            _describe((*arguments, *options.values()) if options else arguments, tokens, tensors)
        except _Unusual:
            key = None
        else:
            key = tuple(tokens)
        recording = recordings.get(key) if key else _REFUSED
        if type(recording) is _Recording:
            try:
                return recording.replay(tensors)
            except Error:  # which the function will raise again, in its own words
                pass
        elif recording is None and key:
            if len(recordings) >= _RECORDINGS_KEPT:
                recordings.clear()
            recordings[key] = _SEEN_ONCE
        elif recording is _SEEN_ONCE and key and _can_record(tensors):
            recordings[key], recorder = _REFUSED, _Recorder()
            with intercepting(recorder):
                result = function(*arguments, **options)
            with suppress(_Unusual):
                recordings[key] = recorder.recording(tensors, result)
            return result
        return function(*arguments, **options)

    return cast("Function", call)


def _can_record(tensors: list[Tensor]) -> bool:
    """Tensors are known by their buffers; and constants must not stay in a user's pool."""
    return len({x._buffer for x in tensors}) == len(tensors) and not all_choices


def _describe(values: Sequence[Any], tokens: list[Any], tensors: list[Tensor]) -> None:
    """Append what stands for some arguments, and the tensors among them. 1, 1.0 and True differ."""
    for value in values:
        kind = type(value)
        if kind in _OWN_TOKENS:
            tokens.append(value)
        elif isinstance(value, making.Tensor):
            if value._buffer.tracked and is_recorded(value):
                raise _Unusual
            tokens.append(value._form)
            tensors.append(value)
        elif kind is float:
            tokens += kind, value.hex()
        elif kind is bool or isinstance(value, np.dtype):
            tokens += kind, value
        elif (kind is tuple or kind is list) and len(value) <= _LONGEST_ARGUMENT:
            tokens += kind, len(value)
            _describe(value, tokens, tensors)
        else:
            raise _Unusual
