"""`replayed`: repeating the calls that a public function made, without the Python around them.

Checking arguments and making views takes tens of microseconds, which is longer than most kernels
run. A replay makes the very same calls, so it gives the same bits.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from stridewise.backends.choices import all_choices
from stridewise.core.errors import Error
from stridewise.tensors import making
from stridewise.tensors.calls import Call, recordings
from stridewise.tensors.form import Form
from stridewise.tensors.making import base_of, wrap
from stridewise.tensors.modes import Event, Interceptor, intercepting, interceptors, modes, settings

if TYPE_CHECKING:
    from stridewise.tensors.tensor import Tensor

Function = TypeVar("Function", bound=Callable[..., Any])

_RECORDINGS_KEPT = 1024
_LONGEST_ARGUMENT = 16  # items of a list or a tuple
_MOST_BYTES = 8 << 20  # of all the results, which a replay holds until it ends
_MOST_CONSTANT_BYTES = 64 << 10  # that a recording may keep alive
_OWN_TOKENS = frozenset(map(type, (0, "", None, ...)))
_SEEN_ONCE, _REFUSED = object(), object()


class _Unusual(Exception):
    """A call cannot be replayed."""


@dataclass(frozen=True, slots=True)
class _Use:
    """One of a replay's tensors, by number; or with a form, a view some bytes into it."""

    number: int
    form: Form | None = None
    shift: int = 0

    def output(self, tensors: Sequence[Tensor]) -> Tensor:
        base = tensors[self.number]
        if self.form is None:
            return base
        view = wrap(self.form, base._buffer, base._offset + self.shift)
        view._base = base
        return view


@dataclass(frozen=True, slots=True)
class _Recording:
    """The tensors are numbered: first the arguments, then the constants, and then the results."""

    constants: list[Tensor]
    steps: list[tuple[Call, list[_Use]]]
    outputs: list[Any]  # uses, or among several, None
    pack: Callable[[Iterable[Any]], Any] | None  # makes the list or tuple, if there are several

    def replay(self, tensors: list[Tensor]) -> Any:
        tensors += self.constants
        for call, uses in self.steps:
            inputs = []
            for use in uses:  # a comprehension would cost a call
                x = tensors[use.number]
                if use.form and (use.shift or not call.reads_only_addresses):
                    x = wrap(use.form, x._buffer, x._offset + use.shift)
                inputs.append(x)
            tensors.append(call.execute(inputs))
        if self.pack is None:
            return self.outputs[0].output(tensors)
        return self.pack(_outputs(self.outputs, tensors))


def _outputs(uses: list[_Use | None], tensors: list[Tensor]) -> list[Tensor | None]:
    return [use.output(tensors) if use else None for use in uses]


class _Recorder(Interceptor):
    """Notes the calls as they run. It passes for a tracer, so checks of values become calls too."""

    def __init__(self) -> None:
        self.steps: list[tuple[Call, Sequence[Tensor], Tensor]] = []
        self.is_usual, self._nbytes = True, 0

    def execute(self, call: Call, inputs: Sequence[Tensor]) -> Tensor:
        result = call.execute(inputs)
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

    def recording(self, arguments: list[Tensor], result: Any) -> _Recording:
        """Return what repeats the calls for other arguments."""
        results = [x for _, _, x in self.steps]
        pack = getattr(result, "_make", type(result)) if isinstance(result, tuple | list) else None
        outputs, new = result if pack else [result], {x._buffer for x in results}
        if not self.is_usual or not all(
            x is None or (isinstance(x, making.Tensor) and x._buffer in new) for x in outputs
        ):
            raise _Unusual
        known = {x._buffer for x in (*arguments, *results)}
        read = [x for _, inputs, _ in self.steps for x in inputs]
        constants = [*{x._buffer: x for x in read if x._buffer not in known}.values()]
        if sum(x._buffer.nbytes for x in constants) > _MOST_CONSTANT_BYTES:
            raise _Unusual
        tensors = [*arguments, *constants, *results]
        numbers = {x._buffer: number for number, x in enumerate(tensors)}

        def use(x: Tensor) -> _Use:
            number = numbers[x._buffer]
            shift = x._offset - tensors[number]._offset
            is_whole = shift == 0 and x._form is tensors[number]._form
            return _Use(number) if is_whole else _Use(number, x._form, shift)

        steps = [(call, [*map(use, inputs)]) for call, inputs, _ in self.steps]
        return _Recording(constants, steps, [None if x is None else use(x) for x in outputs], pack)


def replayed(function: Function) -> Function:
    """Decorate a function whose calls depend only on its tensors' forms and its other arguments.

    It returns a tensor, or a list or tuple of them. It is recorded the second time that it meets
    those arguments. It runs as written if it reads values, writes, or returns an argument's
    memory; under `compile`; and when gradients are recorded.
    """

    @wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        if interceptors:
            return function(*arguments, **options)
        tensors: list[Tensor] = []
        tokens = [function, settings.winograd, len(arguments), *options]
        values = (*arguments, *options.values()) if options else arguments
        if not _describe(values, tokens, tensors):
            return function(*arguments, **options)
        key = tuple(tokens)
        recording = recordings.get(key)
        if type(recording) is _Recording:
            try:
                return recording.replay(tensors)
            except Error:  # which the function will raise again, in its own words
                pass
        elif recording is None:
            if len(recordings) >= _RECORDINGS_KEPT:
                recordings.clear()
            recordings[key] = _SEEN_ONCE
        elif recording is _SEEN_ONCE and _can_record(tensors):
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


def _describe(values: Sequence[Any], tokens: list[Any], tensors: list[Tensor]) -> bool:
    """Append what stands for some arguments, and the tensors among them, or else return False."""
    for value in values:
        if isinstance(value, making.Tensor):
            if value._buffer.tracked and modes.recording and base_of(value)._node:
                return False
            tokens.append(value._form)
            tensors.append(value)
            continue
        kind = type(value)  # since 1, 1.0 and True are one key
        if kind in _OWN_TOKENS:
            tokens.append(value)
        elif kind is float:
            tokens += kind, value or str(value)  # and so are the two zeros
        elif kind is tuple or kind is list:
            tokens += kind, len(value)
            if len(value) > _LONGEST_ARGUMENT or not _describe(value, tokens, tensors):
                return False
        elif kind is bool or isinstance(value, np.dtype):
            tokens += kind, value
        else:
            return False
    return True
