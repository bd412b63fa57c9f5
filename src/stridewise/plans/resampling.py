"""Resampling: on the lattices of every kind of resizing, and at the points of a grid."""

from collections.abc import Mapping
from dataclasses import dataclass

from stridewise.core.grid_sampling import GridSampling
from stridewise.core.taps import Taps
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Operation


@dataclass(frozen=True)
class Resample(Operation):
    """`x`, with some axes multiplied by their taps. Integers are rounded half up, and saturate."""

    x: Operand
    taps: Mapping[int, Taps]
    clips: bool  # whether the last of the axes goes first, and is clipped to the range of integers


@dataclass(frozen=True)
class GridSample(Operation):
    """The values of `x` (N, C, ...) at the points of a grid (N, ..., coordinates)."""

    x: Operand
    grid: Operand
    how: GridSampling


@dataclass(frozen=True)
class GridSpread(Operation):
    """The transpose of a `GridSample`: each of `values` is shared among its point's taps."""

    values: Operand
    grid: Operand
    how: GridSampling
