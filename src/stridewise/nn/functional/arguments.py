"""Reading the arguments that several operations share."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, TypeAlias

from stridewise.core.dtypes import arithmetic_dtype
from stridewise.core.errors import ArgumentError, ShapeError
from stridewise.core.promotion import floating
from stridewise.core.shapes import as_integer, as_integers
from stridewise.tensors.coercion import TensorLike, as_tensor, as_tensors, operand_number
from stridewise.tensors.dispatch import apply
from stridewise.tensors.primitive import Primitive
from stridewise.tensors.tensor import Tensor

Pair: TypeAlias = int | Sequence[int]


def as_count(value: int, name: str) -> int:
    """Return a positive integer, such as a number of channels."""
    if as_integer(value, name) < 1:
        raise ArgumentError(f"{name} must be at least 1, not {value}.")
    return int(value)


def as_pair(value: Pair, name: str, least: int = 1) -> tuple[int, int]:
    """Return an option's values for height and for width; one number serves for both."""
    numbers = (value,) if type(value) is int else as_integers(value, name)
    if len(numbers) not in (1, 2) or not least <= min(numbers) <= max(numbers) < 1 << 31:
        raise ArgumentError(f"{name} must be one or two integers from {least} up, not {value}.")
    return numbers[0], numbers[-1]


def per_axis(value: Pair, name: str, rank: int, least: int = 1) -> tuple[int, ...]:
    """Return an option's value for each of `rank` axes; one number serves for all."""
    numbers = (value,) if type(value) is int else as_integers(value, name)
    if len(numbers) not in (1, rank) or not least <= min(numbers) <= max(numbers) < 1 << 31:
        raise ArgumentError(
            f"{name} must be an integer from {least} up, or {rank} of them, not {value}."
        )
    return numbers * (rank // len(numbers))


def as_option(name: str, value: float, x: Tensor) -> Tensor:
    """Return a number as an operand, at the precision in which `x` is computed."""
    if type(value) is not float and not isinstance(value, Real):
        raise ArgumentError(f"{name} must be a number, not {value!r}.")
    return operand_number(float(value), arithmetic_dtype(floating(x.dtype)))


def as_batch(x: Tensor, rank: int, operation: str) -> Tensor:
    """Return a batch with `rank` spatial axes as it is, and one sample as a batch."""
    if x.ndim not in (rank + 1, rank + 2):
        axes = ("L", "H, W", "D, H, W")[rank - 1]
        raise ShapeError(
            f"{operation}: input must be (N, C, {axes}) or (C, {axes}), not {x.shape}."
        )
    return x if x.ndim == rank + 2 else x[None]


def check_choice(name: str, value: str, choices: Sequence[str]) -> None:
    """Refuse an option that is not one of `choices`."""
    if value not in choices:
        raise ArgumentError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")


def check_fraction(name: str, value: object) -> None:
    """Refuse an option that is not a number from 0 to 1."""
    if not (isinstance(value, (float, Real)) and 0 <= float(value) <= 1):
        raise ArgumentError(f"{name} must be a number from 0 to 1, not {value!r}.")


def widened(x: Tensor) -> Tensor:
    """Return `x` in float32 at least, so that several steps round only once, at their end."""
    return x.to(dtype=arithmetic_dtype(floating(x.dtype)))


def apply_to_images(primitive: Primitive, images: TensorLike, *others: Tensor) -> Tensor:
    """Apply a primitive for batches of images to a batch, or to one image."""
    x = as_tensor(images)
    if x.ndim == 4:
        return apply(primitive, x, *others)
    if x.ndim != 3:
        raise ShapeError(
            f"{primitive.name}: input must be (N, C, H, W) or (C, H, W), not {x.shape}."
        )
    return apply(primitive, x[None], *others)[0]


def present(*optional: TensorLike | None) -> list[Tensor]:
    """Return those of the operands that were given, as tensors."""
    return as_tensors(*(x for x in optional if x is not None))


def together(*optional: TensorLike | None) -> list[Any]:
    """Return the operands of one operation as tensors, with None for each that was not given."""
    for x in optional:
        if x is not None and not isinstance(x, Tensor):
            break
    else:
        return [*optional]
    tensors = present(*optional)
    return [None if x is None else tensors.pop(0) for x in optional]
