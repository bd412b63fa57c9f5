"""Running a primitive where a GPU is involved. Nothing falls back to the CPU unasked."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from stridewise.backends.derivation import copy_on
from stridewise.backends.device import Device, Program, TargetLowered
from stridewise.core import dtypes
from stridewise.core.casting import silence
from stridewise.core.errors import DeviceError
from stridewise.ir.casts import has_kernels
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
    program, device = _load(primitive, out, inputs), out.device
    # Complex scalars and float8 are only ever moved, and so are uploaded.
    uploaded = [slot for slot, x in enumerate(inputs, 1) if not (x.device.is_gpu or is_number(x))]

    def run(out: sw.Tensor, inputs: Sequence[sw.Tensor]) -> None:
        tensors = (out, *inputs)
        buffers, offsets = [x._buffer for x in tensors], [x._offset for x in tensors]
        for slot in uploaded:
            buffers[slot] = copy_on(device, buffers[slot], offsets[slot], tensors[slot].itemsize)
            offsets[slot] = 0
        program.run(buffers, offsets)

    return run


def is_number(x: Form) -> bool:
    """Whether a tensor is one element on the host, which a GPU's kernel takes as an argument."""
    return not x.device.is_gpu and x.size == 1 and has_kernels(x.dtype)


def _load(primitive: Computation, out: Form, inputs: Sequence[Form]) -> Program:
    while True:
        plan = primitive.lowered(out, *inputs)
        plan.numbers = {slot: x.dtype.itemsize for slot, x in enumerate(inputs, 1) if is_number(x)}
        with suppress(TargetLowered):
            return out.device.load(plan)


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
