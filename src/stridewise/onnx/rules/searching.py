"""Finding the largest, the distinct and the nonzero elements."""

from collections.abc import Callable
from math import prod

import stridewise as sw
from stridewise.onnx.registry import Int, Nature, rule
from stridewise.tensors.tensor import Tensor


def _position_of(find: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def position(
        x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
    ) -> Tensor:
        if not select_last_index:
            return find(x, axis, keepdims=bool(keepdims))
        return x.shape[axis] - 1 - find(sw.flip(x, axis), axis, keepdims=bool(keepdims))

    return position


rule("ArgMax")(_position_of(sw.argmax))
rule("ArgMin")(_position_of(sw.argmin))


@rule("TopK")
def top_k(
    x: Tensor, k: Int, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[Tensor, ...]:
    """Without `sorted`, any order will do."""
    return tuple(sw.top_k(x, k, axis=axis, largest=bool(largest)))


@rule("NonZero", since=9, nature=Nature.EAGER)
def non_zero(x: Tensor) -> Tensor:
    return sw.stack(sw.nonzero(x)) if x.ndim else non_zero(x[None])[:0]


@rule("Compress", since=9, nature=Nature.EAGER)
def compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    (chosen,) = sw.nonzero(condition[: x.size if axis is None else x.shape[axis]])
    return sw.take(x, chosen, axis)


@rule("Unique", since=11, nature=Nature.EAGER)
def unique(x: Tensor, *, axis: int | None = None, sorted: int = 1) -> tuple[Tensor, ...]:
    keys = x.ravel() if axis is None else _ranks(sw.moveaxis(x.detach(), axis, 0))
    _, firsts, inverse, counts = sw.unique_all(keys)
    if not sorted:
        order = sw.argsort(firsts)
        firsts, inverse, counts = firsts[order], sw.argsort(order)[inverse], counts[order]
    return sw.take(x, firsts, axis), firsts, inverse, counts


def _ranks(rows: Tensor) -> Tensor:
    """Return an integer for each row that orders it as a dictionary would."""
    ranks = sw.unique_inverse(rows.reshape(len(rows), prod(rows.shape[1:]))).inverse_indices
    while ranks.shape[1] != 1:  # each pair of columns becomes one
        ranks = sw.pad(ranks, ((0, 0), (0, ranks.shape[1] % 2 if ranks.shape[1] else 2)))
        ranks = sw.unique_inverse(ranks[:, ::2] * ranks.size + ranks[:, 1::2]).inverse_indices
    return ranks[:, 0]
