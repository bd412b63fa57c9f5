"""The conventions of NNTrainer's TensorDim: four sizes, N:C:H:W in every layout, none zero."""

import re
from collections.abc import Sequence
from math import prod

from stridewise.core.dtypes import DType, DTypeLike
from stridewise.core.errors import ArgumentError, AxisError, DTypeError, LayoutError, ShapeError
from stridewise.core.layout import Layout, LayoutLike, row_major
from stridewise.core.shapes import Shape, as_integers

_EMPTY = (0, 0, 0, 0)
_DTYPES = {
    "FP32": "float32",
    "FP16": "float16",
    "QINT8": "int8",
    "QINT16": "int16",
    "UINT8": "uint8",
    "UINT16": "uint16",
    "UINT32": "uint32",
}
_NAMES = {ours: theirs for theirs, ours in _DTYPES.items()}
_PRINTED = r"\s*Shape:([^[]*)\[\s*(\w+)\s*:\s*(\w+)\s*\]\s*"


def parse(
    dims: str | Sequence[int], dtype: DTypeLike, layout: LayoutLike
) -> tuple[Shape, DTypeLike, Layout]:
    """Return shape, dtype and layout. A printed TensorDim brings its own dtype and layout."""
    if not isinstance(dims, str):
        sizes = as_integers(dims, "sizes")
        shape = four_sizes(sizes) if sizes else _EMPTY
    else:
        if printed := re.fullmatch(_PRINTED, dims):
            dims, dtype, layout = printed.groups()
        shape = four_sizes(_numbers(dims))
    dtype = _DTYPES.get(dtype, dtype) if isinstance(dtype, str) else dtype
    return shape, dtype, _image_layout(layout)


def describe(shape: Shape, dtype: DType, layout: Layout | str) -> str:
    """Return the line that NNTrainer prints, without its end."""
    if dtype.name not in _NAMES:
        raise DTypeError(f"NNTrainer has no {dtype}. It has {', '.join(_NAMES)}.")
    return f"Shape: {':'.join(map(str, shape))} [ {_NAMES[dtype.name]} : {_image_layout(layout)} ]"


def four_sizes(sizes: Shape) -> Shape:
    """Return up to four sizes with ones in front."""
    if sizes != _EMPTY and (len(sizes) > 4 or any(size < 1 for size in sizes)):
        raise ShapeError(f"NNTrainer takes up to four sizes, each 1 or more, not {sizes}.")
    return (1,) * (4 - len(sizes)) + sizes


def strides(shape: Shape, layout: Layout | str) -> tuple[int, ...]:
    """Return the strides in elements and in memory order."""
    sizes = [shape[axis] for axis in _image_layout(layout).order]
    return tuple(prod(sizes[place + 1 :]) for place in range(4))


def parse_direction(text: str) -> tuple[int, ...]:
    """Return the four axes for a direction such as "1:2:0", in which 0, 1 and 2 are C, H and W."""
    words = _words(text.replace(" ", ""))
    if sorted(words) != ["0", "1", "2"]:
        raise AxisError(f'a direction is 0, 1 and 2 in some order, as in "1:2:0", not {text!r}.')
    return (0, *(int(word) + 1 for word in words))


def flagged_axes(flags: str) -> tuple[int, ...]:
    """Return the axes that flags such as "1101" set."""
    if not isinstance(flags, str) or not re.fullmatch("[01]{4}", flags):
        raise ArgumentError(f'flags are four bits, batch first, as in "1101", not {flags!r}.')
    return tuple(axis for axis, flag in enumerate(flags) if flag == "1")


def _words(text: str) -> list[str]:
    # NNTrainer also splits at a dot, and so takes 1.5 for two sizes.
    return re.findall(r"[^\s,:;!?]+", text)


def _numbers(text: str) -> Shape:
    words = _words(text)
    if not words or not all(re.fullmatch(r"\+?[0-9]{1,30}", word) for word in words):
        raise ShapeError(f'NNTrainer\'s sizes are whole numbers, as in "3:224:224", not {text!r}.')
    return tuple(map(int, words))


def _image_layout(layout: LayoutLike) -> Layout:
    """Return the one of NNTrainer's two layouts that this is, given leading axes of size 1."""
    given = Layout(layout)
    if given.ndim <= 4 and given == row_major(given.ndim):
        return Layout("NCHW")
    if given in ("NHWC", "HWC"):
        return Layout("NHWC")
    raise LayoutError(f"NNTrainer's layouts are NCHW and NHWC, not {given}.")
