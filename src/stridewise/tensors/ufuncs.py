"""NumPy's ufuncs on tensors: ours where we have them, and otherwise NumPy's own on views."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import stridewise as sw
from stridewise.core.errors import DeviceError

_RENAMED = {
    "absolute": "abs",
    "invert": "bitwise_invert",
    "left_shift": "bitwise_left_shift",
    "power": "pow",
    "right_shift": "bitwise_right_shift",
    "rint": "round",
}


def call(ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    """Do what `__array_ufunc__` is asked. Writing to an array, as `array += x` does, is NumPy's."""
    name, outs = _RENAMED.get(ufunc.__name__, ufunc.__name__), options.get("out", ())
    plain = method == "__call__" and options.keys() <= {"out"}
    if plain and name in sw.__all__ and all(isinstance(out, sw.Tensor) for out in outs):
        return getattr(sw, name)(*inputs, out=outs[0] if outs else None)
    for written in inputs[:1] if method == "at" else outs:
        if isinstance(written, sw.Tensor) and written.device.is_gpu:
            raise DeviceError(f"NumPy's {ufunc.__name__} cannot write to {written._form}.")
    options = {key: _for_numpy(value) for key, value in options.items()}
    try:
        return getattr(ufunc, method)(*map(_for_numpy, inputs), **options)
    finally:
        for written in inputs[:1] if method == "at" else outs:
            if isinstance(written, sw.Tensor):
                written._buffer.note_write()


def _for_numpy(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_for_numpy, value))
    return value.numpy() if isinstance(value, sw.Tensor) else value
