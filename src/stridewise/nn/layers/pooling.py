"""Pooling layers."""

from collections.abc import Callable
from typing import ClassVar

from stridewise.nn import functional as F
from stridewise.nn.functional.arguments import Pair
from stridewise.nn.functional.pooling import Sizes
from stridewise.nn.module import Module
from stridewise.tensors.coercion import TensorLike
from stridewise.tensors.tensor import Tensor


class _MaxPool(Module):
    _function: ClassVar[Callable[..., Tensor]]

    def __init__(
        self,
        kernel_size: Pair,
        stride: Pair | None = None,
        padding: Pair = 0,
        dilation: Pair = 1,
        *,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride, self.padding = kernel_size, stride, padding
        self.dilation, self.ceil_mode = dilation, ceil_mode

    def forward(self, input: TensorLike) -> Tensor:
        return type(self)._function(
            input, self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode
        )


class MaxPool1d(_MaxPool):
    """Applies `F.max_pool1d`.

    Args:
        kernel_size, stride, padding, dilation, ceil_mode: As for that function.

    Example:
        >>> sw.nn.MaxPool1d(2)(sw.ones((1, 3, 8))).shape
        (1, 3, 4)
    """

    _function = F.max_pool1d


class MaxPool2d(_MaxPool):
    """Applies `F.max_pool2d` to (N, C, H, W) or (C, H, W).

    Args:
        kernel_size: The window's size. This and the next three are a number or (height, width).
        stride: The step between windows; `kernel_size` by default.
        padding: How far windows may overhang each side: at most half of `kernel_size`.
        dilation: The step between a window's elements.
        ceil_mode: Whether a last window that only partly fits counts.

    Example:
        >>> sw.nn.MaxPool2d(2)(sw.ones((1, 3, 8, 8))).shape
        (1, 3, 4, 4)
    """

    _function = F.max_pool2d


class MaxPool3d(_MaxPool):
    """Applies `F.max_pool3d`.

    Args:
        kernel_size, stride, padding, dilation, ceil_mode: As for that function.

    Example:
        >>> sw.nn.MaxPool3d(2)(sw.ones((1, 3, 8, 8, 8))).shape
        (1, 3, 4, 4, 4)
    """

    _function = F.max_pool3d


class AvgPool1d(Module):
    """Applies `F.avg_pool1d`.

    Args:
        kernel_size, stride, padding, ceil_mode, count_include_pad: As for that function.

    Example:
        >>> sw.nn.AvgPool1d(2)(sw.ones((1, 3, 8))).shape
        (1, 3, 4)
    """

    def __init__(
        self,
        kernel_size: Pair,
        stride: Pair | None = None,
        padding: Pair = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        super().__init__()
        self.kernel_size = kernel_size
        self.stride = stride
        self.padding = padding
        self.ceil_mode = ceil_mode
        self.count_include_pad = count_include_pad

    def forward(self, input: TensorLike) -> Tensor:
        return F.avg_pool1d(
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            self.ceil_mode,
            self.count_include_pad,
        )


class _AvgPool(Module):
    _function: ClassVar[Callable[..., Tensor]]

    def __init__(
        self,
        kernel_size: Pair,
        stride: Pair | None = None,
        padding: Pair = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride, self.padding = kernel_size, stride, padding
        self.ceil_mode, self.count_include_pad = ceil_mode, count_include_pad
        self.divisor_override = divisor_override

    def forward(self, input: TensorLike) -> Tensor:
        return type(self)._function(
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            self.ceil_mode,
            self.count_include_pad,
            self.divisor_override,
        )


class AvgPool2d(_AvgPool):
    """Applies `F.avg_pool2d`."""

    _function = F.avg_pool2d


class AvgPool3d(_AvgPool):
    """Applies `F.avg_pool3d`.

    Args:
        kernel_size, stride, padding: As for that function.
        ceil_mode, count_include_pad, divisor_override: Likewise.

    Example:
        >>> sw.nn.AvgPool3d(2)(sw.ones((1, 3, 8, 8, 8))).shape
        (1, 3, 4, 4, 4)
    """

    _function = F.avg_pool3d


class _AdaptivePool(Module):
    _function: ClassVar[Callable[..., Tensor]]

    def __init__(self, output_size: Sizes) -> None:
        super().__init__()
        self.output_size = output_size

    def forward(self, input: TensorLike) -> Tensor:
        return type(self)._function(input, self.output_size)


class AdaptiveAvgPool1d(_AdaptivePool):
    """Applies `F.adaptive_avg_pool1d`.

    Args:
        output_size: As for that function.

    Example:
        >>> sw.nn.AdaptiveAvgPool1d(5)(sw.ones((1, 3, 8))).shape
        (1, 3, 5)
    """

    _function = F.adaptive_avg_pool1d


class AdaptiveAvgPool2d(_AdaptivePool):
    """Applies `F.adaptive_avg_pool2d`.

    Args:
        output_size: As for that function.

    Example:
        >>> sw.nn.AdaptiveAvgPool2d(5)(sw.ones((1, 3, 8, 8))).shape
        (1, 3, 5, 5)
    """

    _function = F.adaptive_avg_pool2d


class AdaptiveAvgPool3d(_AdaptivePool):
    """Applies `F.adaptive_avg_pool3d`.

    Args:
        output_size: As for that function.

    Example:
        >>> sw.nn.AdaptiveAvgPool3d(5)(sw.ones((1, 3, 8, 8, 8))).shape
        (1, 3, 5, 5, 5)
    """

    _function = F.adaptive_avg_pool3d


class AdaptiveMaxPool1d(_AdaptivePool):
    """Applies `F.adaptive_max_pool1d`.

    Args:
        output_size: As for that function.

    Example:
        >>> sw.nn.AdaptiveMaxPool1d(5)(sw.ones((1, 3, 8))).shape
        (1, 3, 5)
    """

    _function = F.adaptive_max_pool1d


class AdaptiveMaxPool2d(_AdaptivePool):
    """Applies `F.adaptive_max_pool2d`.

    Args:
        output_size: As for that function.

    Example:
        >>> sw.nn.AdaptiveMaxPool2d(5)(sw.ones((1, 3, 8, 8))).shape
        (1, 3, 5, 5)
    """

    _function = F.adaptive_max_pool2d


class AdaptiveMaxPool3d(_AdaptivePool):
    """Applies `F.adaptive_max_pool3d`.

    Args:
        output_size: As for that function.

    Example:
        >>> sw.nn.AdaptiveMaxPool3d(5)(sw.ones((1, 3, 8, 8, 8))).shape
        (1, 3, 5, 5, 5)
    """

    _function = F.adaptive_max_pool3d
