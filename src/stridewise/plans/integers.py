"""Sums of products of 8-bit codes, each less its zero point. They are int32, exact, and wrap."""

from dataclasses import dataclass
from typing import NamedTuple

from stridewise.plans.operands import Operand
from stridewise.plans.plan import Operation
from stridewise.plans.windows import Convolving


class Codes(NamedTuple):
    """int8 or uint8, and perhaps zero points, which broadcast and are the same within a sum."""

    values: Operand
    zero: Operand | None = None


@dataclass(frozen=True)
class IntegerProduct(Operation):
    """A `MatrixProduct` of codes."""

    a: Codes
    b: Codes
    b_is_weight: bool


@dataclass(frozen=True)
class IntegerConvolution(Operation):
    """A `Convolution` of codes. `x` has one zero point at most, which its padding holds."""

    x: Codes
    weight: Codes
    how: Convolving
