"""Between coordinates and flat offsets."""

from collections.abc import Sequence
from math import prod

from stridewise.core import dtypes, shapes
from stridewise.core.errors import BoundsError, DTypeError, ShapeError
from stridewise.core.layout import LayoutLike, as_layout
from stridewise.core.shapes import ShapeLike, as_shape
from stridewise.core.strides import dense_strides
from stridewise.ops.creation import zeros
from stridewise.tensors.coercion import TensorLike, as_tensor
from stridewise.tensors.tensor import Tensor


def unravel_index(
    offsets: TensorLike, /, shape: ShapeLike, *, layout: LayoutLike | None = None
) -> tuple[Tensor, ...]:
    """Return the logical coordinates of flat offsets: row-major ones, or those of a layout."""
    shape = as_shape(shape)
    flat = _within(offsets, prod(shape), f"the elements of shape {shape}")
    strides = dense_strides(shape, as_layout(layout, shape).order)
    return tuple(flat // stride % size for size, stride in zip(shape, strides, strict=True))


def ravel_multi_index(
    coordinates: Sequence[TensorLike], /, shape: ShapeLike, *, layout: LayoutLike | None = None
) -> Tensor:
    """Return the flat offsets of logical coordinates: row-major ones, or those of a layout."""
    shape = as_shape(shape)
    if len(coordinates) != len(shape) or prod(shape) >= 1 << 63:
        raise ShapeError(
            f"{len(coordinates)} coordinates give no 64-bit offset into shape {shape}."
        )
    indices = [
        _within(index, shape[axis], f"axis {axis} of shape {shape}")
        for axis, index in enumerate(coordinates)
    ]
    common = shapes.broadcast_shapes(*(index.shape for index in indices))
    gpu = next((index.device for index in indices if index.device.is_gpu), None)
    offsets = zeros(common, dtype=dtypes.int64, device=gpu)
    strides = dense_strides(shape, as_layout(layout, shape).order)
    for index, stride in zip(indices, strides, strict=True):
        offsets += index * stride
    return offsets


def _within(positions: TensorLike, size: int, place: str) -> Tensor:
    tensor = as_tensor(positions)
    if tensor.size and tensor.dtype.kind not in "iu":
        raise DTypeError(f"positions must be integers, not {tensor.dtype}.")
    for extreme in (int(tensor.min()), int(tensor.max())) if tensor.size else ():
        if not 0 <= extreme < size:
            raise BoundsError(f"{extreme} is out of bounds for {place}.")
    return tensor.to(dtype=dtypes.int64)
