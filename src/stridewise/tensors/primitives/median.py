"""The median, by selection."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

import stridewise as sw
from stridewise.core.dtypes import NDArray
from stridewise.core.layout import drop_axes
from stridewise.core.promotion import floating
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Computation, Gradients
from stridewise.tensors.primitives.signatures import common_dtype

_LONGEST_SORTED = 256  # elements; NumPy sorts that many in registers, faster than it selects


@dataclass(frozen=True)
class Median(Computation):
    """The middle element along the last axis, or the mean of the two; NaN if there is one."""

    name = "median"

    def result(self, x: Form) -> Form:
        dtype = floating(common_dtype([x.dtype], "biuf"))
        return x.fresh(x.shape[:-1], dtype, drop_axes(x.layout, [x.ndim - 1]))

    def reference(self, x: NDArray) -> Any:
        count, half = x.shape[-1], x.shape[-1] // 2
        if count == 0:
            return np.nan
        x = x.copy()  # row-major, which NumPy's vectorised routines need
        if count <= _LONGEST_SORTED:
            x.sort()
            largest = x[..., -1]
        else:
            x.partition(half)
            largest = x[..., half:].max(-1)
        middle = x[..., half]
        if count % 2 == 0:
            low = x[..., half - 1] if count <= _LONGEST_SORTED else x[..., :half].max(-1)
            total = low + middle
            middle = np.where(np.isinf(total), low / 2 + middle / 2, total / 2)
        return np.where(np.isnan(largest), largest, middle)

    def gradients(self, x: Form) -> Gradients:
        count = x.shape[-1]

        def rule(grad: sw.Tensor, x: sw.Tensor) -> sw.Tensor:
            """Each of the middle two has a half, which equal elements share."""
            ordered = sw.sort(x.detach())
            halves = []
            for place in ((count - 1) // 2, count // 2):
                chosen = x == ordered[..., place : place + 1]
                share = grad[..., None] / (2 * chosen.sum(-1, keepdims=True))
                halves.append(sw.where(chosen, share, 0))
            return halves[0] + halves[1]

        return [rule]
