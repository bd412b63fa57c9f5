"""Moving patches of pixels into channels, and back."""

from stridewise.core.errors import ShapeError
from stridewise.core.windows import Window
from stridewise.nn.functional.arguments import Pair, as_batch, as_count, as_pair
from stridewise.ops.padding import pad
from stridewise.tensors.coercion import TensorLike, as_tensor
from stridewise.tensors.dispatch import apply
from stridewise.tensors.primitives.patches import PixelShuffle, Unfold
from stridewise.tensors.replay import replayed
from stridewise.tensors.tensor import Tensor


@replayed
def pixel_shuffle(input: TensorLike, upscale_factor: int) -> Tensor:
    """Spread channels over squares of pixels, giving (..., C, H * r, W * r) in the same layout.

    Args:
        input: Images of shape (..., C * r * r, H, W).
        upscale_factor: The side of a square, r.

    Example:
        >>> F.pixel_shuffle(sw.arange(4).reshape(4, 1, 1), 2).tolist()
        [[[0, 1], [2, 3]]]
    """
    x, r = as_tensor(input), as_count(upscale_factor, "upscale_factor")
    if x.ndim < 3 or x.shape[-3] % (r * r):
        raise ShapeError(f"pixel_shuffle: input must be (..., C * {r * r}, H, W), not {x.shape}.")
    return apply(PixelShuffle(r, undoes=False), x)


@replayed
def pixel_unshuffle(input: TensorLike, downscale_factor: int) -> Tensor:
    """Undo `pixel_shuffle`, giving (..., C * r * r, H, W) in the same layout.

    Args:
        input: Images of shape (..., C, H * r, W * r).
        downscale_factor: The side of a square, r.

    Example:
        >>> F.pixel_unshuffle([[[0, 1], [2, 3]]], 2).tolist()
        [[[0]], [[1]], [[2]], [[3]]]
    """
    x, r = as_tensor(input), as_count(downscale_factor, "downscale_factor")
    if x.ndim < 3 or x.shape[-2] % r or x.shape[-1] % r:
        raise ShapeError(
            f"pixel_unshuffle: input must be (..., C, H * {r}, W * {r}), not {x.shape}."
        )
    return apply(PixelShuffle(r, undoes=True), x)


@replayed
def unfold(
    input: TensorLike, kernel_size: Pair, dilation: Pair = 1, padding: Pair = 0, stride: Pair = 1
) -> Tensor:
    """Copy each window into a column, giving (N, C * height * width, windows).

    Args:
        input: Images of shape (N, C, H, W) or (C, H, W), in any layout.
        kernel_size: The window's size. This and the rest are a number or (height, width).
        dilation: The step between a window's elements.
        padding: How many zeros to add on both sides.
        stride: The step between windows.

    Example:
        >>> F.unfold([[[1, 2, 3]]], (1, 2)).tolist()
        [[1, 2], [2, 3]]
    """
    given = as_tensor(input)
    x = as_batch(given, 2, "unfold")
    sizes, strides = as_pair(kernel_size, "kernel_size"), as_pair(stride, "stride")
    amounts, dilations = as_pair(padding, "padding", least=0), as_pair(dilation, "dilation")
    if any(amounts):
        x = pad(x, [(amount, amount) for amount in (0, 0, *amounts)])
    columns = apply(Unfold(*map(Window, sizes, strides, [(0, 0)] * 2, dilations)), x)
    return columns if given.ndim == 4 else columns[0]
