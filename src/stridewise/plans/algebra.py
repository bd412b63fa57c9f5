"""Fourier transforms, and functions of small matrices."""

from collections.abc import Callable
from dataclasses import dataclass

from stridewise.plans.operands import Operand
from stridewise.plans.plan import Operation

RADICES = (4, 2, 3, 5, 7)  # the factors that the length of a `Spectrum` may have
LONGEST_SPECTRUM = 1 << 14
LARGEST_ELIMINATION = 4  # rows


@dataclass(frozen=True)
class Spectrum(Operation):
    """The transform of `length` points along the last axis, in single precision, times `scale`.

    `x` is cut, or padded with zeros, and `out` has the first of the results. If `out` is real, `x`
    has only the frequencies that are not negative.
    """

    x: Operand
    length: int
    is_inverse: bool
    scale: float


def radices_of(length: int) -> list[int] | None:
    """Return the factors of a length, or None if it has one that is not among `RADICES`."""
    found = []
    for radix in RADICES:
        while length % radix == 0:
            found.append(radix)
            length //= radix
    return found if length == 1 else None


@dataclass(frozen=True)
class Elimination(Operation):
    """The determinant of each matrix; or with `singular`, its inverse or else that error."""

    x: Operand
    singular: Callable[[int], Exception] | None
