"""Changing how a tensor is stored: its device, dtype, layout and pool."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from stridewise.backends.registry import DeviceLike, as_device
from stridewise.backends.user_pool import PoolLike, holds, using
from stridewise.core.dtypes import DTypeLike, as_dtype
from stridewise.core.layout import Layout, LayoutLike, as_layout
from stridewise.tensors.dispatch import apply, transfer
from stridewise.tensors.form import Form, dense_form
from stridewise.tensors.primitives.copies import Copy
from stridewise.tensors.primitives.views import Relabel

if TYPE_CHECKING:
    from stridewise.tensors.tensor import Tensor


def convert(
    x: Tensor,
    device: DeviceLike | None = None,
    dtype: DTypeLike | None = None,
    layout: LayoutLike | None = None,
    copy: bool = False,
    pool: PoolLike = ...,
) -> Tensor:
    """Return `x` with whatever is given changed in one pass, or `x` itself if nothing changes."""
    now = x._form
    if device is None and pool is ... and (layout is None or type(layout) is str):
        if not copy and layout is None and (dtype is None or dtype is now.dtype):
            return x
        if dtype is None or isinstance(dtype, np.dtype):
            unchanged, primitive = _copy_on_the_device(now, dtype, layout)
            return x if unchanged and not copy else apply(primitive, x)
    unchanged, goal = _goal(now, device, dtype, layout)
    if unchanged and not copy and holds(pool, x._buffer.pool, goal.device):
        return x
    with using(pool, goal.device):
        if goal.device is not now.device:
            x = transfer(x, goal.device, goal.dtype)
            if (x.dtype, x.layout) == (goal.dtype, goal.layout):
                return x
        return apply(Copy(goal), x)


def _goal(
    now: Form, device: DeviceLike | None, dtype: DTypeLike | None, layout: LayoutLike | None
) -> tuple[bool, Form]:
    """Return whether nothing changes, and the form of a copy."""
    goal = dense_form(
        now.device if device is None else as_device(device),
        now.dtype if dtype is None else as_dtype(dtype),
        now.shape,
        now.layout if layout is None else as_layout(layout, now.shape),
    )
    return (goal.device, goal.dtype, goal.layout) == (now.device, now.dtype, now.layout), goal


@lru_cache(maxsize=1024, typed=True)
def _copy_on_the_device(
    now: Form, dtype: DTypeLike | None, layout: str | None
) -> tuple[bool, Copy]:
    unchanged, goal = _goal(now, None, dtype, layout)
    return unchanged, Copy(goal)


def relabel(x: Tensor, layout: Layout) -> Tensor:
    """Return a view that is declared to have `layout`."""
    return apply(Relabel(layout, layout.axes), x)
