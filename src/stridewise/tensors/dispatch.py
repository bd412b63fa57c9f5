"""The one point through which every operation on tensors passes."""

from __future__ import annotations

from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any, cast

from stridewise.backends.device import Device
from stridewise.core.dtypes import DType, float64
from stridewise.core.errors import BoundsError, DeviceError, DTypeError, ReadOnlyError, ShapeError
from stridewise.core.promotion import keeps_kind
from stridewise.ir.casts import has_kernels
from stridewise.tensors import making
from stridewise.tensors.autograd import tape
from stridewise.tensors.calls import Call, find_call, recent, remember
from stridewise.tensors.devices import widest_float
from stridewise.tensors.form import Form
from stridewise.tensors.impromptu import try_at_once
from stridewise.tensors.making import base_of, detach, wrap
from stridewise.tensors.modes import interceptors, modes
from stridewise.tensors.primitive import Computation, Primitive
from stridewise.tensors.primitives.copies import Copy, Transfer

if TYPE_CHECKING:
    from stridewise.tensors.tensor import Tensor

_form_of = attrgetter("_form")


def apply(primitive: Primitive, *inputs: Tensor, out: Tensor | None = None) -> Tensor:
    """Return the primitive's result, or write it into `out` and return that."""
    if len(inputs) == 2:  # the commonest cases, at a seventh of the cost
        key: tuple[Any, ...] = (primitive, inputs[0]._form, inputs[1]._form)
    elif len(inputs) == 1:
        key = (primitive, inputs[0]._form)
    else:
        key = (primitive, *map(_form_of, inputs))
    call = recent.get(key)
    if out is not None:
        return _write(call or find_call(key), inputs, out)
    if call is None and (result := try_at_once(primitive, inputs)) is not None:
        return result
    return run(call or find_call(key), inputs)


def run(call: Call, inputs: tuple[Tensor, ...]) -> Tensor:
    """Return the result of a call that was found for the forms of these inputs."""
    if call.shift is not None:
        (x,) = inputs
        result = wrap(call.result, x._buffer, x._offset + call.shift)
        result._base = x if x._base is None else base_of(x)
    elif interceptors and modes.interceptor:
        result = modes.interceptor.execute(call, inputs)
    else:
        result = call.execute(inputs)
    for x in inputs:
        if x._buffer.tracked:
            tape.record(call, inputs, result)
            break
    return result


def assign(out: Tensor, source: Tensor) -> Tensor:
    """Write `source` into `out`, broadcasting and casting it, from any device."""
    if source._form.device is not out._form.device and (
        source.ndim or source.device.is_gpu or _casts_first(source, out.device, out.dtype)
    ):
        source = transfer(source, out.device, out.dtype)
    arguments = (assign, out._form, source._form)
    call = recent.get(arguments) or remember(arguments, Copy(out._form), source._form)
    return _write(call, (source,), out)


def overwrite(primitive: Computation, inputs: tuple[Tensor, ...]) -> None:
    """Run a primitive that `overwrites` its first inputs. Nothing is recorded for gradients."""
    key = (primitive, *map(_form_of, inputs))
    call = recent.get(key) or find_call(key)
    try:
        _fill(call, inputs, inputs[0])
    finally:
        for x in inputs[1 : primitive.overwrites]:
            x._buffer.note_write()


def transfer(x: Tensor, device: Device, goal: DType) -> Tensor:
    """Return `x` on another device, in its layout. A cast that no GPU can do comes first."""
    cast_here = _casts_first(x, device, goal)
    if cast_here or not (x.is_dense or (x.device.is_gpu and x.itemsize > 8)):
        x = apply(Copy(x._form.fresh(dtype=goal if cast_here else None)), x)
    return apply(Transfer(x._form.fresh().on(device)), x)


def _casts_first(x: Tensor, device: Device, goal: DType) -> bool:
    """Whether the host must cast `x` for a device. Even casts of integers may need float64."""
    if x.device.is_gpu or x.dtype == goal:
        return False
    return not has_kernels(x.dtype, goal) or widest_float(device) != float64


def deliver(result: Tensor, out: Tensor | None, operation: str) -> Tensor:
    """Honour `out=` for an operation whose result was composed of several steps."""
    if out is None:
        return result
    check_writable(out, operation)
    _check_fits(result._form, out._form, operation)
    return assign(out, result)


def check_writable(out: Tensor, operation: str) -> None:
    """Refuse anything but a tensor that may be written to."""
    if not isinstance(out, making.Tensor):
        raise DTypeError(f"{operation}: out must be a Tensor, not {type(out).__name__}.")
    if not out._form.writable:
        raise ReadOnlyError(
            f"{operation}: cannot write to a read-only tensor, {out._form}.\n"
            "Its memory is read-only, its elements overlap as in a broadcast, or it is a copy that "
            "would pass for a view, as real parts are. Use x.copy()."
        )


def _check_fits(result: Form, out: Form, operation: str) -> None:
    if result.device is not out.device and (result.ndim or result.device.is_gpu):
        raise DeviceError(
            f"{operation}: the result is on {result.device}, but out is on {out.device}.\n"
            "To move it, use out.copy_from(result)."
        )
    if result.shape != out.shape:
        raise ShapeError(f"{operation}: cannot write a result of {result} into {out}.")
    if result.dtype != out.dtype and not keeps_kind(result.dtype, out.dtype):
        raise DTypeError(
            f"{operation}: cannot write a result of {result} into {out}.\n"
            "To cast it all the same, use out.copy_from(result)."
        )


def _write(call: Call, inputs: tuple[Tensor, ...], out: Tensor) -> Tensor:
    primitive = cast("Computation", call.primitive)
    if type(out) is not making.Tensor or not out._form.writable:
        check_writable(out, primitive.name)
    result, form = call.result, out._form
    if result is form and _is_plain_write(primitive, inputs, out):
        _fill(call, inputs, out)
        return out
    _check_fits(result, form, primitive.name)
    same_dtype = result.dtype == form.dtype and result.device is form.device
    direct = same_dtype and (primitive.works_in_place(0) or form.strides == result.strides)
    if not direct or any(
        _clobbers(out, x, primitive.works_in_place(index)) for index, x in enumerate(inputs)
    ):
        if isinstance(primitive, Copy):  # whose form is that of `out`, and may not be dense
            primitive = Copy(form.fresh())
        return assign(out, apply(primitive, *inputs))
    if tape.is_recorded(out, *inputs):
        write = partial(_fill, call, inputs, out)
        tape.record_write(call, inputs, out, write, keep=partial(_spared, out))
    else:
        _fill(call, inputs, out)
    return out


def _is_plain_write(primitive: Computation, inputs: tuple[Tensor, ...], out: Tensor) -> bool:
    """Whether it is seen at a glance that nothing is recorded, and nothing is overwritten early."""
    written = out._buffer
    tracked = written.tracked
    for index, x in enumerate(inputs):
        read = x._buffer
        if read is not written:
            if written.imported or read.imported:
                return False
            tracked |= read.tracked
        elif not (x is out and primitive.works_in_place(index)):
            return False
    return not (tracked and modes.recording)


def _spared(out: Tensor, x: Tensor) -> Tensor:
    """Return `x`, or if writing `out` may change it, a copy that can stand under its node."""
    if x._buffer is not out._buffer:
        return x
    copy = apply(Copy(x._form.fresh()), detach(x))
    copy._buffer.tracked, copy._buffer.version = True, x._buffer.version
    return copy


def _fill(call: Call, inputs: tuple[Tensor, ...], out: Tensor) -> None:
    try:
        if interceptors and modes.interceptor:
            modes.interceptor.write(call, inputs, out)
        else:
            call.runner(out._form, bool(inputs) and inputs[0] is out)(out, inputs)
    except BoundsError:  # indices are checked before anything is written
        raise
    except BaseException:
        out._buffer.note_write()
        raise
    out._buffer.note_write()


def _clobbers(out: Tensor, x: Tensor, works_in_place: bool) -> bool:
    """Whether writing `out` might change an element of `x` before it is read."""
    written, read = out._buffer, x._buffer
    ours, theirs, distance = out._form, x._form, x._offset - out._offset
    if written is not read:
        if not (
            (written.imported or read.imported)
            and written.holds_values
            and read.holds_values
            and ours.device is theirs.device
        ):
            return False
        distance += read.address - written.address
    same_places = (ours.shape, ours.byte_strides) == (theirs.shape, theirs.byte_strides)
    if works_in_place and distance == 0 and same_places and out.itemsize == x.itemsize:
        return False
    return (
        distance + theirs.span.low_byte < ours.span.high_byte
        and ours.span.low_byte < distance + theirs.span.high_byte
    )
