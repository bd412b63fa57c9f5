"""`Plan`: the launches and the memory that compute one operation for one set of shapes.

A plan is plain data, made once and replayed with new pointers. It names each kernel by a
`KernelSpec`, which holds no sizes, so that a kernel is compiled once for all shapes.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from stridewise.core import dtypes
from stridewise.core.dtypes import DType, NDArray
from stridewise.core.errors import OutOfMemoryError
from stridewise.core.shapes import Shape
from stridewise.core.strides import Strides, broadcast_strides, dense_strides
from stridewise.ir.arrays import Array, Positions
from stridewise.ir.builder import Builder
from stridewise.ir.target import Target
from stridewise.ir.values import I64, POINTER

POSITIONS = -1  # the slot of no memory, in which each element's value is its own offset


class Operand(NamedTuple):
    """A strided view of the memory in one of a plan's slots. `offset` is in bytes."""

    slot: int
    dtype: DType
    shape: Shape
    strides: Strides
    offset: int = 0

    @property
    def size(self) -> int:
        """The number of elements."""
        return prod(self.shape)

    @property
    def footprint(self) -> int:
        """The bytes of memory that its elements take, counting a repeated one once."""
        sizes = (size for size, stride in zip(self.shape, self.strides, strict=True) if stride)
        return prod(sizes) * self.dtype.itemsize * (self.slot != POSITIONS)

    def view(self, shape: Sequence[int], strides: Sequence[int]) -> Operand:
        """Return another view from the same origin."""
        return Operand(self.slot, self.dtype, tuple(shape), tuple(strides), self.offset)

    def permuted(self, *axes: int) -> Operand:
        """Return the view whose axis i is `axes[i]`."""
        return self.view([self.shape[axis] for axis in axes], [self.strides[axis] for axis in axes])

    def broadcast(self, shape: Shape) -> Operand:
        """Return the view repeated to fill `shape`."""
        return self.view(shape, broadcast_strides(self.shape, self.strides, shape))

    def sliced(self, axis: int, start: int, stop: int, step: int = 1) -> Operand:
        """Return the positions `range(start, stop, step)` of one axis."""
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = len(range(start, stop, step)), strides[axis] * step
        offset = self.offset + start * self.strides[axis] * self.dtype.itemsize
        return Operand(self.slot, self.dtype, tuple(shape), tuple(strides), offset)

    def picked(self, axis: int, positions: range) -> Operand:
        """Return some positions of one axis."""
        return self.sliced(axis, positions.start, positions.stop, positions.step)

    def at(self, index: int) -> Operand:
        """Return one position of the first axis, without that axis."""
        return self.sliced(0, index, index + 1).view(self.shape[1:], self.strides[1:])

    def split(self, axis: int, outer: int, inner: int) -> Operand:
        """Return the view with one axis divided in two."""
        shape, strides = list(self.shape), list(self.strides)
        shape[axis : axis + 1] = outer, inner
        strides.insert(axis, strides[axis] * inner)
        return self.view(shape, strides)


def positions(shape: Shape) -> Operand:
    """Return an operand that takes no memory and holds each element's row-major position."""
    return Operand(POSITIONS, dtypes.int64, shape, dense_strides(shape))


class _ArraySpec(NamedTuple):
    dtype: DType
    ndim: int
    last_stride: int | None  # None: known only at run time
    in_memory: bool


class KernelSpec(NamedTuple):
    """All that a kernel's code depends on, apart from the target."""

    generator: Callable[..., None]
    signature: tuple[Any, ...]
    options: tuple[tuple[str, Hashable], ...]

    def build(self, target: Target) -> Builder:
        """Run the generator, with a parameter standing for each size, stride and pointer."""
        k = Builder(self.generator.__name__, target)
        self.generator(k, *_declare(k, self.signature), **dict(self.options))
        return k


class Launch(NamedTuple):
    """One run of a kernel."""

    kernel: KernelSpec
    arguments: tuple[int, ...]
    pointers: tuple[int, ...]  # which arguments are slots, each followed by a byte offset
    work: int


class Temporary(NamedTuple):
    """Memory that lasts for one run of the plan."""

    nbytes: int


class Table(NamedTuple):
    """Constants worked out while planning."""

    values: NDArray


class Check(NamedTuple):
    """Two zeroed words. A launch that sets the first has failed, on the value in the second."""

    error: Callable[[int], Exception]


class Derived(NamedTuple):
    """Memory that `recipe` fills from some arguments, and that may be kept until they change."""

    nbytes: int
    sources: tuple[int, ...]
    recipe: Plan


Argument: TypeAlias = "Operand | int | Sequence[Argument] | None"


class Operation(ABC):
    """Work whose launches are not chosen yet, so that a compiler can still fuse it."""

    out: Operand

    @property
    @abstractmethod
    def reads(self) -> Sequence[Operand]:
        """The operands that it reads."""

    @abstractmethod
    def lower(self, plan: Plan) -> None:
        """Add its launches to a plan."""


class Plan:
    """Launches in order. Slots number the caller's arguments first, and then `memory`."""

    # Whether any unchanging operand of a product counts as a weight. Eagerly, one that is used once
    # would then hold its packed copy for nothing.
    keeps_packed_operands = False

    def __init__(self, target: Target, argument_count: int) -> None:
        self.target, self.argument_count = target, argument_count
        self.memory: list[Temporary | Table | Check | Derived] = []
        self.launches: list[Launch] = []

    def add(self, operation: Operation) -> None:
        """Add an operation's launches."""
        operation.lower(self)

    def is_unchanging(self, slot: int) -> bool:
        """Whether a slot that is read holds an argument which the plan never writes."""
        return slot < self.argument_count

    def launch(
        self, generator: Callable[..., None], *arguments: Argument, work: int, **options: Hashable
    ) -> None:
        """Add a run of `generator(k, *arguments, **options)`.

        The generator sees each operand as an `Array` and each int as a `Value`: both may change
        without a new kernel. Options are compiled in. `work` is the cost in elements touched, which
        decides how many threads take part; on a GPU it is the number of work-items to start.
        Only the first argument may be written to.
        """
        words: list[int] = []
        pointers: list[int] = []
        spec = KernelSpec(generator, _describe(arguments, words, pointers), tuple(options.items()))
        self.launches.append(Launch(spec, tuple(words), tuple(pointers), work))

    def temporary(self, dtype: DType, shape: Shape, order: Sequence[int] | None = None) -> Operand:
        """Return uninitialised dense memory, with its axes in `order` or else row-major."""
        nbytes = prod(shape) * dtype.itemsize
        if nbytes >= 1 << 63:  # its strides would not even fit a kernel's arguments
            raise OutOfMemoryError(f"cannot allocate {nbytes:,} bytes for a copy of shape {shape}.")
        self.memory.append(Temporary(nbytes))
        return Operand(self._last_slot, dtype, shape, dense_strides(shape, order))

    def table(self, values: Any, dtype: DType = dtypes.int64) -> Operand:
        """Return an operand that holds `values`."""
        array = np.array(values, dtype, order="C")
        self.memory.append(Table(array))
        return Operand(self._last_slot, dtype, array.shape, dense_strides(array.shape))

    def check(self, error: Callable[[int], Exception]) -> Operand:
        """Return the words of a `Check`. Only GPUs have them, and the host waits for the launch."""
        self.memory.append(Check(error))
        return Operand(self._last_slot, dtypes.int64, (2,), (1,))

    def derived(
        self, dtype: DType, shape: Shape, fill: Callable[..., None], *sources: Operand
    ) -> Operand:
        """Return memory filled by `fill(plan, memory, *sources)`, as seldom as those allow."""
        if not all(self.is_unchanging(source.slot) for source in sources):
            memory = self.temporary(dtype, shape)
            fill(self, memory, *sources)
            return memory
        recipe = Plan(self.target, argument_count=1 + len(sources))
        memory = Operand(0, dtype, shape, dense_strides(shape))
        fill(
            recipe, memory, *(source._replace(slot=slot) for slot, source in enumerate(sources, 1))
        )
        slots = tuple(source.slot for source in sources)
        self.memory.append(Derived(memory.size * dtype.itemsize, slots, recipe))
        return memory._replace(slot=self._last_slot)

    @property
    def _last_slot(self) -> int:
        return self.argument_count + len(self.memory) - 1


def _describe(argument: Argument, words: list[int], pointers: list[int]) -> Any:
    """Return the part of an argument that is compiled in, and append the rest to `words`."""
    if isinstance(argument, Operand):
        shape, strides = argument.shape, argument.strides
        last = strides[-1] if shape and shape[-1] > 1 else 1
        in_memory = argument.slot != POSITIONS
        pointers += [len(words)] * in_memory
        words += [argument.slot, argument.offset] if in_memory else [argument.offset // 8]
        words += [*shape, *strides]
        return _ArraySpec(argument.dtype, len(shape), last if abs(last) <= 1 else None, in_memory)
    if isinstance(argument, int):
        words.append(argument)
        return int
    return (
        None if argument is None else tuple(_describe(part, words, pointers) for part in argument)
    )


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
    return None if spec is None else tuple(_declare(k, part) for part in spec)
