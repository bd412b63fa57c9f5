"""Choosing among a detector's boxes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stridewise.core import dtypes
from stridewise.core.dtypes import DType, NDArray
from stridewise.core.errors import ShapeError
from stridewise.core.layout import row_major
from stridewise.nn.functional.arguments import as_option, check_fraction, widened
from stridewise.ops.sorting import argsort
from stridewise.plans import boxes as operations
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.tensors.coercion import TensorLike, as_tensors
from stridewise.tensors.dispatch import apply
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Computation
from stridewise.tensors.tensor import Tensor

_WORK_PER_BOX = 8192  # the reference makes a dozen calls of NumPy for each


@dataclass(frozen=True)
class Suppress(Computation):
    """Whether each of the boxes (4, count), best first, is clear of the better ones that stay."""

    name = "nms"

    def result(self, sides: Form, threshold: Form) -> Form:
        """Return the form of the verdicts."""
        return sides.fresh(sides.shape[1:], dtypes.bool_, row_major(1))

    def operand_dtypes(self, result: Form, *inputs: Form) -> Sequence[DType]:
        """Return those of the inputs."""
        return [x.dtype for x in inputs]

    def reference(self, sides: NDArray, threshold: NDArray) -> NDArray:
        """Return the verdicts."""
        low, high = sides[:2], sides[2:]
        areas, stays = (high - low).prod(0), np.ones(sides.shape[1], bool)
        for i in filter(stays.__getitem__, range(len(stays))):
            extents = np.minimum(high, high[:, i, None]) - np.maximum(low, low[:, i, None])
            common = np.maximum(extents, 0).prod(0)
            stays[i + 1 :] &= ~(common / (areas[i] + areas - common) > threshold)[i + 1 :]
        return stays

    def plan(self, plan: Plan, out: Operand, sides: Operand, threshold: Operand) -> None:
        """Add the operation."""
        plan.add(operations.Suppress(out, sides, threshold))

    def work(self, result: Form, *inputs: Form) -> int:
        """Estimate the reference's cost."""
        return _WORK_PER_BOX * result.size


def nms(boxes: TensorLike, scores: TensorLike, iou_threshold: float) -> Tensor:
    """Return the positions of the boxes that no better one suppresses, best first.

    The result's size depends on the values, so the host works it out, outside `compile`.

    Args:
        boxes: Corners (N, 4), each row being x1, y1, x2, y2, with x1 <= x2 and y1 <= y2.
        scores: A vector (N,). Of equal scores, the first counts as better.
        iou_threshold: A box that stays suppresses those whose intersection over union is above it.

    Example:
        >>> F.nms([[0, 0, 4, 4], [0, 0, 4, 5], [6, 6, 8, 8]], [0.8, 0.9, 0.7], 0.5).tolist()
        [1, 2]
    """
    corners, ranks = as_tensors(boxes, scores)
    if ranks.ndim != 1 or corners.shape != (len(ranks), 4):
        raise ShapeError(
            f"nms: boxes and scores must be (N, 4) and (N,), not {corners.shape} and {ranks.shape}."
        )
    check_fraction("nms: iou_threshold", iou_threshold)
    order = argsort(ranks.detach().to("cpu"), descending=True)
    sides = widened(corners.detach()).to("cpu")[order].T.to(layout=row_major(2))
    stays = apply(Suppress(), sides, as_option("nms: iou_threshold", iou_threshold, sides))
    return order[stays].to(corners.device)
