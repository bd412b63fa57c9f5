"""A tensor's pickled state: plain data and the class's public name, so it outlives our modules."""

from __future__ import annotations

import copyreg
from pickle import PickleBuffer
from typing import TYPE_CHECKING, Any

import numpy as np

from stridewise.backends.cpu.device import CPU
from stridewise.core.dtypes import as_dtype
from stridewise.core.errors import FormatError
from stridewise.core.layout import as_layout, as_plain_data
from stridewise.tensors import making
from stridewise.tensors.conversion import relabel
from stridewise.tensors.form import dense_form
from stridewise.tensors.interop.numpy_arrays import share_array
from stridewise.tensors.making import allocate, take_over

if TYPE_CHECKING:
    from stridewise.tensors.tensor import Tensor

_VERSION = 1


def reduce(x: Tensor, protocol: int) -> tuple[Any, ...]:
    """Do what `__reduce_ex__` is asked. From protocol 5 on, dense memory is lent, not copied."""
    memory = x.detach().physical().numpy().reshape(-1).view(np.uint8)
    lent = protocol >= 5
    state = {
        "version": _VERSION,
        "dtype": x.dtype.name,
        "shape": x.shape,
        "layout": as_plain_data(x.layout),
        "device": str(x.device),
        "name": x.name,
        "requires_grad": x.requires_grad,
        "lent": lent,
        "bytes": PickleBuffer(memory.data) if lent else memory.tobytes(),
    }
    return copyreg.__newobj__, (type(x),), state  # type: ignore[attr-defined]


def set_state(x: Tensor, state: dict[str, Any]) -> None:
    """Fill a blank tensor from the state that `reduce` gave."""
    if state["version"] > _VERSION:
        raise FormatError(f"this pickle has version {state['version']}; we read up to {_VERSION}.")
    shape, memory = state["shape"], np.frombuffer(state["bytes"], np.uint8)
    form = dense_form(CPU, as_dtype(state["dtype"]), shape, as_layout(state["layout"], shape))
    if memory.size != form.span.nbytes:
        raise FormatError(
            f"a pickled {form} needs {form.span.nbytes} bytes, but its buffer has {memory.size}."
        )
    # A parameter must be writable, and keeps its packed weights only in memory of its own. So it
    # stays on a buffer only if that was surely handed over: one in the stream is a bytearray.
    handed_over = memory.flags.writeable and not isinstance(state["bytes"], bytearray)
    stays = state["lent"] and (type(x) is making.Tensor or handed_over)
    shared = share_array(np.ndarray(shape, form.dtype, memory, 0, form.byte_strides))
    restored = relabel(shared, form.layout)
    if not stays and state["device"] == "cpu":
        restored = allocate(form)
        restored._buffer.memory[...] = memory  # for which no kernel need be compiled
    take_over(x, restored.to(state["device"]))
    x.name, x.requires_grad = state["name"], state["requires_grad"]
