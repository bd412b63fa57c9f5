"""Letting NumPy do what we do not, on views of our tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from stridewise.core.dtypes import as_dtype
from stridewise.core.errors import DeviceError, DTypeError
from stridewise.tensors import making

if TYPE_CHECKING:
    from stridewise.tensors.tensor import Tensor


def is_plain_array(value: Any) -> bool:
    """Whether this is an array or scalar of NumPy's that loses nothing by becoming a tensor."""
    if type(value) not in (np.ndarray, np.memmap) and not isinstance(value, np.generic):
        return False
    try:
        as_dtype(value.dtype)
    except DTypeError:
        return False
    return True


def run_on_views(
    name: str,
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    written: Sequence[Any],
) -> Any:
    """Call `function` with arrays for tensors. `written` are the arguments that it may change."""
    targets = [x for x in written if isinstance(x, making.Tensor)]
    for x in targets:
        if x.device.is_gpu:
            raise DeviceError(f"NumPy's {name} cannot write to {x._form}.")
    views: dict[int, Any] = {}
    placed: dict[object, Tensor] = {}

    def view(x: Any) -> Any:
        if isinstance(x, making.Tensor) and id(x) not in views:
            views[id(x)] = x.numpy()
            if x.ndim:
                placed.setdefault(x.device, x)
        return views.get(id(x), x)

    def owner(result: Any) -> Any:
        return next((x for x in targets if views.get(id(x)) is result), result)

    args, kwargs = _map(view, tuple(args)), {key: _map(view, x) for key, x in kwargs.items()}
    if len(placed) > 1:
        first, second, *_ = placed.values()
        raise DeviceError(
            f"NumPy's {name}: the tensors are on {first.device} and on {second.device}.\n"
            "Move one with x.to(device)."
        )
    try:
        result = function(*args, **kwargs)
    finally:
        for x in targets:
            x._buffer.note_write()
    return _map(owner, result) if targets else result  # as in NumPy, `out` itself is returned


def _map(function: Callable[[Any], Any], value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_map(function, item) for item in value)
    return function(value)
