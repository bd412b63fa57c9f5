"""NumPy's ufuncs on tensors: ours where we have them, and otherwise NumPy's own on views."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import lru_cache
from inspect import signature
from typing import Any

import numpy as np

import stridewise as sw
from stridewise.tensors.dispatch import deliver
from stridewise.tensors.interop.numpy_fallback import is_plain_array, run_on_views
from stridewise.tensors.primitives.divisors import division_by_zero

_RENAMED = {
    "absolute": "abs",
    "arccos": "acos",
    "arccosh": "acosh",
    "arcsin": "asin",
    "arcsinh": "asinh",
    "arctan": "atan",
    "arctan2": "atan2",
    "arctanh": "atanh",
    "conjugate": "conj",
    "invert": "bitwise_invert",
    "left_shift": "bitwise_left_shift",
    "power": "pow",
    "right_shift": "bitwise_right_shift",
    "rint": "round",
}
_NUMBERS = (int, float, complex)
_DIVIDING_WHOLE = (np.floor_divide, np.remainder, np.fmod, np.divmod)


def call(ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    """Do what `__array_ufunc__` is asked. Writing to an array, as `array += x` does, is NumPy's."""
    outs, dtype = options.get("out", ()), options.get("dtype")
    ours = _ours(ufunc) if method == "__call__" and options.keys() <= {"out", "dtype"} else None
    if ours and all(map(_is_operand, inputs)) and all(isinstance(x, sw.Tensor) for x in outs):
        out = outs[0] if outs else None
        if dtype is None:
            return ours(*inputs, out=out)
        if is_plain_array(np.empty(0, dtype)):
            return ours(*_cast(ufunc, inputs, dtype), out=out)
    if ufunc in _DIVIDING_WHOLE and all(map(_is_operand, inputs[-1:])):
        _check_divisors(ufunc, method, inputs, options)
    written = inputs[:1] if method == "at" else outs
    return run_on_views(ufunc.__name__, getattr(ufunc, method), inputs, options, written)


def _check_divisors(
    ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: dict[str, Any]
) -> None:
    """Refuse a division of integers by zero, of which NumPy would only warn after writing."""

    def rehearse(*arrays: Any, **given: Any) -> None:
        if method == "at":
            arrays = (arrays[0].copy(), *arrays[1:])
        if "out" in given or "where" in given:
            given["out"] = (None,) * ufunc.nout
        with np.errstate(all="ignore", divide="raise"):
            getattr(ufunc, method)(*arrays, **given)

    operands = inputs[::2] if method == "at" else inputs  # without the indices
    dtypes = [x.dtype if hasattr(x, "dtype") else np.asarray(x).dtype for x in operands]
    if all(np.dtype(dtype).kind in "biu" for dtype in (*dtypes, options.get("dtype") or int)):
        try:
            run_on_views(ufunc.__name__, rehearse, inputs, options, ())
        except FloatingPointError:
            raise division_by_zero(ufunc.__name__) from None


@lru_cache(maxsize=512)
def _ours(ufunc: np.ufunc) -> Callable[..., Any] | None:
    """Return our function for a ufunc, taking `out`. A user's ufunc may share only its name."""
    name = _RENAMED.get(ufunc.__name__, ufunc.__name__)
    homes = (np, sys.modules.get("scipy.special"))
    if name not in sw.__all__ or all(getattr(m, ufunc.__name__, None) is not ufunc for m in homes):
        return None
    function: Callable[..., Any] = getattr(sw, name)
    if "out" in signature(function).parameters:
        return function
    return lambda *inputs, out=None: deliver(function(*inputs), out, name)


def _is_operand(value: Any) -> bool:
    """Whether a tensor can stand for this: not for dates, masks or another library's own rules."""
    if isinstance(value, (sw.Tensor, *_NUMBERS, list, tuple)) or is_plain_array(value):
        return True
    return hasattr(value, "__dlpack__") and not hasattr(value, "__array_ufunc__")


def _cast(ufunc: np.ufunc, inputs: Sequence[Any], dtype: Any) -> list[sw.Tensor]:
    """Return the inputs in the dtypes from which NumPy would compute a result of `dtype`."""
    inputs = [
        x if type(x) in _NUMBERS or isinstance(x, sw.Tensor) else np.asarray(x) for x in inputs
    ]
    given = [getattr(x, "dtype", type(x)) for x in inputs]
    loop = ufunc.resolve_dtypes((*given, None), signature=(*[None] * ufunc.nin, np.dtype(dtype)))
    return [sw.asarray(x, wanted) for x, wanted in zip(inputs, loop, strict=False)]
