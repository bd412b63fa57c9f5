"""A tensor's pickled state. It is plain data, so it outlives changes to our classes."""

from __future__ import annotations

from typing import Any

import numpy as np

import stridewise as sw
from stridewise.core.errors import FormatError
from stridewise.tensors.making import take_over

_VERSION = 1


def get_state(x: sw.Tensor) -> dict[str, Any]:
    """Return the elements' bytes in memory order, with what is needed to read them."""
    return {
        "version": _VERSION,
        "dtype": x.dtype.name,
        "shape": x.shape,
        "layout": str(x.layout) if x.layout.axes else x.layout.order,
        "device": str(x.device),
        "name": x.name,
        "requires_grad": x.requires_grad,
        "bytes": x.detach().physical().numpy().reshape(-1).view(np.uint8),
    }


def set_state(x: sw.Tensor, state: dict[str, Any]) -> None:
    """Fill a blank tensor from `get_state`'s result."""
    if state["version"] > _VERSION:
        raise FormatError(f"this pickle has version {state['version']}; we read up to {_VERSION}.")
    restored = sw.empty(state["shape"], dtype=state["dtype"], layout=state["layout"])
    restored._buffer.memory[...] = state["bytes"]
    take_over(x, restored.to(state["device"]))
    x.name, x.requires_grad = state["name"], state["requires_grad"]
