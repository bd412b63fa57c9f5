"""Running a primitive where a GPU is involved. Nothing falls back to the CPU unasked."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from stridewise.backends.buffer import Buffer
from stridewise.backends.choices import DEFAULT_POOLS, choosing
from stridewise.backends.cpu.device import CPU
from stridewise.backends.device import Device
from stridewise.core import dtypes
from stridewise.core.casting import silence
from stridewise.core.errors import DeviceError
from stridewise.tensors.form import Form
from stridewise.tensors.making import values_of
from stridewise.tensors.primitive import Computation
from stridewise.tensors.primitives.copies import Transfer

if TYPE_CHECKING:
    import stridewise as sw


class NoKernelError(DeviceError):
    """The device works, but only the CPU has this operation."""


def no_kernel(primitive: Computation, forms: Sequence[Form]) -> DeviceError:
    """Return the error for an operation that a GPU cannot do."""
    return NoKernelError(
        f"{primitive.name} has no GPU kernel for {', '.join(map(str, forms))}.\n"
        'Move its operands with x.to("cpu").'
    )


def widest_float(device: Device) -> dtypes.DType:
    """Return float64, or float32 for a GPU that lacks it."""
    return dtypes.float32 if device.is_gpu and not device.target.has_float64 else dtypes.float64


def copy_on(device: Device, buffer: Buffer, start: int, nbytes: int) -> Buffer:
    """Return some of the host's bytes on a GPU, from the last upload if they have not changed."""
    key, contents = (device, start, nbytes), [buffer.contents()]
    copy = buffer.find_derived(key, contents)
    if copy is None:
        with choosing(DEFAULT_POOLS):
            copy = device.allocate(nbytes)
        if nbytes:
            device.upload(copy, 0, CPU.download(buffer, start, nbytes))
        buffer.keep_derived(key, contents, copy)
    return copy


def device_runner(
    primitive: Computation, out: Form, inputs: Sequence[Form]
) -> Callable[[sw.Tensor, Sequence[sw.Tensor]], None]:
    """Return what fills a tensor of form `out`."""
    if isinstance(primitive, Transfer):
        return _transfer
    for x in inputs:
        if x.device is not out.device and (x.ndim or x.device.is_gpu):
            raise DeviceError(
                f"{primitive.name}: {x} cannot be read on {out.device}. Use x.to(device)."
            )
    if not primitive.takes_sizes(*inputs):
        return lambda out, inputs: _from_empty_inputs(primitive, out, inputs)
    if not primitive.has_kernel(out, *inputs):
        raise no_kernel(primitive, inputs)
    program, device = primitive.load(out, inputs), out.device

    def run(out: sw.Tensor, inputs: Sequence[sw.Tensor]) -> None:
        places = [
            (copy_on(device, x._buffer, x._offset, x.itemsize), 0)
            if x._buffer.on_host
            else (x._buffer, x._offset)
            for x in (out, *inputs)
        ]
        program.run([buffer for buffer, _ in places], [offset for _, offset in places])

    return run


def _transfer(out: sw.Tensor, inputs: Sequence[sw.Tensor]) -> None:
    (source,) = inputs
    if source.is_dense:
        memory = source.device.download(source._buffer, source._offset, source.nbytes)
    else:  # elements too wide for a kernel to move
        memory = values_of(source).transpose(source.layout.order).flatten().view(np.uint8)
    out.device.upload(out._buffer, out._offset, memory)


def _from_empty_inputs(primitive: Computation, out: sw.Tensor, inputs: Sequence[sw.Tensor]) -> None:
    """Kernels take no empty operand, so NumPy finds such results, as the zeros of an empty sum."""
    form = out._form
    memory = np.empty(form.span.nbytes, np.uint8)
    if form.span.size > form.size:  # the gaps must come back as they were
        memory[...] = form.device.download(
            out._buffer, out._offset + form.span.low_byte, memory.size
        )
    result = np.ndarray(form.shape, form.dtype, memory, -form.span.low_byte, form.byte_strides)
    function = primitive.numpy_function(form, *(x._form for x in inputs))
    silence.copy().run(function, *map(values_of, inputs), out=result)
    form.device.upload(out._buffer, out._offset + form.span.low_byte, memory)
