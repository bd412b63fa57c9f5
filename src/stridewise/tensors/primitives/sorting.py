"""Sorting and searching. Sorted values are gathered by position, which gives them a gradient."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from stridewise.core import dtypes
from stridewise.core.dtypes import DType, NDArray
from stridewise.core.errors import ShapeError
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Computation
from stridewise.tensors.primitives.signatures import common_dtype, comparing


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


class _Lookup(Computation):
    """A search for each element of `x` in `table`, compared as `equal` would."""

    def operand_dtypes(self, result: Form, *inputs: Form) -> Sequence[DType]:
        return comparing()([x.dtype for x in inputs]).operands


@dataclass(frozen=True)
class SearchSorted(_Lookup):
    """Where each element would be inserted in an ascending table."""

    name = "searchsorted"
    side: Literal["left", "right"]

    def result(self, x: Form, table: Form) -> Form:
        common_dtype([x.dtype, table.dtype], "biuf")
        if table.ndim != 1:
            raise ShapeError(f"the sorted table must have one axis, not {table.ndim}.")
        return x.fresh(dtype=dtypes.int64)

    def reference(self, x: NDArray, table: NDArray) -> Any:
        return np.searchsorted(table, x, self.side)


@dataclass(frozen=True)
class IsIn(_Lookup):
    """Whether each element is in a table."""

    name = "isin"

    def result(self, x: Form, table: Form) -> Form:
        common_dtype([x.dtype, table.dtype], "biufc")
        return x.fresh(dtype=dtypes.bool_)

    def reference(self, x: NDArray, table: NDArray) -> Any:
        return np.isin(x, table)
