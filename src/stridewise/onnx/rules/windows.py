"""The attributes that convolutions and pools share, as a `Window` for each axis after (N, C)."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

from stridewise.core.errors import ArgumentError, ShapeError
from stridewise.core.strides import ceil_div
from stridewise.core.windows import Padding, Window

AutoPad: TypeAlias = Literal["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", ""]
Sizes: TypeAlias = Sequence[int] | None

POINT = Window(1)  # for the one row of a signal that passes for an image
_TOO_LARGE = 1 << 31  # for the kernels' tables


def windows_over(
    lengths: Sequence[int],
    kernel_shape: Sequence[int],
    strides: Sizes = None,
    pads: Sizes = None,
    dilations: Sizes = None,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
) -> list[Window]:
    """Return the windows that slide over axes of some lengths."""
    if not (rank := len(lengths)):
        raise ShapeError("its input must be (N, C, ...), with at least one more axis.")
    sizes = listed("kernel_shape", kernel_shape, rank, least=1)
    steps = listed("strides", strides or [1] * rank, rank, least=1)
    gaps = listed("dilations", dilations or [1] * rank, rank, least=1)
    amounts = listed("pads", pads or [0] * 2 * rank, 2 * rank, least=0)
    paddings = zip(amounts[:rank], amounts[rank:], strict=True)
    if auto_pad in ("NOTSET", ""):
        return list(map(Window, sizes, steps, paddings, gaps, [bool(ceil_mode)] * rank))
    windows = list(map(Window, sizes, steps, [(0, 0)] * rank, gaps))
    if auto_pad != "VALID":
        windows = [
            x._replace(
                padding=shared((ceil_div(n, x.stride) - 1) * x.stride + x.extent - n, auto_pad)
            )
            for x, n in zip(windows, lengths, strict=True)
        ]
    return windows


def shared(total: int, auto_pad: AutoPad) -> Padding:
    """Return an axis's padding at each end. An odd one goes last only with SAME_UPPER."""
    half, odd = divmod(max(total, 0), 2)
    return (half, half + odd) if auto_pad == "SAME_UPPER" else (half + odd, half)


def listed(name: str, values: Sequence[int], count: int, *, least: int) -> Sequence[int]:
    """Return an attribute's sizes, if they are as many as they must be, and in range."""
    if len(values) != count or not least <= min(values) <= max(values) < _TOO_LARGE:
        raise ArgumentError(f"{name} must be {count} integers from {least} up, not {values}.")
    return values
