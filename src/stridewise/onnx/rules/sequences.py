"""Sequences, which are lists, and optionals, which are a value or None."""

from itertools import accumulate

import stridewise as sw
from stridewise.core.errors import ArgumentError, BoundsError, ShapeError
from stridewise.core.shapes import as_axis
from stridewise.onnx.registry import ElementType, Int, Ints, Nature, Value, rule
from stridewise.tensors.tensor import Tensor


@rule("SequenceEmpty", since=11)
def sequence_empty(*, dtype: ElementType | None = None) -> list[Tensor]:
    return []


@rule("SequenceConstruct", since=11)
def sequence_construct(*tensors: Tensor) -> list[Tensor]:
    return list(tensors)


@rule("SequenceLength", since=11, nature=Nature.SHAPE)
def sequence_length(sequence: list[Tensor]) -> Tensor:
    return sw.asarray(len(sequence), dtype=sw.int64)


@rule("SequenceAt", since=11)
def sequence_at(sequence: list[Tensor], position: Int) -> Tensor:
    return sequence[_checked(position, sequence)]


@rule("SequenceInsert", since=11)
def sequence_insert(sequence: list[Tensor], x: Tensor, position: Int | None = None) -> list[Tensor]:
    if position is None or position == len(sequence):
        return [*sequence, x]
    at = _checked(position, sequence)
    return [*sequence[:at], x, *sequence[at:]]


@rule("SequenceErase", since=11)
def sequence_erase(sequence: list[Tensor], position: Int | None = None) -> list[Tensor]:
    at = _checked(-1 if position is None else position, sequence)
    return sequence[:at] + sequence[at + 1 :]


def _checked(position: int, sequence: list[Tensor]) -> int:
    if not -len(sequence) <= position < len(sequence):
        raise BoundsError(f"position {position} is outside a sequence of {len(sequence)} tensors.")
    return position % len(sequence)


@rule("SplitToSequence", since=11)
def split_to_sequence(
    x: Tensor, split: Ints | None = None, *, axis: int = 0, keepdims: int = 1
) -> list[Tensor]:
    if split is None and not keepdims:
        return list(sw.unstack(x, axis=axis))
    length, sizes = x.shape[as_axis(axis, x.ndim)], [1] if split is None else split
    if len(sizes) == 1 and sizes[0] > 0:  # every part's size, but perhaps the last's
        sizes = [min(sizes[0], length - start) for start in range(0, length, sizes[0])]
    if sum(sizes) != length or min(sizes, default=0) < 0:
        raise ShapeError(f"axis {axis} of shape {x.shape} cannot be split into {split}.")
    return sw.split(x, [*accumulate(sizes)], axis)[:-1] if sizes else []


@rule("ConcatFromSequence", since=11)
def concat_from_sequence(sequence: list[Tensor], *, axis: int, new_axis: int = 0) -> Tensor:
    return sw.stack(sequence, axis=axis) if new_axis else sw.concat(sequence, axis=axis)


@rule("Optional", since=15)
def optional(x: Value = None, *, type: object = None) -> Value:
    return x


@rule("OptionalHasElement", since=15)
def optional_has_element(x: Value = None) -> Tensor:
    return sw.asarray(x is not None)


@rule("OptionalGetElement", since=15)
def optional_get_element(x: Value) -> Value:
    if x is None:
        raise ArgumentError("its optional input is empty.")
    return x
