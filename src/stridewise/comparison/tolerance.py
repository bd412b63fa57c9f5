"""`Tolerance`: how far one element may be from another."""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from stridewise.core.dtypes import DType, NDArray, kind, real_dtype
from stridewise.core.errors import ArgumentError

# (rtol, atol) by the bytes of a float, and for bfloat16. Those of 2 to 8 bytes are PyTorch's.
_DEFAULTS = {8: (1e-7, 1e-7), 4: (1.3e-6, 1e-5), 2: (1e-3, 1e-5), 1: (0.125, 1e-3)}
_BFLOAT16 = (1.6e-2, 1e-5)


@dataclass(frozen=True)
class Tolerance:
    """Allows `atol + rtol * |expected|`; if symmetric, `atol` or `rtol` of the larger value."""

    rtol: float = 0.0
    atol: float = 0.0
    symmetric: bool = False

    def __post_init__(self) -> None:
        for name, value in (("rtol", self.rtol), ("atol", self.atol)):
            if not (isinstance(value, Real) and value >= 0):
                raise ArgumentError(f"{name} must be a number from 0 up, not {value!r}.")

    def allowance(self, actual: NDArray, expected: NDArray) -> NDArray | float:
        """Return the largest error that each element may have."""
        if not self.rtol:
            return self.atol
        if self.symmetric:
            larger = np.maximum(np.abs(actual), np.abs(expected))
            return np.asarray(np.maximum(self.rtol * larger, self.atol))
        return np.asarray(self.atol + self.rtol * np.abs(expected))

    def __str__(self) -> str:
        return f"rtol {self.rtol:g}, atol {self.atol:g}{', symmetric' * self.symmetric}"


def given_tolerance(
    rtol: float | None, atol: float | None, *, exact: bool, symmetric: bool = False
) -> Tolerance | None:
    """Return the tolerance that a user's options state, if any. One that is left out is 0."""
    if rtol is None and atol is None:
        return Tolerance() if exact else None
    if exact:
        raise ArgumentError("an exact comparison takes neither rtol nor atol.")
    return Tolerance(0.0 if rtol is None else rtol, 0.0 if atol is None else atol, symmetric)


def default_tolerance(*dtypes: DType, symmetric: bool = False) -> Tolerance:
    """Return the tolerance of the coarsest float among `dtypes`. Integers must be equal."""
    pairs = [
        _BFLOAT16 if dtype.name == "bfloat16" else _DEFAULTS[real_dtype(dtype).itemsize]
        for dtype in dtypes
        if kind(dtype) in "fc"
    ]
    return Tolerance(*max(pairs, default=(0.0, 0.0)), symmetric)
