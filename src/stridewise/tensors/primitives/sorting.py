"""The sorting primitive. Sorted values are gathered with it, which gives them their gradient."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stridewise.core import dtypes
from stridewise.core.dtypes import DType, NDArray
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Computation
from stridewise.tensors.primitives.signatures import common_dtype


@dataclass(frozen=True)
class ArgSort(Computation):
    """The positions that sort an axis. Ties keep their order, and NaN counts as largest."""

    name = "argsort"
    axis: int
    descending: bool

    def result(self, x: Form) -> Form:
        common_dtype([x.dtype], "biuf")
        return x.fresh(dtype=dtypes.int64)

    def operand_dtypes(self, result: Form, *inputs: Form) -> Sequence[DType]:
        return [inputs[0].dtype]

    def reference(self, x: NDArray) -> Any:
        if not self.descending:
            return np.argsort(x, self.axis, kind="stable")
        backwards = np.argsort(np.flip(x, self.axis), self.axis, kind="stable")
        return x.shape[self.axis] - 1 - np.flip(backwards, self.axis)
