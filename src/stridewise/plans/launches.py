"""`Launch`: one run of a kernel, whose `KernelSpec` holds no sizes and so serves all shapes."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeAlias, TypeVar

from stridewise.core.dtypes import DType
from stridewise.ir.arrays import Array, Positions
from stridewise.ir.builder import Builder
from stridewise.ir.target import Target
from stridewise.ir.values import I64, POINTER, Value
from stridewise.plans.operands import POSITIONS, Operand

Argument: TypeAlias = "Operand | int | Sequence[Argument] | None"
# A record of arguments has operands and ints in a launch, and arrays and values in its kernel.
Memory = TypeVar("Memory", Operand, Array)
Size = TypeVar("Size", int, Value)


class _ArraySpec(NamedTuple):
    dtype: DType
    ndim: int
    last_stride: int | None  # None: known only at run time
    in_memory: bool


_array_spec = cache(_ArraySpec)  # equal signatures then compare at a glance


class KernelSpec(NamedTuple):
    """All that a kernel's code depends on, apart from the target."""

    generator: Callable[..., None]
    signature: tuple[Any, ...]
    options: tuple[tuple[str, Hashable], ...]
    is_narrow: bool = False  # see `Builder`

    def build(self, target: Target) -> Builder:
        """Run the generator, with a parameter standing for each size, stride and pointer."""
        k = Builder(self.generator.__name__, target, self.is_narrow)
        self.generator(k, *_declare(k, self.signature), **dict(self.options))
        return k


class Launch(NamedTuple):
    """One run of a kernel."""

    kernel: KernelSpec
    arguments: tuple[int, ...]
    pointers: tuple[int, ...]  # which arguments are slots, each followed by a byte offset
    work: int
    cheap_chunks: int = sys.maxsize  # more would repeat work, which only idle threads are worth

    @classmethod
    def of(
        cls,
        generator: Callable[..., None],
        arguments: Sequence[Argument],
        work: int,
        options: dict[str, Hashable],
        is_narrow: bool = False,
    ) -> Launch:
        """Part what is compiled in from the words that are passed at run time."""
        words: list[int] = []
        pointers: list[int] = []
        signature = _describe(arguments, words, pointers)
        spec = KernelSpec(generator, signature, tuple(options.items()), is_narrow)
        return cls(spec, tuple(words), tuple(pointers), work)

    @property
    def slots(self) -> list[int]:
        """The slots that it touches."""
        return [self.arguments[index] for index in self.pointers]

    def moved(self, places: Mapping[int, tuple[int, int]]) -> Launch:
        """Return the same launch, with each slot's memory some bytes into another slot."""
        words = list(self.arguments)
        for index in self.pointers:
            words[index], offset = places[words[index]]
            words[index + 1] += offset
        return self._replace(arguments=tuple(words))


def _describe(argument: Argument, words: list[int], pointers: list[int]) -> Any:
    """Return the part of an argument that is compiled in, and append the rest to `words`."""
    if isinstance(argument, Operand):
        shape, strides = argument.shape, argument.strides
        last = strides[-1] if shape and shape[-1] > 1 else 1
        in_memory = argument.slot != POSITIONS
        if in_memory:
            pointers.append(len(words))
            words += argument.slot, argument.offset
        else:
            words.append(argument.offset // 8)
        words += shape
        words += strides
        return _array_spec(argument.dtype, len(shape), last if abs(last) <= 1 else None, in_memory)
    if isinstance(argument, int):
        words.append(argument)
        return int
    if argument is None:
        return None
    return _like(argument, [_describe(part, words, pointers) for part in argument])


def _declare(k: Builder, spec: Any) -> Any:
    """Declare the parameters that `_describe` left to run time, in the same order."""
    if isinstance(spec, _ArraySpec):
        pointer = k.parameter(POINTER if spec.in_memory else I64)
        shape = tuple(k.parameter() for _ in range(spec.ndim))
        strides: list[Any] = [k.parameter() for _ in range(spec.ndim)]
        if strides and spec.last_stride is not None:
            strides[-1] = spec.last_stride
        return (Array if spec.in_memory else Positions)(
            k, pointer, spec.dtype, shape, tuple(strides)
        )
    if spec is int:
        return k.parameter()
    return None if spec is None else _like(spec, [_declare(k, part) for part in spec])


def _like(group: Any, parts: list[Any]) -> Any:
    """Return the parts as a record if the group is one, and otherwise as a tuple."""
    return group._make(parts) if hasattr(group, "_make") else tuple(parts)
