"""Operations on the windows of images (N, C, H, W), in any layouts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from stridewise.core.windows import Padding, Reach, Window
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Operation
from stridewise.plans.reducers import Reducer


class Convolving(NamedTuple):
    """What a convolution shares with its gradients."""

    rows: Window
    columns: Window
    groups: int
    winograd: bool  # whether a schedule may use it

    @property
    def padding(self) -> tuple[Padding, Padding]:
        """That of the rows, and of the columns."""
        return self.rows.padding, self.columns.padding


@dataclass(frozen=True)
class Convolution(Operation):
    """The cross-correlation of `x` with a weight (O, C / groups, KH, KW), plus a bias."""

    x: Operand
    weight: Operand
    bias: Operand | None
    how: Convolving


@dataclass(frozen=True)
class InputGradient(Operation):
    """The gradient of a convolution's input, which is also a transposed convolution."""

    grad: Operand
    weight: Operand
    how: Convolving


@dataclass(frozen=True)
class WeightGradient(Operation):
    """The gradient of a convolution's weight."""

    x: Operand
    grad: Operand
    how: Convolving


@dataclass(frozen=True)
class Pool(Operation):
    """The reduction of each window of `x`, given what each covers of the rows and the columns."""

    x: Operand
    reducer: Reducer
    rows: Sequence[Reach]
    columns: Sequence[Reach]


@dataclass(frozen=True)
class Unpool(Operation):
    """The gradient of max pooling of `x`, or without `x` that of average pooling.

    `x` may also be the positions of the maxima, as int64.
    """

    grad: Operand
    x: Operand | None
    rows: Sequence[Reach]
    columns: Sequence[Reach]
