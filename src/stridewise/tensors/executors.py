"""Making a call's result in new memory on the CPU, where each line costs as much as a small sum."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from stridewise.backends.buffer import Buffer
from stridewise.backends.choices import all_choices
from stridewise.backends.cpu.device import CPU, POOLED_BYTES
from stridewise.backends.cpu.program import CpuProgram
from stridewise.backends.cpu.threads import caller
from stridewise.backends.device import Program
from stridewise.core.casting import silence
from stridewise.tensors import making
from stridewise.tensors.form import Form
from stridewise.tensors.modes import interceptors

if TYPE_CHECKING:
    from stridewise.tensors.tensor import Tensor

Executor: TypeAlias = Callable[..., "Tensor"]
Runner: TypeAlias = Callable[["Tensor", Sequence["Tensor"]], None]

_array_of, _buffer_of = attrgetter("_array"), attrgetter("_buffer")
_offset_of, _memory_of = attrgetter("_offset"), attrgetter("memory")
_new_object, _empty, _view, _quiet = object.__new__, np.empty, np.ndarray, silence.copy


def _maker(form: Form) -> Callable[[], Tensor]:
    """Return what does `making.allocate(form)`, and sets the result's `_array` too."""
    shape, dtype, strides, nbytes = form.shape, form.dtype, form.byte_strides, form.span.high_byte
    is_plain = nbytes < POOLED_BYTES and form.layout.order == tuple(range(form.ndim))
    tensor_type, by_default = making.Tensor, CPU._allocate_by_default

    def make() -> Tensor:
        if interceptors:
            return making.allocate(form)
        result = _new_object(tensor_type)
        result._form = form
        result._offset = 0
        if is_plain and not all_choices:
            result._buffer = buffer = _new_object(Buffer)
            result._array = buffer.memory = _empty(shape, dtype)
        else:
            result._buffer = buffer = (CPU.allocate if all_choices else by_default)(nbytes)
            result._array = _view(shape, dtype, buffer.memory, 0, strides)
        return result

    return make


def by_numpy(function: Callable[..., Any], form: Form, count: int) -> Executor:
    """Return the executor for `function(*arrays, out=array)`, which has `count` inputs."""
    make = _maker(form)

    def of_one(x: Tensor) -> Tensor:
        result = make()
        _quiet().run(function, x._array, out=result._array)
        return result

    def of_two(x: Tensor, y: Tensor) -> Tensor:
        result = make()
        _quiet().run(function, x._array, y._array, out=result._array)
        return result

    def of_any(*inputs: Tensor) -> Tensor:
        result = make()
        _quiet().run(function, *map(_array_of, inputs), out=result._array)
        return result

    return of_one if count == 1 else of_two if count == 2 else of_any


def by_kernels(program: Program, form: Form, count: int) -> Executor:
    """Return the executor for a program that has `count` inputs."""
    make, run, threads = _maker(form), kernel_runner(program), CPU.threads

    def of_any(*inputs: Tensor) -> Tensor:
        result = make()
        run(result, inputs)
        return result

    if not isinstance(program, CpuProgram) or program.needs_memory:
        return of_any

    def of_one(x: Tensor) -> Tensor:
        result = make()
        threads.enter(program.header, caller.memory, result._array, x._array)
        return result

    def of_two(x: Tensor, y: Tensor) -> Tensor:
        result = make()
        threads.enter(program.header, caller.memory, result._array, x._array, y._array)
        return result

    return of_one if count == 1 else of_two if count == 2 else of_any


def numpy_runner(function: Callable[..., Any]) -> Runner:
    """Return what fills a given tensor by `function(*arrays, out=array)`."""

    def run(out: Tensor, inputs: Sequence[Tensor]) -> None:
        _quiet().run(function, *map(_array_of, inputs), out=out._array)

    return run


def kernel_runner(program: Program) -> Runner:
    """Return what fills a given tensor by a program."""

    def run(out: Tensor, inputs: Sequence[Tensor]) -> None:
        tensors = (out, *inputs)
        program.run([*map(_buffer_of, tensors)], [*map(_offset_of, tensors)])

    if not isinstance(program, CpuProgram) or program.header is None:
        return run

    def enter(out: Tensor, inputs: Sequence[Tensor]) -> None:
        if all_choices:  # a user's pool is charged for temporaries too
            return run(out, inputs)
        tensors = (out, *inputs)
        arrays = [*map(_array_of, tensors)]
        if program.derivations:
            buffers, offsets = [*map(_buffer_of, tensors)], [*map(_offset_of, tensors)]
            arrays += map(_memory_of, program.derivations.derive(buffers, offsets))
        return program.enter(*arrays)

    return enter
