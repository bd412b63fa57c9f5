"""Changing how a tensor is stored: its device, dtype, layout and pool."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from stridewise.backends.registry import DeviceLike, as_device
from stridewise.backends.user_pool import PoolLike, holds, using
from stridewise.core.dtypes import DTypeLike, as_dtype
from stridewise.core.layout import Layout, LayoutLike, as_layout
from stridewise.tensors.calls import recent, remember
from stridewise.tensors.dispatch import apply, run, transfer
from stridewise.tensors.form import Form, dense_form
from stridewise.tensors.primitives.copies import Copy
from stridewise.tensors.primitives.views import Relabel

if TYPE_CHECKING:
    from stridewise.tensors.tensor import Tensor

_HASHABLE_LAYOUTS = frozenset([type(None), str, Layout])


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
    if device is None and pool is ...:
        if not copy and layout is None and (dtype is None or dtype is now.dtype):
            return x
        if (dtype is None or isinstance(dtype, np.dtype)) and type(layout) in _HASHABLE_LAYOUTS:
            # Layouts that are spelled differently compare equal, so the key has the letters.
            spelling = (layout._axes, layout._order) if type(layout) is Layout else layout
            arguments = (convert, dtype, spelling, now)
            call = recent.get(arguments) or remember(
                arguments, Copy(_goal(now, None, dtype, layout)), now
            )
            return run(call, (x,)) if copy or _differ(call.result, now) else x
    goal = _goal(now, device, dtype, layout)
    if not (copy or _differ(goal, now)) and holds(pool, x._buffer.pool, goal.device):
        return x
    with using(pool, goal.device):
        if goal.device is not now.device:
            x = transfer(x, goal.device, goal.dtype)
            if (x.dtype, x.layout) == (goal.dtype, goal.layout):
                return x
        return apply(Copy(goal), x)


def _goal(
    now: Form, device: DeviceLike | None, dtype: DTypeLike | None, layout: LayoutLike | None
) -> Form:
    """Return the form of a copy."""
    return dense_form(
        now.device if device is None else as_device(device),
        now.dtype if dtype is None else as_dtype(dtype),
        now.shape,
        now.layout if layout is None else as_layout(layout, now.shape),
    )


def _differ(goal: Form, now: Form) -> bool:
    return goal.dtype != now.dtype or goal.device is not now.device or goal.layout != now.layout


def relabel(x: Tensor, layout: Layout) -> Tensor:
    """Return a view that is declared to have `layout`."""
    return apply(Relabel(layout, layout.axes), x)
