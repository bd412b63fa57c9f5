"""Resampling as passes over two axes at a time, and the sums that its kernels share."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Generic, NamedTuple

import numpy as np

from stridewise.core import dtypes
from stridewise.core.dtypes import DType
from stridewise.core.taps import Taps, picking
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder
from stridewise.ir.casts import value_type
from stridewise.ir.target import Target
from stridewise.ir.values import I32, Type, Value, greater, lesser, multiply_add
from stridewise.plans.launches import Memory
from stridewise.plans.maps import Epilogue, Function, WithEpilogue
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.plans.resampling import Resample

_USUAL_RANK = 5  # lower ranks are padded to it, to share one kernel
_MOST_FLOAT32_TAPS = 512  # a longer running sum would lose more than a few bits


@dataclass(frozen=True)
class ResamplePlanes(WithEpilogue):
    """Resampling of the rows and columns of (..., H, W, C), giving the epilogue a `dtype`."""

    x: Operand
    rows: Taps
    columns: Taps
    dtype: DType

    def sum_dtype(self, target: Target) -> DType:
        """Return what it computes in. Copies of wide integers must not pass through floats."""
        dtype = self.x.dtype
        if self.rows.only_picks and self.columns.only_picks and dtype.itemsize >= 4:
            return dtype
        is_long = max(self.rows.most, self.columns.most) > _MOST_FLOAT32_TAPS and target.has_float64
        return dtypes.float64 if is_long or dtype == dtypes.float64 else dtypes.float32


def in_passes(plan: Plan, op: Resample) -> None:
    """Rewrite it for two axes at a time, from the innermost in memory."""
    x, pending, clips = op.x, dict(op.taps), op.clips
    order = [axis for axis in x.order if x.shape[axis] > 1 or axis in pending]
    while True:
        axes = _as_planes(order, {max(pending)} if clips else pending)
        *_, rows, columns, _ = axes
        chosen = [max(pending)] if clips else [i for i in pending if i in (rows, columns)]
        taps: dict[int | None, Taps] = {axis: pending.pop(axis) for axis in chosen}
        out = op.out
        if pending:
            shape = tuple(len(taps[i]) if i in taps else size for i, size in enumerate(x.shape))
            is_exact = all(axis.only_picks for axis in taps.values()) or x.dtype.itemsize >= 4
            out = plan.temporary(x.dtype if is_exact else dtypes.float32, shape, op.x.order)
        planes = _with_axes(x, axes)
        down, across = (
            taps[axis] if axis in taps else picking(size, np.arange(size))
            for axis, size in zip((rows, columns), planes.shape[-3:-1], strict=True)
        )
        epilogue = Epilogue(Clipping(x.dtype)) if clips else Epilogue()
        plan.add(ResamplePlanes(_with_axes(out, axes), epilogue, planes, down, across, out.dtype))
        if not pending:
            return
        x, clips = out, False


def _as_planes(order: Sequence[int], resized: Collection[int]) -> list[int | None]:
    """Return the axes for (..., H, W, C), with as many resized ones as can be among H and W."""
    outer = list(order)
    channels = outer.pop() if outer and outer[-1] not in resized else None
    columns = outer.pop() if outer else None
    outer.sort(key=resized.__contains__)
    rows = outer.pop() if outer else None
    return [*[None] * (_USUAL_RANK - 3 - len(outer)), *outer, rows, columns, channels]


@dataclass(frozen=True)
class Clipping:
    """The epilogue that limits sums to the range of an integer dtype."""

    dtype: DType

    def __call__(self, total: Value) -> Value:
        """Return the limited sum."""
        limits = np.iinfo(self.dtype)
        return lesser(greater(total, limits.min), limits.max)


def _with_axes(x: Operand, axes: Sequence[int | None]) -> Operand:
    """Return the view with these axes, where None is a new one."""
    sides = [(1, 0) if axis is None else (x.shape[axis], x.strides[axis]) for axis in axes]
    return x.view(*zip(*sides, strict=True))


class Blend(Enum):
    """How a kernel sums the taps of an axis."""

    PICK = auto()
    PAIR = auto()
    LOOP = auto()

    @classmethod
    def of(cls, taps: Taps) -> Blend:
        """Return the cheapest that serves."""
        if taps.only_picks:
            return cls.PICK
        return cls.PAIR if taps.most <= 2 and taps.count.all() else cls.LOOP


class TapTables(NamedTuple, Generic[Memory]):
    """For each sample of an axis, its first and last tap, and its weights."""

    ends: Memory
    weights: Memory


def tap_tables(plan: Plan, taps: Taps, dtype: DType) -> TapTables[Operand]:
    """Return the tables that a `Window` reads."""
    weights = taps.weights
    if Blend.of(taps) is Blend.PAIR:
        # A lone tap counts as two halves, since a weight of 0 would turn an infinity into NaN.
        weights = np.where(taps.count[:, None] == 1, weights[:, :1] / [2, 2], weights)
    ends = np.stack([taps.first, taps.first + taps.count - 1], 1)
    return TapTables(plan.table(ends), plan.table(weights, dtype))


class Window:
    """The taps of one sample of an axis."""

    def __init__(self, k: Builder, tables: TapTables[Array], sample: Value, blend: Blend) -> None:
        self._k, self._blend, self.weights = k, blend, tables.weights.at(sample)
        self.first, self.last = tables.ends[sample, 0], tables.ends[sample, 1]
        self._pair = [self.weights[0], self.weights[1]] if blend is Blend.PAIR else []

    def sum(self, read: Callable[[Value], Value], lanes: int) -> Value:
        """Emit the weighted sum of the vectors that `read` gives for the taps' positions."""
        if self._blend is Blend.PICK:
            return read(self.first)
        real = value_type(self.weights.dtype)
        if self._blend is Blend.PAIR:
            near, far = (widened(read(at), real) for at in (self.first, self.last))
            return multiply_add(far, self._pair[1], near * self._pair[0])
        total = self._k.variable(0, real.vector(lanes))
        with self._k.loop(self.last + 1, start=self.first) as at:
            term = widened(read(at), real)
            total.value = multiply_add(term, self.weights[at - self.first], total.value)
        return total.value


def widened(value: Value, real: Type) -> Value:
    """Convert samples for summing. Processors convert signed 32-bit integers fastest."""
    return (value.to(I32) if value.type.bits < 32 else value).to(real)


def rounded(total: Value, dtype: DType) -> Value:
    """Return a sum as a result of `dtype`."""
    if total.type.kind != "f" or dtypes.kind(dtype) == "f":
        return total.to(value_type(dtype))
    least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    # Conversion rounds towards zero, which is down once nothing is negative.
    above_least = lesser(greater(total + (0.5 - least), 0), most - least)
    return (above_least.to(I32) + least).to(value_type(dtype))


class Blending(NamedTuple):
    """What is compiled into a kernel of `ResamplePlanes`."""

    rows: Blend
    columns: Blend
    dtype: DType
    epilogue: Function

    @classmethod
    def of(cls, op: ResamplePlanes) -> Blending:
        """Return that of an operation."""
        return cls(Blend.of(op.rows), Blend.of(op.columns), op.dtype, op.epilogue.function)

    def finish(self, total: Value, extras: Sequence[Array], at: Sequence[Value | int]) -> Value:
        """Emit what is stored for a vector of sums."""
        loaded = [extra.load(at, total.lanes) for extra in extras]
        return self.epilogue(rounded(total, self.dtype), *loaded)


def pixel_sum(plane: Array, down: Window, across: Window, channel: Value, lanes: int) -> Value:
    """Emit some channels of one new pixel, straight from the old ones in (H, W, C)."""
    return down.sum(
        lambda i: across.sum(lambda j: plane.load((i, j, channel), lanes), lanes), lanes
    )


def launch_by_pixels(
    plan: Plan, op: ResamplePlanes, generator: Callable[..., None], work: int, **options: int
) -> None:
    """Launch a kernel that is built on `pixel_sum`."""
    tables = [tap_tables(plan, taps, op.sum_dtype(plan.target)) for taps in (op.rows, op.columns)]
    plan.launch(
        generator,
        op.out,
        op.x,
        *tables,
        op.epilogue.extras,
        work=work,
        how=Blending.of(op),
        **options,
    )
