"""Replacing what is not a finite number."""

from math import inf
from typing import Any

from stridewise.core.dtypes import float_limits, kind
from stridewise.core.errors import ArgumentError
from stridewise.ops.elementwise import imag, real
from stridewise.tensors.coercion import TensorLike, as_tensor, scalar_kind
from stridewise.tensors.primitives.formulas import Formula
from stridewise.tensors.replay import replayed
from stridewise.tensors.tensor import Tensor


@replayed
def nan_to_num(
    x: TensorLike, /, *, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """Return a copy with numbers in place of NaN and the infinities, which get no gradient.

    Args:
        x: A tensor, or anything that `asarray` takes. A complex number's parts count separately.
        nan: What replaces NaN.
        posinf, neginf: What replaces each infinity; by default the dtype's nearest finite number.

    Example:
        >>> sw.nan_to_num([sw.nan, sw.inf, 2.0], posinf=9).tolist()
        [0.0, 9.0, 2.0]
    """
    x = as_tensor(x)
    if kind(x.dtype) == "c":
        parts = [
            nan_to_num(part(x), nan=nan, posinf=posinf, neginf=neginf) for part in (real, imag)
        ]
        return parts[0] + parts[1] * 1j
    if kind(x.dtype) != "f":
        return x.copy()
    largest = float(float_limits(x.dtype).max)
    numbers = nan, largest if posinf is None else posinf, -largest if neginf is None else neginf
    if not all(scalar_kind(number) in ("b", "i", "f") for number in numbers):
        raise ArgumentError(f"nan_to_num: nan, posinf and neginf must be numbers, not {numbers}.")
    return _nan_to_num(x, *map(float, numbers))


@Formula
def _nan_to_num(m: Any, x: Any, nan: Any, highest: Any, lowest: Any) -> Any:
    return m.where(x < inf, m.where(x > -inf, x, lowest), m.where(x > 0, highest, nan))
