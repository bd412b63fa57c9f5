"""Padding."""

from collections.abc import Sequence
from functools import lru_cache

from stridewise.core.errors import ArgumentError, ShapeError
from stridewise.core.shapes import Shape, as_integers
from stridewise.nn.functional.arguments import check_choice
from stridewise.ops.padding import Widths, extended, surrounded
from stridewise.tensors.coercion import TensorLike, as_tensor
from stridewise.tensors.replay import replayed
from stridewise.tensors.tensor import Tensor

_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


@replayed
def pad(
    input: TensorLike, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """Add elements before and after the last axis, then the one before it, and so on.

    `pad` has two amounts for each axis, and a negative one crops. `mode` is "constant", "reflect",
    "replicate" or "circular".
    """
    x, amounts = as_tensor(input), as_integers(pad, "pad")
    check_choice("pad: mode", mode, tuple(_MODES))
    if value and mode != "constant":
        raise ArgumentError(f"pad: value {value} is for constant padding, not for {mode!r}.")
    widths, kept = _widths(x.shape, amounts, mode)
    if mode == "constant":
        return surrounded(x[kept] if kept else x, widths, value or 0)
    if not kept:
        return extended(x, widths, _MODES[mode])
    # As in PyTorch, a circle closes over what cropping leaves, while a mirror sees the whole.
    if mode == "circular":
        return extended(x[kept], widths, _MODES[mode])
    return extended(x, widths, _MODES[mode])[kept].copy()


@lru_cache(maxsize=256)
def _widths(shape: Shape, amounts: tuple[int, ...], mode: str) -> tuple[Widths, tuple[slice, ...]]:
    """Return what is added to each axis, and if any is cropped, what is kept of each."""
    if len(amounts) % 2 or len(amounts) > 2 * len(shape):
        raise ShapeError(f"pad: shape {shape} needs up to {len(shape)} pairs, not {amounts}.")
    pairs = list(zip(amounts[::2], amounts[1::2], strict=True))
    pairs = [(0, 0)] * (len(shape) - len(pairs)) + pairs[::-1]
    for axis, (size, (before, after)) in enumerate(zip(shape, pairs, strict=True)):
        left, amount = size + min(before, 0) + min(after, 0), max(before, after)
        if left < 0:
            raise ShapeError(f"pad: {amounts} crops more than there is of shape {shape}.")
        most = {"reflect": size - 1, "circular": left, "replicate": size * amount}.get(mode, amount)
        if amount > max(most, 0):
            count = left if mode == "circular" else size
            raise ShapeError(
                f"pad: axis {axis} has {count} elements, too few for {mode} padding of {amount}."
            )
    widths = tuple((max(before, 0), max(after, 0)) for before, after in pairs)
    kept = tuple(slice(max(-before, 0), min(after, 0) or None) for before, after in pairs)
    return widths, kept if min(amounts, default=0) < 0 else ()
