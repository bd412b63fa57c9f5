"""Checking indices of classes, rows or bins, which do not count from the end."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from stridewise.core import dtypes
from stridewise.core.dtypes import NDArray
from stridewise.core.errors import BoundsError, DTypeError
from stridewise.plans import indexing
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.tensors.dispatch import apply
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Computation
from stridewise.tensors.tensor import Tensor


@dataclass(frozen=True)
class CheckIndices(Computation):
    """Its input as int64, if each element is from 0 to `count` - 1 or is `ignored`.

    As a primitive, the check runs wherever the values are, and so in a traced function too.
    """

    name = "check_indices"
    is_composite = True
    subject: str
    count: int
    ignored: int | None

    def result(self, indices: Form) -> Form:
        """Return the form of the checked indices."""
        return indices.fresh(dtype=dtypes.int64)

    def reference(self, indices: NDArray) -> NDArray:
        """Return the indices, or name one that is out of range, as the kernels do."""
        wrong = indices.astype(dtypes.uint64) >= self.count  # and so are negative ones
        if self.ignored is not None:
            wrong &= indices != self.ignored
        if np.count_nonzero(wrong):
            lowest, highest = indices[wrong].min(), indices[wrong].max()
            raise self._error(lowest if lowest < 0 else highest)
        return indices

    def _error(self, index: int) -> BoundsError:
        return BoundsError(
            f"{self.subject} {index} is out of range: there are {self.count}, counted from 0."
        )

    def has_kernel(self, result: Form, *inputs: Form) -> bool:
        """Whether some index is in range."""
        return self.count > 0

    def is_exact(self, result: Form, *inputs: Form) -> bool:
        """Whether NumPy may serve a new shape, as it always may."""
        return True

    def plan(self, plan: Plan, out: Operand, indices: Operand) -> None:
        """Add the check."""
        plan.add(indexing.CheckIndices(out, indices, self.count, self._error, False, self.ignored))

    def numpy_function(self, result: Form, *inputs: Form) -> Callable[..., Any]:
        """Check before the cast, which would wrap the largest unsigned values."""
        return lambda indices, out: out.__setitem__(..., self.reference(indices))


def checked_indices(
    indices: Tensor, count: int, operation: str, noun: str, ignored: int | None = None
) -> Tensor:
    """Return `indices` as int64, or raise if one is not among `count` things called `noun`."""
    require_integers(indices, operation, noun)
    return apply(_check(f"{operation}: {noun}", count, ignored), indices)


_check = lru_cache(CheckIndices)


def require_integers(indices: Tensor, operation: str, noun: str) -> None:
    """Refuse indices of another dtype."""
    if indices.dtype.kind not in "iu" and indices.size:
        raise DTypeError(f"{operation}: {noun} indices must be integers, not {indices._form}.")
