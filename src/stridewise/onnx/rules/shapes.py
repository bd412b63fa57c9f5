"""Operators that read or change a shape, or that cut and join along axes."""

from itertools import accumulate
from math import prod
from typing import Literal

import stridewise as sw
import stridewise.nn.functional as F
from stridewise.core.errors import AxisError, ShapeError
from stridewise.core.shapes import as_axes, as_axis
from stridewise.onnx.registry import Ints, Nature, Scalar, Value, rule
from stridewise.ops.padding import surrounded
from stridewise.tensors.tensor import Tensor


@rule("Identity")
def identity(x: Value) -> Value:
    return x


@rule("Shape", nature=Nature.SHAPE)
def shape(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return sw.asarray(x.shape[start:end], dtype=sw.int64)


@rule("Size", nature=Nature.SHAPE)
def size(x: Tensor) -> Tensor:
    return sw.asarray(x.size, dtype=sw.int64)


@rule("Reshape", since=5)
def reshape(x: Tensor, shape: Ints, *, allowzero: int = 0) -> Tensor:
    return x.reshape([size if size or allowzero else x.shape[i] for i, size in enumerate(shape)])


@rule("Flatten")
def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    if abs(axis) > x.ndim:
        raise AxisError(f"axis {axis} is out of range for shape {x.shape}.")
    return x.reshape(prod(x.shape[:axis]), prod(x.shape[axis:]))


@rule("Squeeze")
def squeeze(x: Tensor, axes: Ints | None = None) -> Tensor:
    return sw.squeeze(x, axes)


@rule("Unsqueeze")
def unsqueeze(x: Tensor, axes: Ints) -> Tensor:
    return sw.expand_dims(x, axes)


@rule("Transpose")
def transpose(x: Tensor, *, perm: list[int] | None = None) -> Tensor:
    return sw.permute_dims(x, perm or range(x.ndim)[::-1])


@rule("Expand", since=8)
def expand(x: Tensor, shape: Ints) -> Tensor:
    goal = sw.broadcast_shapes(x.shape, shape)
    return x if goal == x.shape else sw.broadcast_to(x, goal)


@rule("Tile", since=6)
def tile(x: Tensor, repeats: Ints) -> Tensor:
    if len(repeats) != x.ndim:
        raise ShapeError(f"repeats {repeats} must have a count for each axis of shape {x.shape}.")
    return sw.tile(x, repeats)


@rule("Concat", since=4)
def concat(*parts: Tensor, axis: int) -> Tensor:
    return sw.concat(parts, axis)


@rule("Split", since=2)
def split(
    x: Tensor,
    split: Ints | None = None,
    *,
    axis: int = 0,
    num_outputs: int | None = None,
    output_count: int,
) -> tuple[Tensor, ...]:
    length = x.shape[as_axis(axis, x.ndim)]
    if not split:
        count = num_outputs or output_count
        each = -(-length // count)  # only with `num_outputs` may the last be shorter
        split = [each] * (count - 1) + [length - each * (count - 1) if num_outputs else each]
    if len(split) != output_count or sum(split) != length or min(split) < 0:
        raise ShapeError(
            f"axis {axis} of shape {x.shape} cannot be cut into {output_count} parts of {split}."
        )
    return tuple(sw.split(x, [*accumulate(split[:-1])], axis))


@rule("Slice")
def slice_(
    x: Tensor, starts: Ints, ends: Ints, axes: Ints | None = None, steps: Ints | None = None
) -> Tensor:
    key = [slice(None)] * x.ndim
    chosen = as_axes(range(len(starts)) if axes is None else axes, x.ndim)
    for axis, start, end, step in zip(chosen, starts, ends, steps or [1] * len(ends), strict=True):
        # Going backwards from before the first element, ONNX takes that one, and Python none.
        key[axis] = slice(max(start, -x.shape[axis]), end, step)
    return x[*key]


@rule("Pad", since=11)
def pad(
    x: Tensor,
    pads: Ints,
    constant_value: Scalar | None = None,
    axes: Ints | None = None,
    *,
    mode: Literal["constant", "reflect", "edge", "wrap"] = "constant",
) -> Tensor:
    chosen = as_axes(axes, x.ndim)
    if len(pads) != 2 * len(chosen):
        raise ShapeError(f"pads {pads} must have two widths for each of the axes {chosen}.")
    given = dict(zip(chosen, zip(pads, pads[len(chosen) :], strict=False), strict=True))
    pairs = [given.get(axis, (0, 0)) for axis in range(x.ndim)]
    if any(size + sum(pair) < 0 for size, pair in zip(x.shape, pairs, strict=True)):
        raise ShapeError(f"pads {pads} remove more than there is of shape {x.shape}.")
    widths = tuple((max(before, 0), max(after, 0)) for before, after in pairs)
    kept = tuple(slice(max(-before, 0), min(after, 0) or None) for before, after in pairs)
    if max(pads, default=0) <= 0:
        return x[kept]
    if mode != "constant":
        return sw.pad(x[kept], widths, mode)
    if isinstance(constant_value, Tensor):
        constant_value = constant_value.reshape(()) if constant_value.size else None
    return surrounded(x, widths, 0 if constant_value is None else constant_value)[kept]


@rule("Pad", since=2)
def pad_by_attributes(
    x: Tensor,
    *,
    pads: list[int],
    value: float = 0.0,
    mode: Literal["constant", "reflect", "edge"] = "constant",
) -> Tensor:
    return pad(x, pads, value, mode=mode)


@rule("DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    if blocksize < 1 or x.ndim != 4 or x.shape[1] % blocksize**2:
        raise ShapeError(f"the channels of shape {x.shape} make no blocks of size {blocksize}.")
    if mode == "CRD":
        return F.pixel_shuffle(x, blocksize)
    batch, depth, height, width = x.shape
    channels = depth // blocksize**2
    blocks = x.reshape(batch, blocksize, blocksize, channels, height, width)
    return blocks.permute(0, 3, 4, 1, 5, 2).reshape(
        batch, channels, height * blocksize, width * blocksize
    )


@rule("SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    if blocksize < 1 or x.ndim != 4 or any(size % blocksize for size in x.shape[2:]):
        raise ShapeError(f"images of shape {x.shape} have no whole blocks of size {blocksize}.")
    if mode == "CRD":
        return F.pixel_unshuffle(x, blocksize)
    batch, channels = x.shape[:2]
    height, width = (size // blocksize for size in x.shape[2:])
    blocks = x.reshape(batch, channels, height, blocksize, width, blocksize)
    return blocks.permute(0, 3, 5, 1, 2, 4).reshape(batch, channels * blocksize**2, height, width)
