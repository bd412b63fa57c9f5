"""Making a call's result in new memory on the CPU, where each line costs as much as a small sum."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from stridewise.backends.buffer import Buffer
from stridewise.backends.choices import all_choices
from stridewise.backends.cpu.device import CPU, POOLED_BYTES, RECYCLED_BYTES
from stridewise.backends.cpu.program import CpuProgram
from stridewise.backends.cpu.threads import caller
from stridewise.backends.device import Program
from stridewise.core.casting import silence
from stridewise.tensors import making
from stridewise.tensors.form import Form
from stridewise.tensors.modes import interceptors

if TYPE_CHECKING:
    from stridewise.tensors.tensor import Tensor

Executor: TypeAlias = Callable[[Sequence["Tensor"]], "Tensor"]
Runner: TypeAlias = Callable[["Tensor", Sequence["Tensor"]], None]

_array_of, _buffer_of = attrgetter("_array"), attrgetter("_buffer")
_offset_of, _memory_of = attrgetter("_offset"), attrgetter("memory")
_new_object, _empty, _view, _quiet = object.__new__, np.empty, np.ndarray, silence.copy


def _maker(form: Form) -> Callable[[], Tensor]:
    """Return what does `making.allocate(form)`, in half the time for a small row-major tensor."""
    shape, dtype, strides, nbytes = form.shape, form.dtype, form.byte_strides, form.span.high_byte
    tensor_type = making.Tensor
    is_row_major = form.layout.order == tuple(range(form.ndim))

    def make() -> Tensor:
        if interceptors or all_choices:
            return making.allocate(form)
        result = _new_object(tensor_type)
        result._form = form
        result._buffer = buffer = _new_object(Buffer)
        result._offset = 0
        if nbytes < POOLED_BYTES:
            result._array = buffer.memory = _empty(shape, dtype)
        else:
            buffer.pool = pool = CPU.pool
            result._array = buffer.memory = _view(shape, dtype, pool.spare(nbytes))
        return result

    def make_any() -> Tensor:
        result = making.allocate(form)
        result._array = _view(shape, dtype, result._buffer.memory, 0, strides)
        return result

    return make if is_row_major and nbytes <= RECYCLED_BYTES else make_any


def by_numpy(function: Callable[..., Any], form: Form, count: int) -> Executor:
    """Return the executor for `function(*arrays, out=array)`, which has `count` inputs."""
    make = _maker(form)

    def of_one(inputs: Sequence[Tensor]) -> Tensor:
        result = make()
        _quiet().run(function, inputs[0]._array, out=result._array)
        return result

    def of_two(inputs: Sequence[Tensor]) -> Tensor:
        result = make()
        _quiet().run(function, inputs[0]._array, inputs[1]._array, out=result._array)
        return result

    def of_any(inputs: Sequence[Tensor]) -> Tensor:
        result = make()
        _quiet().run(function, *map(_array_of, inputs), out=result._array)
        return result

    return of_one if count == 1 else of_two if count == 2 else of_any


def by_kernels(program: Program, form: Form, count: int) -> Executor:
    """Return the executor for a program that has `count` inputs."""
    make, run, threads = _maker(form), kernel_runner(program), CPU.threads

    def of_any(inputs: Sequence[Tensor]) -> Tensor:
        result = make()
        run(result, inputs)
        return result

    if not isinstance(program, CpuProgram) or program.header is None or program.needs_memory:
        return of_any

    def of_one(inputs: Sequence[Tensor]) -> Tensor:
        result = make()
        threads.enter(program.header, caller.memory, result._array, inputs[0]._array)
        return result

    def of_two(inputs: Sequence[Tensor]) -> Tensor:
        x, y = inputs
        result = make()
        threads.enter(program.header, caller.memory, result._array, x._array, y._array)
        return result

    def of_three(inputs: Sequence[Tensor]) -> Tensor:
        x, y, z = inputs
        result = make()
        threads.enter(program.header, caller.memory, result._array, x._array, y._array, z._array)
        return result

    return {1: of_one, 2: of_two, 3: of_three}.get(count, of_any)


def numpy_runner(function: Callable[..., Any]) -> Runner:
    """Return what fills a given tensor by `function(*arrays, out=array)`."""

    def run(out: Tensor, inputs: Sequence[Tensor]) -> None:
        if len(inputs) == 1:  # the commonest cases, at two thirds of the cost
            _quiet().run(function, inputs[0]._array, out=out._array)
        elif len(inputs) == 2:
            _quiet().run(function, inputs[0]._array, inputs[1]._array, out=out._array)
        else:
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
            run(out, inputs)
            return
        arrays = [program.header, caller.memory, out._array]
        for slot, x in enumerate(inputs, 1):
            arrays.append(program.header if slot in program.unread else x._array)
        if program.derivations:
            tensors = (out, *inputs)
            buffers, offsets = [*map(_buffer_of, tensors)], [*map(_offset_of, tensors)]
            arrays += map(_memory_of, program.derivations.derive(buffers, offsets))
        if CPU.threads.enter(*arrays):
            program.raise_failure()

    return enter
