"""Pooling."""

from collections.abc import Sequence

from stridewise.core.errors import ArgumentError
from stridewise.core.shapes import as_integer
from stridewise.core.windows import Window
from stridewise.nn.functional.arguments import Pair, apply_to_images, as_pair
from stridewise.tensors.coercion import TensorLike, as_tensor
from stridewise.tensors.primitives.pooling import AdaptiveAveragePool, AveragePool, MaxPool
from stridewise.tensors.tensor import Tensor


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
    if divisor_override is not None and as_integer(divisor_override, "divisor_override") == 0:
        raise ArgumentError("avg_pool2d: divisor_override must not be 0.")
    rows, columns = _windows(kernel_size, stride, padding, 1, ceil_mode)
    pooling = AveragePool(rows, columns, bool(count_include_pad), divisor_override)
    return apply_to_images(pooling, input)


def adaptive_avg_pool2d(input: TensorLike, output_size: int | Sequence[int | None]) -> Tensor:
    """Average over as many windows as `output_size` says; None keeps an axis as it is."""
    x = as_tensor(input)
    if isinstance(output_size, Sequence) and len(output_size) == 2 and x.ndim > 1:
        sizes = zip(output_size, x.shape[-2:], strict=True)
        output_size = [now if wanted is None else wanted for wanted, now in sizes]
    height, width = as_pair(output_size, "output_size")  # type: ignore[arg-type]
    if (height, width) == (1, 1) and x.ndim in (3, 4) and x.size:
        return x.mean((-2, -1), keepdims=True)
    return apply_to_images(AdaptiveAveragePool(height, width), x)


def _windows(
    size: Pair, stride: Pair | None, padding: Pair, dilation: Pair, ceil_mode: bool
) -> list[Window]:
    sizes, paddings = as_pair(size, "kernel_size"), as_pair(padding, "padding", least=0)
    if any(2 * amount > side for amount, side in zip(paddings, sizes, strict=True)):
        raise ArgumentError(f"padding {padding} is more than half of kernel_size {size}.")
    strides = sizes if stride is None else as_pair(stride, "stride")
    options = zip(sizes, strides, paddings, as_pair(dilation, "dilation"), strict=True)
    return [
        Window(side, step, (pad, pad), gap, bool(ceil_mode)) for side, step, pad, gap in options
    ]
