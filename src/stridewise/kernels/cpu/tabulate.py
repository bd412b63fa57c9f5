"""A function of coordinates on a CPU, in vectors along its result's rows."""

from collections.abc import Sequence
from dataclasses import replace

from stridewise.core import dtypes
from stridewise.core.shapes import Shape
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder, block_count, block_range
from stridewise.ir.values import Value, as_index, join, lesser, shuffle
from stridewise.kernels.maps import FEW_CHANNELS
from stridewise.plans.maps import ElementRule, Tabulate, Tabulated
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan

_BLOCK = 2048  # elements of a row to a task
_LOOP_TURNS = 32  # a guess, since counts are known only at run time


def user_kernel(
    k: Builder,
    given: Tabulated,
    *,
    element: ElementRule,
    channels: int,
    pixel_axes: tuple[int | None, ...],
) -> None:
    """Emit it. `channels` is the size of a tiny last axis of the result, or 0.

    That is also the stride of each tensor along its entry in `pixel_axes`.
    """
    tensors = zip(given.tensors, pixel_axes, strict=True)
    given = given._replace(tensors=[_with_stride(x, axis, channels) for x, axis in tensors])
    out = given.out
    *outer, columns = out.shape[:-1] if channels else out.shape
    block = _BLOCK // _LOOP_TURNS if element.has_loops else _BLOCK
    with k.parallel(*outer, block_count(columns, block)) as (*row, part):
        left, width = block_range(part, block, columns)
        too_wide = block + 1
        for lanes in _widths(k, element, channels):
            with k.when((width >= lanes) & (width < too_wide)), k.loop(width, step=lanes) as i:
                # The last vector overlaps the one before: a pure function gives the same again.
                at = (*row, left + lesser(i, width - lanes))
                if channels:
                    points = [(*at, as_index(channel)) for channel in range(channels)]
                    planes = [element(k, given, point, lanes, len(row)) for point in points]
                    out.store((*at, 0), _interleaved(planes))
                else:
                    out.store(at, element(k, given, at, lanes, len(row)))
            too_wide = lanes


def _with_stride(x: Array, axis: int | None, stride: int) -> Array:
    if axis is None:
        return x
    return replace(x, strides=tuple(stride if i == axis else s for i, s in enumerate(x.strides)))


def _widths(k: Builder, element: ElementRule, channels: int) -> tuple[int, ...]:
    # Coordinates are int64, but seldom become vectors.
    used = element.dtypes - {dtypes.int64}
    widest = k.target.lanes(dtypes.float32, *used)
    return (widest, 4, 1) if widest > 4 and channels <= 1 else (widest, 1)


def _interleaved(planes: Sequence[Value]) -> Value:
    lanes, count = planes[0].lanes, len(planes)
    picks = [plane * lanes + lane for lane in range(lanes) for plane in range(count)]
    return shuffle([join(planes)], picks)


def launch_tabulate(plan: Plan, op: Tabulate) -> None:
    """Launch it."""
    last = op.out.shape[-1]
    channels = last if last <= FEW_CHANNELS and op.out.strides[-2:] == (last, 1) else 0
    plan.launch(
        user_kernel,
        Tabulated(op.out, op.tensors, op.scalars),
        work=op.out.size * op.element.cost * (_LOOP_TURNS if op.element.has_loops else 1),
        element=op.element,
        channels=channels,
        pixel_axes=tuple(_pixel_axis(x, channels) for x in op.tensors),
    )


def _pixel_axis(x: Operand | Shape, channels: int) -> int | None:
    """Return the axis that steps from pixel to pixel, if `x` interleaves that many channels."""
    if not isinstance(x, Operand) or channels < 2:
        return None
    return max((axis for axis, step in enumerate(x.strides) if step == channels), default=None)
