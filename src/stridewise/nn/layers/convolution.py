"""Convolutional layers."""

from collections.abc import Callable
from typing import ClassVar

from stridewise.backends.registry import DeviceLike
from stridewise.core.dtypes import DTypeLike
from stridewise.core.errors import ArgumentError
from stridewise.nn import functional as F
from stridewise.nn.functional.arguments import Pair, as_count, check_choice, per_axis
from stridewise.nn.layers.weights import weight_and_bias
from stridewise.nn.module import Module
from stridewise.tensors.coercion import TensorLike
from stridewise.tensors.tensor import Tensor


class _Convolution(Module):
    _rank: ClassVar[int]
    _function: ClassVar[Callable[..., Tensor]]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Pair,
        stride: Pair = 1,
        padding: Pair | str = 0,
        dilation: Pair = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        *,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        self.in_channels, self.out_channels, self.groups = _channels(
            in_channels, out_channels, groups
        )
        self.kernel_size = per_axis(kernel_size, "kernel_size", self._rank)
        self.stride = per_axis(stride, "stride", self._rank)
        self.dilation = per_axis(dilation, "dilation", self._rank)
        if isinstance(padding, str):
            names = ("valid", "same") if max(self.stride) == 1 else ("valid",)
            check_choice(f"padding by name, with stride {stride},", padding, names)
            self.padding: tuple[int, ...] | str = padding
        else:
            self.padding = per_axis(padding, "padding", self._rank, least=0)
        check_choice("padding_mode", padding_mode, ("zeros", "reflect", "replicate", "circular"))
        self.padding_mode = padding_mode
        shape = (out_channels, in_channels // groups, *self.kernel_size)
        self.weight, self.bias = weight_and_bias(
            shape, out_channels if bias else None, device, dtype
        )

    def forward(self, input: TensorLike) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros" and padding != "valid":
            input, padding = F.pad(input, self._margins(), self.padding_mode), "valid"
        return type(self)._function(
            input, self.weight, self.bias, self.stride, padding, self.dilation, self.groups
        )

    def _margins(self) -> list[int]:
        """Return the padding as `F.pad` takes it."""
        if isinstance(self.padding, str):
            totals = [(k - 1) * gap for k, gap in zip(self.kernel_size, self.dilation, strict=True)]
        else:
            totals = [2 * amount for amount in self.padding]
        return [amount for total in totals[::-1] for amount in (total // 2, total - total // 2)]


class Conv1d(_Convolution):
    """Applies `F.conv1d` to (N, C, L) or (C, L)."""

    _rank, _function = 1, F.conv1d


class Conv2d(_Convolution):
    """Applies `F.conv2d` to (N, C, H, W) or (C, H, W). The result has the input's layout.

    Args:
        in_channels, out_channels: The number of channels, before and after.
        kernel_size: The window's size. This and the next three are a number or (height, width).
        stride: The step between windows.
        padding: How many elements to add on both sides, or "valid" or "same".
        dilation: The step between a window's elements.
        groups: How many separate convolutions the channels are divided among.
        bias: Whether to add a learned bias.
        padding_mode: "zeros", "reflect", "replicate" or "circular".
        device, dtype: Those of the parameters; the CPU and float32 by default.

    Example:
        >>> conv = sw.nn.Conv2d(3, 16, 3, stride=2, padding=1)
        >>> conv(sw.ones((1, 3, 8, 8), layout="NHWC")).shape
        (1, 16, 4, 4)
    """

    _rank, _function = 2, F.conv2d


class Conv3d(_Convolution):
    """Applies `F.conv3d`.

    Args:
        in_channels, out_channels, groups, bias, padding_mode, device, dtype: As for `Conv2d`.
        kernel_size, stride, padding, dilation: Likewise, with three numbers in place of two.

    Example:
        >>> sw.nn.Conv3d(3, 16, 3)(sw.ones((1, 3, 8, 8, 8))).shape
        (1, 16, 6, 6, 6)
    """

    _rank, _function = 3, F.conv3d


class _TransposedConvolution(Module):
    _rank: ClassVar[int]
    _function: ClassVar[Callable[..., Tensor]]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Pair,
        stride: Pair = 1,
        padding: Pair = 0,
        output_padding: Pair = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Pair = 1,
        *,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        self.in_channels, self.out_channels, self.groups = _channels(
            in_channels, out_channels, groups
        )
        self.kernel_size = per_axis(kernel_size, "kernel_size", self._rank)
        self.stride = per_axis(stride, "stride", self._rank)
        self.dilation = per_axis(dilation, "dilation", self._rank)
        self.padding = per_axis(padding, "padding", self._rank, least=0)
        self.output_padding = per_axis(output_padding, "output_padding", self._rank, least=0)
        shape = (in_channels, out_channels // groups, *self.kernel_size)
        self.weight, self.bias = weight_and_bias(
            shape, out_channels if bias else None, device, dtype
        )

    def forward(self, input: TensorLike) -> Tensor:
        return type(self)._function(
            input,
            self.weight,
            self.bias,
            self.stride,
            self.padding,
            self.output_padding,
            self.groups,
            self.dilation,
        )


class ConvTranspose1d(_TransposedConvolution):
    """Applies `F.conv_transpose1d`.

    Args:
        in_channels, out_channels, kernel_size, bias, device, dtype: As for `Conv2d`.
        stride, padding, output_padding, groups, dilation: As for the function.

    Example:
        >>> sw.nn.ConvTranspose1d(3, 4, 2, stride=2)(sw.ones((1, 3, 8))).shape
        (1, 4, 16)
    """

    _rank, _function = 1, F.conv_transpose1d


class ConvTranspose2d(_TransposedConvolution):
    """Applies `F.conv_transpose2d`.

    Args:
        in_channels, out_channels, kernel_size, bias, device, dtype: As for `Conv2d`.
        stride, padding, output_padding, groups, dilation: As for the function.

    Example:
        >>> sw.nn.ConvTranspose2d(3, 4, 2, stride=2)(sw.ones((1, 3, 8, 8))).shape
        (1, 4, 16, 16)
    """

    _rank, _function = 2, F.conv_transpose2d


class ConvTranspose3d(_TransposedConvolution):
    """Applies `F.conv_transpose3d`.

    Args:
        in_channels, out_channels, kernel_size, bias, device, dtype: As for `Conv2d`.
        stride, padding, output_padding, groups, dilation: As for the function.

    Example:
        >>> sw.nn.ConvTranspose3d(3, 4, 2, stride=2)(sw.ones((1, 3, 8, 8, 8))).shape
        (1, 4, 16, 16, 16)
    """

    _rank, _function = 3, F.conv_transpose3d


def _channels(inputs: int, outputs: int, groups: int) -> tuple[int, int, int]:
    inputs, outputs = as_count(inputs, "in_channels"), as_count(outputs, "out_channels")
    groups = as_count(groups, "groups")
    if inputs % groups or outputs % groups:
        raise ArgumentError(
            f"in_channels {inputs} and out_channels {outputs} must divide into {groups} groups."
        )
    return inputs, outputs, groups
