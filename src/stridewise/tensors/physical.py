"""Between a logical tensor and its axes in memory order, which may be blocked."""

from __future__ import annotations

import stridewise as sw
from stridewise.core.blocked import BlockedLayout, parse_blocked
from stridewise.core.errors import LayoutError, ShapeError
from stridewise.core.layout import LayoutLike, as_layout, inverse, row_major
from stridewise.core.shapes import as_integer
from stridewise.core.strides import ceil_div, is_dense
from stridewise.tensors.conversion import convert, relabel
from stridewise.tensors.dispatch import apply
from stridewise.tensors.primitives.views import Permute


def to_physical(x: sw.Tensor, layout: LayoutLike | None) -> sw.Tensor:
    """Return a dense row-major tensor whose axes are those of `x` in the layout's order."""
    if blocked := parse_blocked(layout):
        return _pack(x, blocked, str(layout))
    order = as_layout(x.layout if layout is None else layout, x.shape).order
    return _dense(apply(Permute(order), x))


def from_physical(memory: sw.Tensor, layout: LayoutLike, channels: int | None) -> sw.Tensor:
    """Return the logical tensor for one whose axes are in the layout's order."""
    if blocked := parse_blocked(layout):
        return _unpack(memory, blocked, str(layout), channels)
    if channels is not None:
        raise LayoutError(f"channels={channels} is for blocked layouts, and {layout} is not one.")
    named = as_layout(layout, memory.shape)
    return relabel(apply(Permute(inverse(named.order)), memory), named)


def _dense(x: sw.Tensor) -> sw.Tensor:
    if is_dense(x.shape, x._form.strides):
        return relabel(x, row_major(x.ndim))
    return convert(x, layout=row_major(x.ndim), copy=True)


def _block_axes(blocked: BlockedLayout) -> tuple[int, ...]:
    """Return the axes of (N, blocks, lanes, H, W) in memory order."""
    return (*((0, 1, 3, 4)[axis] for axis in blocked.order), 2)


def _pack(x: sw.Tensor, blocked: BlockedLayout, name: str) -> sw.Tensor:
    if x.ndim != 4:
        raise LayoutError(f"layout {name} needs the 4 axes (N, C, H, W), not shape {x.shape}.")
    batch, channels, height, width = x.shape
    blocks = ceil_div(channels, blocked.lanes)
    if channels % blocked.lanes:
        shape = (batch, blocks * blocked.lanes, height, width)
        padded = sw.zeros(shape, dtype=x.dtype, device=x.device, layout=x.layout)
        padded[:, :channels] = x
        x = padded
    split = x.reshape((batch, blocks, blocked.lanes, height, width))
    return _dense(apply(Permute(_block_axes(blocked)), split))


def _unpack(
    memory: sw.Tensor, blocked: BlockedLayout, name: str, channels: int | None
) -> sw.Tensor:
    if memory.ndim != 5 or memory.shape[-1] != blocked.lanes:
        raise ShapeError(
            f"layout {name} has 5 axes, the last of size {blocked.lanes}, not shape {memory.shape}."
        )
    split = apply(Permute(inverse(_block_axes(blocked))), memory)
    batch, blocks, lanes, height, width = split.shape
    room = blocks * lanes
    channels = room if channels is None else as_integer(channels, "channels")
    if channels < 0 or ceil_div(channels, lanes) != blocks:
        raise ShapeError(
            f"{blocks} blocks of {lanes} hold from {max(room - lanes + 1, 0)} to {room} channels, "
            f"not {channels}."
        )
    padded = convert(split, layout=row_major(5), copy=True).reshape((batch, room, height, width))
    return padded if channels == room else padded[:, :channels].copy()
