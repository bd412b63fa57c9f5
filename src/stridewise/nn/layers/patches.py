"""Layers that move patches of pixels into channels, and back."""

from stridewise.nn import functional as F
from stridewise.nn.functional.arguments import Pair
from stridewise.nn.module import Module
from stridewise.tensors.coercion import TensorLike
from stridewise.tensors.tensor import Tensor


class PixelShuffle(Module):
    """Applies `F.pixel_shuffle`.

    Args:
        upscale_factor: As for that function.

    Example:
        >>> sw.nn.PixelShuffle(2)(sw.ones((1, 12, 4, 4))).shape
        (1, 3, 8, 8)
    """

    def __init__(self, upscale_factor: int) -> None:
        super().__init__()
        self.upscale_factor = upscale_factor

    def forward(self, input: TensorLike) -> Tensor:
        return F.pixel_shuffle(input, self.upscale_factor)


class PixelUnshuffle(Module):
    """Applies `F.pixel_unshuffle`.

    Args:
        downscale_factor: As for that function.

    Example:
        >>> sw.nn.PixelUnshuffle(2)(sw.ones((1, 3, 8, 8))).shape
        (1, 12, 4, 4)
    """

    def __init__(self, downscale_factor: int) -> None:
        super().__init__()
        self.downscale_factor = downscale_factor

    def forward(self, input: TensorLike) -> Tensor:
        return F.pixel_unshuffle(input, self.downscale_factor)


class Unfold(Module):
    """Applies `F.unfold`.

    Args:
        kernel_size, dilation, padding, stride: As for that function.

    Example:
        >>> sw.nn.Unfold(2, stride=2)(sw.ones((1, 3, 8, 8))).shape
        (1, 12, 16)
    """

    def __init__(
        self, kernel_size: Pair, dilation: Pair = 1, padding: Pair = 0, stride: Pair = 1
    ) -> None:
        super().__init__()
        self.kernel_size = kernel_size
        self.dilation = dilation
        self.padding = padding
        self.stride = stride

    def forward(self, input: TensorLike) -> Tensor:
        return F.unfold(input, self.kernel_size, self.dilation, self.padding, self.stride)
