"""Changing how a tensor is stored: its dtype, its layout, its blocks and its size."""

from __future__ import annotations

import stridewise as sw
from stridewise.backends.registry import DeviceLike, as_device
from stridewise.backends.user_pool import PoolLike, holds, using
from stridewise.core.blocked import BlockedLayout, parse_blocked
from stridewise.core.dtypes import DTypeLike, as_dtype
from stridewise.core.errors import GradientError, LayoutError, ShapeError
from stridewise.core.layout import Layout, LayoutLike, as_layout, inverse, row_major
from stridewise.core.shapes import ShapeLike, as_integer, as_shape
from stridewise.core.strides import ceil_div, is_dense
from stridewise.tensors.dispatch import apply, check_writable, transfer
from stridewise.tensors.form import dense_form
from stridewise.tensors.making import take_over
from stridewise.tensors.primitives.copies import Copy
from stridewise.tensors.primitives.views import Permute, Relabel


def convert(
    x: sw.Tensor,
    device: DeviceLike | None = None,
    dtype: DTypeLike | None = None,
    layout: LayoutLike | None = None,
    copy: bool = False,
    pool: PoolLike = ...,
) -> sw.Tensor:
    """Return `x` with whatever is given changed in one pass, or `x` itself if nothing changes."""
    now = x._form
    goal = dense_form(
        now.device if device is None else as_device(device),
        now.dtype if dtype is None else as_dtype(dtype),
        now.shape,
        now.layout if layout is None else as_layout(layout, now.shape),
    )
    unchanged = (goal.device, goal.dtype, goal.layout) == (now.device, now.dtype, now.layout)
    if unchanged and not copy and holds(pool, x._buffer.pool, goal.device):
        return x
    with using(pool, goal.device):
        if goal.device is not now.device:
            x = transfer(x, goal.device, goal.dtype)
            if (x.dtype, x.layout) == (goal.dtype, goal.layout):
                return x
        return apply(Copy(goal), x)


def to_physical(x: sw.Tensor, layout: LayoutLike | None) -> sw.Tensor:
    """Return a dense row-major tensor whose axes are those of `x` in the layout's order."""
    if blocked := parse_blocked(layout):
        return _pack(x, blocked, str(layout))
    return _dense(
        apply(Permute(as_layout(x.layout if layout is None else layout, x.shape).order), x)
    )


def from_physical(memory: sw.Tensor, layout: LayoutLike, channels: int | None) -> sw.Tensor:
    """Return the logical tensor for one whose axes are in the layout's order."""
    if blocked := parse_blocked(layout):
        return _unpack(memory, blocked, str(layout), channels)
    if channels is not None:
        raise LayoutError(f"channels={channels} is for blocked layouts, and {layout} is not one.")
    named = as_layout(layout, memory.shape)
    return relabel(apply(Permute(inverse(named.order)), memory), named)


def resize(x: sw.Tensor, sizes: ShapeLike) -> None:
    """Give `x` a new shape and new memory, keeping its leading elements in row-major order."""
    check_writable(x, "resize")
    if x.requires_grad:
        raise GradientError(f"cannot resize {x._form}, which requires gradients. Use x.detach().")
    shape = as_shape(sizes)
    if shape == x.shape:
        return
    resized = sw.zeros(shape, dtype=x.dtype, device=x.device)
    kept = min(x.size, resized.size)
    resized.reshape(-1)[:kept] = x.reshape(-1)[:kept]
    take_over(x, convert(resized, layout=x.layout if len(shape) == x.ndim else None))


def relabel(x: sw.Tensor, layout: Layout) -> sw.Tensor:
    """Return a view that is declared to have `layout`."""
    return apply(Relabel(layout, layout.axes), x)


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
        padded = sw.zeros(
            (batch, blocks * blocked.lanes, height, width),
            dtype=x.dtype,
            device=x.device,
            layout=x.layout,
        )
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
