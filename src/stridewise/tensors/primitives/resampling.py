"""The resampling primitive. It is linear, so its gradient is itself with the taps transposed."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from stridewise.core import dtypes
from stridewise.core.dtypes import NDArray
from stridewise.core.errors import DTypeError
from stridewise.core.taps import Taps
from stridewise.plans import resampling
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.tensors.dispatch import apply
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Computation, Gradients

_WORK_PER_ELEMENT = 128  # NumPy takes a dozen calls, so only the tiniest images are left to it


@dataclass(frozen=True)
class Resample(Computation):
    """The input with each of some axes multiplied by its taps."""

    name = "interpolate"
    axes: tuple[int, ...]
    taps: tuple[Taps, ...]
    clips: bool = False  # whether integers lose the overshoot of the last axis before the others

    @cached_property
    def only_picks(self) -> bool:
        """Whether it only copies elements, which may then be of any dtype."""
        return all(taps.only_picks for taps in self.taps)

    @cached_property
    def transposed(self) -> "Resample":
        """What carries a gradient back."""
        return Resample(self.axes, tuple(taps.transposed for taps in self.taps))

    def result(self, x: Form) -> Form:
        is_narrow_integer = x.dtype.kind in "iu" and x.dtype.itemsize <= 2
        if not (self.only_picks or is_narrow_integer or dtypes.kind(x.dtype) in "fc"):
            raise DTypeError(f"blending needs floats, or integers of 8 or 16 bits, not {x.dtype}.")
        lengths = dict(zip(self.axes, map(len, self.taps), strict=True))
        return x.fresh(tuple(lengths.get(axis, size) for axis, size in enumerate(x.shape)))

    def reference(self, x: NDArray) -> Any:
        limits = np.iinfo(x.dtype) if x.dtype.kind in "iu" and not self.only_picks else None
        for axis, taps in zip(self.axes[::-1], self.taps[::-1], strict=True):
            x = x.take(taps.first, axis) if taps.only_picks else _blended(x, axis, taps)
            if limits and self.clips:
                x = x.clip(limits.min, limits.max)
        return np.floor(x + 0.5) if limits else x

    def plan(self, plan: Plan, out: Operand, x: Operand) -> None:
        clips = self.clips and x.dtype.kind in "iu" and len(self.axes) > 1
        plan.add(resampling.Resample(out, x, dict(zip(self.axes, self.taps, strict=True)), clips))

    def work(self, result: Form, *inputs: Form) -> float:
        return _WORK_PER_ELEMENT * super().work(result, *inputs)

    def gradients(self, x: Form) -> Gradients:
        return [lambda grad: apply(self.transposed, grad)]


def _blended(x: NDArray, axis: int, taps: Taps) -> Any:
    samples = x.swapaxes(axis, -1).take(taps.positions, -1, mode="clip")
    return np.add.reduce(samples * taps.weights, -1, where=taps.weights != 0).swapaxes(axis, -1)
