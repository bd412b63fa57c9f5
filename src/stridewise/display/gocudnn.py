"""The text that gocudnn prints for a tensor, byte for byte, its quirks included."""

import math
from collections.abc import Iterator

from stridewise.core.dtypes import NDArray, kind
from stridewise.core.errors import DTypeError, LayoutError, ShapeError
from stridewise.display.grids import widened
from stridewise.sparse import SparseTensor
from stridewise.tensors.making import values_of
from stridewise.tensors.tensor import Tensor


def gocudnn_text(x: Tensor | SparseTensor) -> str:
    """Return every value: by channel if `x` is NCHW, and by pixel if it is NHWC."""
    if isinstance(x, SparseTensor):
        raise DTypeError("the gocudnn style prints every element. Pass x.to_dense().")
    if x.ndim != 4:
        raise ShapeError(f"the gocudnn style needs the 4 axes (N, C, H, W), not shape {x.shape}.")
    if kind(x.dtype) == "c":
        raise DTypeError(f"the gocudnn style has no way to write {x.dtype}.")
    if x.layout not in ("NCHW", "NHWC"):
        raise LayoutError(
            f'the gocudnn style is for NCHW and NHWC, not {x.layout}. Use x.to(layout="NCHW").'
        )
    body = _by_channel if x.layout == "NCHW" else _by_pixel
    batches = (
        f"Batch[{index}]{{\n{''.join(body(widened(image)))}}}\n"
        for index, image in enumerate(values_of(x))
    )
    return f"Tensor Data: {{\n\n{''.join(batches)}\n}}\n"


def _by_channel(image: NDArray) -> Iterator[str]:
    for index, channel in enumerate(image):
        yield f"\tChannel[{index}]{{\n"
        for row in channel.tolist():
            yield f"\t\t{_spell(row, 4)}\n"
        yield "\t}\n"


def _by_pixel(image: NDArray) -> Iterator[str]:
    for h, row in enumerate(image.transpose(1, 2, 0)):
        for w, pixel in enumerate(row.tolist()):
            yield f"({h},{w})[ {_spell(pixel, 5)}], "
        yield "\n"


def _spell(values: list[float], decimals: int) -> str:
    # Negative zero is `>= 0`, so it gets the blank as well as its sign.
    return "".join(f"{' ' if value >= 0 else ''}{_number(value, decimals)} " for value in values)


def _number(value: float, decimals: int) -> str:
    if math.isfinite(value):
        return f"{value:.{decimals}f}"
    return "NaN" if math.isnan(value) else "+Inf" if value > 0 else "-Inf"
