"""Pooling, by windows that slide or to a given size."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from stridewise.core.errors import ArgumentError
from stridewise.core.shapes import as_integer
from stridewise.core.windows import Shares, Window
from stridewise.nn.functional.arguments import Pair, apply_to_images, as_batch, per_axis
from stridewise.nn.functional.ranks import pool_signals, pool_volumes
from stridewise.tensors.autograd import tape
from stridewise.tensors.coercion import TensorLike, as_tensor
from stridewise.tensors.primitives.pooling import AdaptiveAveragePool, AveragePool, MaxPool, Pool
from stridewise.tensors.replay import replayed
from stridewise.tensors.tensor import Tensor

Sizes: TypeAlias = int | Sequence[int | None]

_WHOLE = Window(1)  # for an axis of size 1


@replayed
def max_pool2d(
    input: TensorLike,
    kernel_size: Pair,
    stride: Pair | None = None,
    padding: Pair = 0,
    dilation: Pair = 1,
    ceil_mode: bool = False,
) -> Tensor:
    """Return the largest element of each window.

    Args:
        input: Images of shape (N, C, H, W) or (C, H, W), in any layout.
        kernel_size: The window's size. This and the next three are a number or (height, width).
        stride: The step between windows; `kernel_size` by default.
        padding: How far windows may overhang each side: at most half of `kernel_size`.
        dilation: The step between a window's elements.
        ceil_mode: Whether a last window that only partly fits counts.

    Example:
        >>> F.max_pool2d(sw.arange(16.0).reshape(1, 4, 4), 2).tolist()
        [[[5.0, 7.0], [13.0, 15.0]]]
    """
    rows, columns = _windows(kernel_size, stride, padding, dilation, ceil_mode)
    return apply_to_images(MaxPool(rows, columns), input)


@replayed
def avg_pool2d(
    input: TensorLike,
    kernel_size: Pair,
    stride: Pair | None = None,
    padding: Pair = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """Return the mean of each window. `stride` defaults to the window's size."""
    _check_divisor(divisor_override, "avg_pool2d")
    rows, columns = _windows(kernel_size, stride, padding, 1, ceil_mode)
    pooling = AveragePool(rows, columns, bool(count_include_pad), divisor_override)
    return apply_to_images(pooling, input)


@replayed
def max_pool1d(
    input: TensorLike,
    kernel_size: Pair,
    stride: Pair | None = None,
    padding: Pair = 0,
    dilation: Pair = 1,
    ceil_mode: bool = False,
) -> Tensor:
    """Return the largest element of each window.

    Args:
        input: Signals of shape (N, C, L) or (C, L), in any layout.
        kernel_size, stride, padding, dilation, ceil_mode: As for `max_pool2d`, for one axis.

    Example:
        >>> F.max_pool1d([[1.0, 3.0, 2.0, 0.0]], 2).tolist()
        [[3.0, 2.0]]
    """
    (window,) = _windows(kernel_size, stride, padding, dilation, ceil_mode, rank=1)
    return pool_signals(MaxPool(_WHOLE, window), input, "max_pool1d")


@replayed
def avg_pool1d(
    input: TensorLike,
    kernel_size: Pair,
    stride: Pair | None = None,
    padding: Pair = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """Return the mean of each window.

    Args:
        input: Signals of shape (N, C, L) or (C, L), in any layout.
        kernel_size, stride, padding, ceil_mode: As for `max_pool2d`, for one axis.
        count_include_pad: Whether padding counts as zeros, or is left out.

    Example:
        >>> F.avg_pool1d([[1.0, 3.0, 2.0, 0.0]], 2).tolist()
        [[2.0, 1.0]]
    """
    (window,) = _windows(kernel_size, stride, padding, 1, ceil_mode, rank=1)
    pooling = AveragePool(_WHOLE, window, bool(count_include_pad), None)
    return pool_signals(pooling, input, "avg_pool1d")


@replayed
def max_pool3d(
    input: TensorLike,
    kernel_size: Pair,
    stride: Pair | None = None,
    padding: Pair = 0,
    dilation: Pair = 1,
    ceil_mode: bool = False,
) -> Tensor:
    """Return the largest element of each window.

    Args:
        input: Volumes of shape (N, C, D, H, W) or (C, D, H, W), in any layout.
        kernel_size, stride, padding, dilation, ceil_mode: As for `max_pool2d`, for three axes.

    Example:
        >>> F.max_pool3d(sw.arange(8.0).reshape(1, 2, 2, 2), 2).tolist()
        [[[[7.0]]]]
    """
    depth, rows, columns = _windows(kernel_size, stride, padding, dilation, ceil_mode, rank=3)
    return pool_volumes(MaxPool(depth, _WHOLE), MaxPool(rows, columns), input, "max_pool3d")


@replayed
def avg_pool3d(
    input: TensorLike,
    kernel_size: Pair,
    stride: Pair | None = None,
    padding: Pair = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """Return the mean of each window.

    Args:
        input: Volumes of shape (N, C, D, H, W) or (C, D, H, W), in any layout.
        kernel_size, stride, padding, ceil_mode: As for `max_pool2d`, for three axes.
        count_include_pad: Whether padding counts as zeros, or is left out.
        divisor_override: What to divide each sum by, in place of the count.

    Example:
        >>> F.avg_pool3d(sw.arange(8.0).reshape(1, 2, 2, 2), 2).tolist()
        [[[[3.5]]]]
    """
    _check_divisor(divisor_override, "avg_pool3d")
    depth, rows, columns = _windows(kernel_size, stride, padding, 1, ceil_mode, rank=3)
    counts_padding = bool(count_include_pad)
    in_depth = AveragePool(depth, _WHOLE, counts_padding, divisor_override)
    in_slices = AveragePool(rows, columns, counts_padding, None if divisor_override is None else 1)
    return pool_volumes(in_depth, in_slices, input, "avg_pool3d")


def _check_divisor(divisor: int | None, operation: str) -> None:
    if divisor is not None and as_integer(divisor, "divisor_override") == 0:
        raise ArgumentError(f"{operation}: divisor_override must not be 0.")


def _windows(
    size: Pair, stride: Pair | None, padding: Pair, dilation: Pair, ceil_mode: bool, rank: int = 2
) -> list[Window]:
    sizes, paddings = per_axis(size, "kernel_size", rank), per_axis(padding, "padding", rank, 0)
    if any(2 * amount > side for amount, side in zip(paddings, sizes, strict=True)):
        raise ArgumentError(f"padding {padding} is more than half of kernel_size {size}.")
    strides = sizes if stride is None else per_axis(stride, "stride", rank)
    options = zip(sizes, strides, paddings, per_axis(dilation, "dilation", rank), strict=True)
    return [
        Window(side, step, (pad, pad), gap, bool(ceil_mode)) for side, step, pad, gap in options
    ]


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
