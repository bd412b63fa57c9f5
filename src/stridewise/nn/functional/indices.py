"""Operations that take indices of classes or of rows, which do not count from the end."""

from functools import lru_cache
from typing import Any

import numpy as np

from stridewise.core import dtypes
from stridewise.core.dtypes import NDArray
from stridewise.core.errors import ArgumentError, BoundsError, ShapeError
from stridewise.core.layout import insert_axes
from stridewise.core.shapes import as_integer
from stridewise.ir.values import Value
from stridewise.ops.checked import CheckIndices, checked_indices, require_integers
from stridewise.ops.indexing import take
from stridewise.ops.searching import where
from stridewise.plans.maps import plan_map
from stridewise.plans.operands import Operand, positions
from stridewise.plans.plan import Plan
from stridewise.tensors.coercion import TensorLike, as_tensor
from stridewise.tensors.dispatch import apply
from stridewise.tensors.form import Form
from stridewise.tensors.primitives.gathering import Gather
from stridewise.tensors.tensor import Tensor


class OneHot(CheckIndices):
    """Checked classes as rows of `count` elements, which are 1 at the class and 0 elsewhere."""

    name = "one_hot"

    def result(self, indices: Form) -> Form:
        """Return the form with the new last axis."""
        layout = insert_axes(indices.layout, [indices.ndim])
        return indices.fresh((*indices.shape, self.count), dtypes.int64, layout)

    def reference(self, indices: NDArray) -> Any:
        """Compare each class with all."""
        return super().reference(indices)[..., None] == np.arange(self.count)

    def plan(self, plan: Plan, out: Operand, indices: Operand) -> None:
        """Add the check, and the comparison."""
        classes = plan.temporary(dtypes.int64, (*indices.shape, 1))
        super().plan(plan, classes.without([len(indices.shape)]), indices)
        plan_map(plan, _is_equal, out, [classes, positions((self.count,))], [dtypes.int64] * 2)


def _is_equal(a: Value, b: Value) -> Value:
    return a.equals(b)


class Lookup(Gather):
    """The rows of a table, which do not count from the end."""

    name = "embedding"

    def reference(self, out: NDArray, key: tuple[NDArray, ...], x: NDArray) -> None:
        """Check the indices, and gather."""
        super().reference(out, (_row_check(len(x)).reference(*key),), x)

    def plan(self, plan: Plan, out: Operand, x: Operand, *indices: Operand) -> None:
        """Add the check, and the gathering."""
        rows = plan.temporary(dtypes.int64, indices[0].shape)
        _row_check(x.shape[0]).plan(plan, rows, *indices)
        super().plan(plan, out, x, rows)


@lru_cache
def _row_check(count: int) -> CheckIndices:
    return CheckIndices("embedding: row", count, None)


_one_hot, _LOOKUP = lru_cache(OneHot), Lookup()


def embedding(input: TensorLike, weight: TensorLike, padding_idx: int | None = None) -> Tensor:
    """Look up rows of a (count, features) table. The row `padding_idx` gets no gradient."""
    table = as_tensor(weight)
    if table.ndim != 2:
        raise ShapeError(f"embedding: weight must be (count, features), not {table.shape}.")
    indices, form = as_tensor(input), table._form
    if indices.dtype.kind == "i" and indices.device is form.device and form.size:
        rows = apply(_LOOKUP, table, indices)
    else:
        indices = checked_indices(indices, len(table), "embedding", "row")
        rows = take(table, indices, axis=0)
    if padding_idx is None:
        return rows
    is_padding = indices.to(dtype=dtypes.int64)[..., None] == padding_row(padding_idx, len(table))
    return where(is_padding, rows.detach(), rows)


def padding_row(padding_idx: int, count: int) -> int:
    """Return `padding_idx` counted from the front."""
    if not -count <= as_integer(padding_idx, "padding_idx") < count:
        raise BoundsError(f"padding_idx {padding_idx} is out of range for {count} rows.")
    return int(padding_idx) % count


def one_hot(tensor: TensorLike, num_classes: int = -1) -> Tensor:
    """Return int64 with a new last axis, which is 1 at each class and 0 elsewhere.

    By default the largest class decides the length of that axis, which cannot be traced.
    """
    classes, count = as_tensor(tensor), as_integer(num_classes, "num_classes")
    if count == -1 and classes.size:
        count = max(int(classes.max()), 0) + 1 if classes.dtype.kind in "iu" else 1
    if count < 1:
        raise ArgumentError(
            f"one_hot: num_classes must be positive for shape {classes.shape}, not {num_classes}."
        )
    require_integers(classes, "one_hot", "class")
    return apply(_one_hot("one_hot: class", count, None), classes)
