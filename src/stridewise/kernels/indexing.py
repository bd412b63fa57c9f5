"""What the schedules of indexing share on any device: failing on an index, and lining up axes."""

from collections.abc import Callable, Sequence
from functools import partial

from stridewise.core.errors import BoundsError
from stridewise.core.shapes import broadcast_shapes
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan


def out_of_bounds(size: int, index: int) -> BoundsError:
    """Return the error for an index that is not on an axis."""
    return BoundsError(f"index {index} is out of bounds for an axis of size {size}.")


def failure_of(plan: Plan, indices: Operand, error: Callable[[int], Exception]) -> Operand:
    """Return the words of a check on indices, which are signed whatever the indices are."""
    return plan.check(partial(_unsigned, error) if indices.dtype.kind == "u" else error)


def _unsigned(error: Callable[[int], Exception], word: int) -> Exception:
    return error(word % (1 << 64))


class Selection:
    """Views in the shape (1, *picked, *rest) of `x[indices]`, which has an axis at least."""

    def __init__(self, x: Operand, indices: Sequence[Operand]) -> None:
        self.count, self.rest = len(indices), x.shape[len(indices) :]
        self.picked = (1, *broadcast_shapes(*(index.shape for index in indices)))
        self.shape = (*self.picked, *self.rest)

    def by_index(self, x: Operand) -> Operand:
        """Return an operand of the indices' shape, repeated over the rest."""
        return x.view(self.shape, (*x.broadcast(self.picked).strides, *(0,) * len(self.rest)))

    def by_rest(self, x: Operand) -> Operand:
        """Return the axes of an operand that are not indexed, repeated over the indices."""
        rest = x.strides[self.count :] or (0,) * len(self.rest)
        return x.view(self.shape, (*(0,) * len(self.picked), *rest))
