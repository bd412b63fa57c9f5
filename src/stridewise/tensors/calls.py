"""`Call`: a primitive worked out for one set of input forms, so that repeating it is cheap."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from stridewise.backends.buffer import Buffer
from stridewise.backends.choices import all_choices
from stridewise.core.casting import silence
from stridewise.core.errors import DeviceError, Error
from stridewise.core.strides import dense_strides
from stridewise.tensors import making
from stridewise.tensors.devices import device_runner
from stridewise.tensors.form import Form
from stridewise.tensors.making import allocate
from stridewise.tensors.primitive import Computation, Primitive, View

if TYPE_CHECKING:
    from stridewise.tensors.tensor import Tensor

Runner: TypeAlias = Callable[["Tensor", Sequence["Tensor"]], None]

_array_of = attrgetter("_array")
_new_object = object.__new__
_SMALL_RESULT = 1024  # elements
_CALLS_KEPT = 2048
_kernel_work: float = 1 << 14  # less than this is done by NumPy, and nothing is compiled for it


class Call:
    """The result's form, and how to fill it."""

    def __init__(self, primitive: Primitive, inputs: Sequence[Form]) -> None:
        self.primitive, self.inputs = primitive, inputs
        try:
            self.result = primitive.result(*_on_one_device(inputs))
        except Error as error:
            error.add_context(primitive.name, _list_operands(primitive, inputs))
            raise
        # A view's distance in bytes from its input; None for any other result.
        self.shift: int | None = None
        if isinstance(primitive, View):
            moves = self.result.size > 0
            self.shift = primitive.shift(*inputs) * self.result.dtype.itemsize if moves else 0
        self.gradient_rules: Any = None  # the tape works these out on first use
        self._runners: dict[Form, Runner] = {}
        self.execute: Callable[..., Tensor] = self._execute_first

    def _execute_first(self, *inputs: Tensor) -> Tensor:
        """Return the result in new memory. Nothing is planned until a result is wanted."""
        form, primitive = self.result, self.primitive
        assert isinstance(primitive, Computation)
        small = 0 < form.size < _SMALL_RESULT and form.strides == dense_strides(form.shape)
        run = self.runner(form)

        def execute(*inputs: Tensor) -> Tensor:
            result = allocate(form)
            run(result, inputs)
            return result

        self.execute = execute
        on_host = not any(x.device.is_gpu for x in (form, *self.inputs))
        if small and on_host and not _uses_kernels(primitive, form, self.inputs):
            self.execute = _small_executor(
                primitive.numpy_function(form, *self.inputs), form, execute
            )
        return self.execute(*inputs)

    def runner(self, out: Form) -> Runner:
        """Return what fills a tensor of the result's shape and dtype, with any strides."""
        runner = self._runners.get(out)
        if runner is None:
            assert isinstance(self.primitive, Computation)
            if len(self._runners) > 16:
                self._runners = {}
            runner = self._runners[out] = _make_runner(self.primitive, out, self.inputs)
        return runner


def _on_one_device(inputs: Sequence[Form]) -> Sequence[Form]:
    """Refuse mixed devices. A single number on the CPU goes wherever it is needed."""
    found = {x.device: None for x in inputs if x.ndim or x.device.is_gpu}
    if len(found) > 1:
        raise DeviceError(
            f"the operands are on {' and '.join(map(str, found))}.\nMove them with x.to(device)."
        )
    return [x.on(*found) for x in inputs] if any(device.is_gpu for device in found) else inputs


def _uses_kernels(primitive: Computation, out: Form, inputs: Sequence[Form]) -> bool:
    return (
        all(x.size for x in inputs)
        and primitive.work(out, *inputs) >= _kernel_work
        and primitive.has_kernel(out, *inputs)
    )


def _small_executor(
    function: Callable[..., Any], form: Form, in_general: Callable[..., Tensor]
) -> Callable[..., Tensor]:
    """Return `allocate` and a NumPy runner written as one: here a call costs as much as an add."""
    shape, dtype = form.shape, form.dtype
    empty, quiet, tensor_type = np.empty, silence.copy, making.Tensor

    def execute(*inputs: Tensor) -> Tensor:
        if all_choices:
            return in_general(*inputs)
        array = empty(shape, dtype)
        if len(inputs) == 2:
            quiet().run(function, inputs[0]._array, inputs[1]._array, out=array)
        elif len(inputs) == 1:
            quiet().run(function, inputs[0]._array, out=array)
        else:
            quiet().run(function, *map(_array_of, inputs), out=array)
        result = _new_object(tensor_type)
        result._form = form
        result._buffer = buffer = _new_object(Buffer)
        buffer.memory = array
        result._offset = 0
        result._array = array
        return result

    return execute


def _make_runner(primitive: Computation, out: Form, inputs: Sequence[Form]) -> Runner:
    if out.size == 0:
        return lambda out, inputs: None
    if any(x.device.is_gpu for x in (out, *inputs)):
        return device_runner(primitive, out, inputs)
    if _uses_kernels(primitive, out, inputs):
        program = primitive.load(out, inputs)

        def run_kernels(out: Tensor, inputs: Sequence[Tensor]) -> None:
            tensors = (out, *inputs)
            program.run([x._buffer for x in tensors], [x._offset for x in tensors])

        return run_kernels

    function = primitive.numpy_function(out, *inputs)

    def run_numpy(out: Tensor, inputs: Sequence[Tensor]) -> None:
        silence.copy().run(function, *map(_array_of, inputs), out=out._array)

    return run_numpy


def _list_operands(primitive: Primitive, inputs: Sequence[Form]) -> str:
    names = list(primitive.input_names()[: len(inputs)])
    names += [f"x{number}" for number in range(len(names) + 1, len(inputs) + 1)]
    width = max(map(len, names), default=0)
    return "\n".join(f"  {name:{width}}  {form}" for name, form in zip(names, inputs, strict=True))


# Two generations bound the cache at no cost to a hit: a call still in use is carried over.
recent: dict[tuple[Any, ...], Call] = {}
_older: dict[tuple[Any, ...], Call] = {}


def find_call(key: tuple[Any, ...]) -> Call:
    """Return the call for `(primitive, *input forms)`. Look in `recent` first."""
    global _older
    call = _older.get(key) or Call(key[0], key[1:])
    if len(recent) >= _CALLS_KEPT:
        _older = recent.copy()
        recent.clear()
    recent[key] = call
    return call


def remember(arguments: tuple[Any, ...], primitive: Primitive, form: Form) -> Call:
    """Return a call, and keep it in `recent` under the arguments from which it was worked out.

    Checking axes and indices takes longer than a small operation, so a repeat can skip that. The
    arguments must be of exact types, since 1, 1.0 and True are one key.
    """
    call = recent[arguments] = find_call((primitive, form))
    return call


@contextmanager
def kernels_from(work: float) -> Iterator[None]:
    """Move the line between NumPy and generated kernels, so that tests reach either at any size."""
    global _kernel_work
    before, _kernel_work = _kernel_work, work
    try:
        forget_calls()
        yield
    finally:
        _kernel_work = before
        forget_calls()


def forget_calls() -> None:
    """Make every operation be planned afresh."""
    recent.clear()
    _older.clear()
