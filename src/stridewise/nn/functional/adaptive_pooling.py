"""Pooling to a given size."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from stridewise.core.windows import Shares
from stridewise.nn.functional.arguments import apply_to_images, as_batch, per_axis
from stridewise.nn.functional.ranks import pool_signals, pool_volumes
from stridewise.tensors.autograd import tape
from stridewise.tensors.coercion import TensorLike, as_tensor
from stridewise.tensors.primitives.pooling import AdaptiveAveragePool, MaxPool, Pool
from stridewise.tensors.replay import replayed
from stridewise.tensors.tensor import Tensor

Sizes: TypeAlias = int | Sequence[int | None]


@replayed
def adaptive_avg_pool1d(input: TensorLike, output_size: Sizes) -> Tensor:
    """Average over windows that share the length as evenly as they can.

    Args:
        input: Signals of shape (N, C, L) or (C, L), in any layout.
        output_size: How many windows.

    Example:
        >>> F.adaptive_avg_pool1d([[1.0, 3.0, 7.0]], 2).tolist()
        [[2.0, 5.0]]
    """
    return _average(as_tensor(input), output_size, 1)


@replayed
def adaptive_avg_pool2d(input: TensorLike, output_size: Sizes) -> Tensor:
    """Average over windows that share each axis as evenly as they can.

    Args:
        input: Images of shape (N, C, H, W) or (C, H, W), in any layout.
        output_size: How many windows, on all axes or on each. None keeps an axis as it is.

    Example:
        >>> F.adaptive_avg_pool2d(sw.ones((3, 9, 7)), (2, None)).shape
        (3, 2, 7)
    """
    return _average(as_tensor(input), output_size, 2)


@replayed
def adaptive_avg_pool3d(input: TensorLike, output_size: Sizes) -> Tensor:
    """Average over windows that share each axis as evenly as they can.

    Args:
        input: Volumes of shape (N, C, D, H, W) or (C, D, H, W), in any layout.
        output_size: How many windows, on all axes or on each. None keeps an axis as it is.

    Example:
        >>> F.adaptive_avg_pool3d(sw.ones((3, 5, 9, 7)), 2).shape
        (3, 2, 2, 2)
    """
    return _average(as_tensor(input), output_size, 3)


@replayed
def adaptive_max_pool1d(input: TensorLike, output_size: Sizes) -> Tensor:
    """Take the maximum over windows that share the length as evenly as they can.

    Args:
        input: Signals of shape (N, C, L) or (C, L), in any layout.
        output_size: How many windows.

    Example:
        >>> F.adaptive_max_pool1d([[1.0, 3.0, 7.0]], 2).tolist()
        [[3.0, 7.0]]
    """
    return _maximum(as_tensor(input), output_size, 1)


@replayed
def adaptive_max_pool2d(input: TensorLike, output_size: Sizes) -> Tensor:
    """Take the maximum over windows that share each axis as evenly as they can.

    Args:
        input: Images of shape (N, C, H, W) or (C, H, W), in any layout.
        output_size: How many windows, on all axes or on each. None keeps an axis as it is.

    Example:
        >>> F.adaptive_max_pool2d(sw.ones((3, 9, 7)), (2, None)).shape
        (3, 2, 7)
    """
    return _maximum(as_tensor(input), output_size, 2)


@replayed
def adaptive_max_pool3d(input: TensorLike, output_size: Sizes) -> Tensor:
    """Take the maximum over windows that share each axis as evenly as they can.

    Args:
        input: Volumes of shape (N, C, D, H, W) or (C, D, H, W), in any layout.
        output_size: How many windows, on all axes or on each. None keeps an axis as it is.

    Example:
        >>> F.adaptive_max_pool3d(sw.ones((3, 5, 9, 7)), 2).shape
        (3, 2, 2, 2)
    """
    return _maximum(as_tensor(input), output_size, 3)


def _average(x: Tensor, output_size: Sizes, rank: int) -> Tensor:
    operation = f"adaptive_avg_pool{rank}d"
    sizes = _sizes(x, output_size, rank, operation)
    if max(sizes) == 1 and x.size:
        return x.mean(tuple(range(-rank, 0)), keepdims=True)
    return _pool(AdaptiveAveragePool, x, sizes, operation)


def _maximum(x: Tensor, output_size: Sizes, rank: int) -> Tensor:
    operation = f"adaptive_max_pool{rank}d"
    sizes = _sizes(x, output_size, rank, operation)
    # `max` would share a gradient among tied elements, where pooling gives it to the first.
    if max(sizes) == 1 and x.size and not tape.is_recorded(x):
        return x.max(tuple(range(-rank, 0)), keepdims=True)
    return _pool(lambda height, width: MaxPool(Shares(height), Shares(width)), x, sizes, operation)


def _sizes(x: Tensor, output_size: Sizes, rank: int, operation: str) -> tuple[int, ...]:
    present = as_batch(x, rank, operation).shape[2:]
    if isinstance(output_size, Sequence) and len(output_size) == rank:
        pairs = zip(output_size, present, strict=True)
        output_size = [now if wanted is None else wanted for wanted, now in pairs]
    return per_axis(output_size, "output_size", rank)  # type: ignore[arg-type]


def _pool(
    to_size: Callable[[int, int], Pool], x: Tensor, sizes: tuple[int, ...], operation: str
) -> Tensor:
    if len(sizes) == 1:
        return pool_signals(to_size(1, *sizes), x, operation)
    if len(sizes) == 2:
        return apply_to_images(to_size(*sizes), x)
    return pool_volumes(to_size(sizes[0], 1), to_size(*sizes[1:]), x, operation)
