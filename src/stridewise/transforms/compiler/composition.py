"""Seeing through a view: the algebra under fusion and the choice of layouts."""

from collections.abc import Sequence

from stridewise.core.strides import merge_axes
from stridewise.plans.operands import Operand


def compose(view: Operand, whole: Operand, others: Sequence[Operand]) -> list[Operand] | None:
    """Do to `others`, which have the shape of `whole`, whatever turned `whole` into `view`.

    `view` lies in the memory of `whole`. The answer is None where strides cannot express it, as
    when `view` merges axes that one of the others keeps apart.
    """
    order = whole.order
    sizes, (steps, *other_steps) = merge_axes(
        whole.permuted(*order).shape, *(x.permuted(*order).strides for x in (whole, *others))
    )
    if view.dtype != whole.dtype or min(steps, default=1) <= 0:
        return None

    first, rest = [], (view.offset - whole.offset) // whole.dtype.itemsize
    for step in steps:
        coordinate, rest = divmod(rest, step)
        first.append(coordinate)
    # Each axis of the view must move along one axis of the whole, and stay within it.
    moves, lowest, highest = [], list(first), list(first)
    for size, stride in zip(view.shape, view.strides, strict=True):
        move = [0] * len(steps)
        if size > 1 and stride:
            axis = next((i for i, step in enumerate(steps) if step <= abs(stride)), None)
            if axis is None or stride % steps[axis]:
                return None
            move[axis] = stride // steps[axis]
            (highest if stride > 0 else lowest)[axis] += move[axis] * (size - 1)
        moves.append(move)
    if rest or any(
        low < 0 or high >= size for low, high, size in zip(lowest, highest, sizes, strict=True)
    ):
        return None
    return [
        x.view(view.shape, [_dot(move, strides) for move in moves])._replace(
            offset=x.offset + _dot(first, strides) * x.dtype.itemsize
        )
        for x, strides in zip(others, other_steps, strict=True)
    ]


def _dot(coordinates: Sequence[int], strides: Sequence[int]) -> int:
    return sum(i * stride for i, stride in zip(coordinates, strides, strict=True))
