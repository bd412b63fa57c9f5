"""Padding."""

from collections.abc import Sequence

from stridewise.core.errors import ArgumentError, ShapeError
from stridewise.core.shapes import as_integers
from stridewise.core.windows import Padding
from stridewise.nn.functional.arguments import check_choice
from stridewise.ops import padding
from stridewise.ops.joining import concat
from stridewise.ops.manipulation import broadcast_to, flip
from stridewise.tensors.coercion import TensorLike, as_tensor
from stridewise.tensors.tensor import Tensor


def pad(
    input: TensorLike, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """Add elements before and after the last axis, then the one before it, and so on.

    `pad` has two amounts for each axis, and a negative one crops. `mode` is "constant", "reflect",
    "replicate" or "circular".
    """
    x, amounts = as_tensor(input), as_integers(pad, "pad")
    check_choice("pad: mode", mode, ("constant", "reflect", "replicate", "circular"))
    if len(amounts) % 2 or len(amounts) > 2 * x.ndim:
        raise ShapeError(f"pad: shape {x.shape} needs up to {x.ndim} pairs, not {amounts}.")
    if value and mode != "constant":
        raise ArgumentError(f"pad: value {value} is for constant padding, not for {mode!r}.")
    pairs = list(zip(amounts[::2], amounts[1::2], strict=True))
    paddings = [(0, 0)] * (x.ndim - len(pairs)) + pairs[::-1]
    for size, (before, after) in zip(x.shape, paddings, strict=True):
        if min(before, 0) + min(after, 0) < -size:
            raise ShapeError(f"pad: {amounts} crops more than there is of shape {x.shape}.")
    if mode == "constant":
        widths = [(max(before, 0), max(after, 0)) for before, after in paddings]
        return padding.pad(_crop(x, paddings), widths or 0, constant_values=value or 0)
    # As in PyTorch, a circle closes over what cropping leaves, while a mirror sees the whole.
    result = _crop(x, paddings) if mode == "circular" else x
    for axis, (before, after) in enumerate(paddings):
        if before > 0 or after > 0:
            result = _extend(result, axis, max(before, 0), max(after, 0), mode)
    result = result if mode == "circular" else _crop(result, paddings)
    return result.to(layout=x.layout, copy=not amounts or min(amounts) < 0 or not any(amounts))


def _crop(x: Tensor, paddings: Sequence[Padding]) -> Tensor:
    return x[tuple(slice(max(-before, 0), min(after, 0) or None) for before, after in paddings)]


def _extend(x: Tensor, axis: int, before: int, after: int, mode: str) -> Tensor:
    size, amount = x.shape[axis], max(before, after)
    if amount > {"reflect": size - 1, "circular": size, "replicate": size * amount}[mode]:
        raise ShapeError(
            f"pad: axis {axis} has {size} elements, too few for {mode} padding of {amount}."
        )

    def part(start: int, stop: int) -> Tensor:
        return x[(*(slice(None),) * axis, slice(start, stop))]

    def repeated(position: int, count: int) -> Tensor:
        shape = (*x.shape[:axis], count, *x.shape[axis + 1 :])
        return broadcast_to(part(position, position + 1), shape)

    if mode == "reflect":
        head, tail = flip(part(1, before + 1), axis), flip(part(size - 1 - after, size - 1), axis)
    elif mode == "circular":
        head, tail = part(size - before, size), part(0, after)
    else:
        head, tail = repeated(0, before), repeated(size - 1, after)
    return concat([piece for piece in (head, x, tail) if piece.shape[axis]], axis)
