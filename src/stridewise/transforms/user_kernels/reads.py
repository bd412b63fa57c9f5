"""Reading tensors by coordinates that may lie out of range, without ever leaving their memory."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from operator import and_
from typing import NamedTuple

from stridewise.ir.arrays import Array
from stridewise.ir.casts import from_storage, storage_type, value_type
from stridewise.ir.values import Type, Value, greater, join, lane_numbers, lesser, select, shuffle

_U64 = Type("u", 64)
_SHORT_STRIDES = (2, 3, 4)


class Lanes(NamedTuple):
    """A value in each lane: `base + step * lane`. A scalar with no step is the same in all."""

    base: Value
    step: int = 0

    @property
    def is_regular(self) -> bool:
        """Whether the first lane and the step tell all."""
        return self.base.lanes == 1

    def value(self, lanes: int) -> Value:
        """Return a vector, or a scalar if all lanes are the same."""
        return self.base + lane_numbers(lanes) * self.step if self.step else self.base


def read(x: Array, at: Sequence[Lanes], lanes: int, clamped: bool) -> Value:
    """Return elements of `x`, which is not empty: out of range, 0 or else the nearest edge."""
    moving = [axis for axis, i in enumerate(at) if i.step]
    if moving and all(i.is_regular for i in at):
        value = _read_run(x, at, moving, lanes, clamped)
        unchecked = [axis for axis in range(len(at)) if axis not in moving]
    else:
        value, unchecked = _gather(x, [i.value(lanes) for i in at]), list(range(len(at)))
    return value if clamped else _masked(value, x, {i: at[i].value(lanes) for i in unchecked})


def _read_run(
    x: Array, at: Sequence[Lanes], moving: Sequence[int], lanes: int, clamped: bool
) -> Value:
    """Read evenly spaced elements, lane by lane only where the run crosses an edge."""
    k = x.k
    ends = [(at[i].base + at[i].step * lane, x.shape[i]) for i in moving for lane in (0, lanes - 1)]
    fits = reduce(and_, (_inside(*end) for end in ends))
    result = k.variable(0, value_type(x.dtype).vector(lanes))
    with k.when(fits):
        first = [i.base if i.step else _clamp(i.base, n) for i, n in zip(at, x.shape, strict=True)]
        stride, *others = (x.strides[axis] * at[axis].step for axis in moving)
        result.value = _load(x.starting_at(*first), sum(others, stride), lanes)
    with k.when(~fits):
        # Passing through a variable keeps the arithmetic from being hoisted out of this rare block.
        pinned = [Lanes(k.variable(i.base).value, i.step) if i.step else i for i in at]
        spread = [i.value(lanes) for i in pinned]
        value = _gather(x, spread)
        result.value = value if clamped else _masked(value, x, {i: spread[i] for i in moving})
    return result.value


def _load(first: Array, stride: Value | int, lanes: int) -> Value:
    if not isinstance(stride, int) or stride not in _SHORT_STRIDES:
        return first.with_strides(stride).load(0, lanes)
    # The gaps lie between two elements, and so inside the buffer. The halves overlap to end there.
    k, half, stored = first.k, lanes * stride // 2, storage_type(first.dtype)
    second = (lanes - 1) * stride + 1 - half
    parts = [
        k.emit("load", first.advanced(start).pointer, returns=stored.vector(half))
        for start in (0, second)
    ]
    picks = [i if i < half else half + i - second for i in range(0, lanes * stride, stride)]
    return from_storage(shuffle(parts, picks), first.dtype, k.target)


def _gather(x: Array, at: Sequence[Value]) -> Value:
    """Read the nearest element for each lane; once, if all coordinates are scalars."""
    safe = [_clamp(i, size) for i, size in zip(at, x.shape, strict=True)]
    origin = x.starting_at(*(i if i.lanes == 1 else 0 for i in safe))
    offsets = x.offset([i if i.lanes > 1 else 0 for i in safe])
    places = (
        [origin.advanced(shuffle([offsets], [lane])) for lane in range(offsets.lanes)]
        if offsets.lanes > 1
        else [origin]
    )
    stored = [x.k.emit("load", place.pointer, returns=storage_type(x.dtype)) for place in places]
    return from_storage(join(stored), x.dtype, x.k.target)


def _masked(value: Value, x: Array, at: dict[int, Value]) -> Value:
    checks = [_inside(i, x.shape[axis]) for axis, i in at.items()]
    return select(reduce(and_, checks), value, 0) if checks else value


def _inside(index: Value, size: Value) -> Value:
    return index.to(_U64) < size.to(_U64)  # a negative index becomes a huge one


def _clamp(index: Value, size: Value) -> Value:
    return greater(lesser(index, size - 1), 0)
