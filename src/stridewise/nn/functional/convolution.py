"""Convolutions."""

from stridewise.core.errors import ArgumentError, ShapeError
from stridewise.core.shapes import as_integer
from stridewise.core.windows import Padding, Window
from stridewise.nn.functional.arguments import Pair, apply_to_images, as_pair, present
from stridewise.tensors.coercion import TensorLike, as_tensor
from stridewise.tensors.primitives.convolution import Conv2d
from stridewise.tensors.tensor import Tensor


def conv2d(
    input: TensorLike,
    weight: TensorLike,
    bias: TensorLike | None = None,
    stride: Pair = 1,
    padding: Pair | str = 0,
    dilation: Pair = 1,
    groups: int = 1,
) -> Tensor:
    """Cross-correlate images with a weight of shape (out, in / groups, height, width).

    `padding` adds zeros on both sides, or is "valid" or "same".
    """
    weight = as_tensor(weight)
    if weight.ndim != 4 or 0 in weight.shape[2:]:
        raise ShapeError(f"conv2d: weight must be (out, in, height, width), not {weight.shape}.")
    if as_integer(groups, "groups") < 1:
        raise ArgumentError(f"conv2d: groups must be at least 1, not {groups}.")
    sizes, strides, dilations = (
        weight.shape[2:],
        as_pair(stride, "stride"),
        as_pair(dilation, "dilation"),
    )
    rows, columns = map(
        Window, sizes, strides, _paddings(padding, sizes, strides, dilations), dilations
    )
    return apply_to_images(Conv2d(rows, columns, int(groups)), input, weight, *present(bias))


def _paddings(
    padding: Pair | str,
    sizes: tuple[int, ...],
    strides: tuple[int, int],
    dilations: tuple[int, int],
) -> list[Padding]:
    if not isinstance(padding, str):
        return [(amount, amount) for amount in as_pair(padding, "padding", least=0)]
    if padding == "valid":
        return [(0, 0), (0, 0)]
    if padding != "same" or strides != (1, 1):
        raise ArgumentError(
            f'padding must be numbers, "valid", or "same" with stride 1, '
            f"not {padding!r} with stride {strides}."
        )
    totals = [(size - 1) * dilation for size, dilation in zip(sizes, dilations, strict=True)]
    return [(total // 2, total - total // 2) for total in totals]
