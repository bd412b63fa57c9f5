"""`Plan`: the work and the memory that compute something for one set of shapes.

It starts with operations, and lowering turns those into launches. It is plain data, made once and
replayed with new pointers.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from math import prod
from operator import mul
from typing import Any, ClassVar, NamedTuple

import numpy as np

from stridewise.core import dtypes
from stridewise.core.dtypes import DType, NDArray
from stridewise.core.errors import OutOfMemoryError
from stridewise.core.shapes import Shape
from stridewise.core.strides import dense_strides, overlaps_itself
from stridewise.ir.target import Target
from stridewise.plans.launches import Argument, Launch
from stridewise.plans.operands import Operand

_NARROW_LIMIT = 1 << 30  # so that a step past the end still fits a signed 32-bit integer


class Temporary(NamedTuple):
    """Memory that lasts for one run of the plan."""

    nbytes: int


class Table(NamedTuple):
    """Constants worked out while planning."""

    values: NDArray


class Check(NamedTuple):
    """Two zeroed words. A launch that sets the first has failed, on the value in the second."""

    error: Callable[[int], Exception]


class Copy(NamedTuple):
    """Two operands that have the same bits."""

    out: Operand
    original: Operand


class Derived(NamedTuple):
    """Memory that `recipe` fills from some arguments, and that may be kept until they change."""

    nbytes: int
    sources: tuple[int, ...]
    recipe: Plan
    copies: Sequence[Copy] = ()  # from which all of the first source can be had back, if it can

    def key(self) -> tuple[Hashable, ...]:
        """Return what lowered recipes share only if they give the same from the same sources."""
        tables = (x.values.tobytes() for x in self.recipe.memory if isinstance(x, Table))
        return *self.recipe.launches, *tables


@dataclass(frozen=True)
class Operation:
    """What to compute, and not how. It reads every operand in its fields, but for its `results`."""

    results: ClassVar[tuple[str, ...]] = ("out",)
    out: Operand

    @cached_property
    def writes(self) -> list[Operand]:
        """The operands that it writes."""
        return [*_operands_in([getattr(self, name) for name in self.results])]

    @cached_property
    def reads(self) -> list[Operand]:
        """The operands that it reads."""
        others = [getattr(self, x.name) for x in fields(self) if x.name not in self.results]
        return [*_operands_in(others)]

    @property
    def copies(self) -> list[Copy]:
        """The operands whose very bits it writes, and where."""
        return []


def _lasting_copies(work: Sequence[Any], source: Operand) -> list[Copy]:
    """Return a recipe's copies of its first source, if they take each element once, and stay."""
    copies: list[Copy] = []
    for x in work:
        if made := [copy for copy in x.copies if (copy.out.slot, copy.original.slot) == (0, 1)]:
            copies += made
        elif any(written.may_overlap(out) for written in x.writes for out, _ in copies):
            return []
    is_whole = sum(copy.original.footprint for copy in copies) == source.footprint
    return copies if is_whole and not overlaps_itself(source.shape, source.strides) else []


def _operands_in(value: object) -> Iterator[Operand]:
    if isinstance(value, Operand):
        yield value
    elif isinstance(value, (tuple, list)):
        for part in value:
            yield from _operands_in(part)


def _is_narrow(arguments: Sequence[Argument], work: int) -> bool:
    """Whether 32 bits can count a launch's work-items, and reach all of each operand."""
    return work < _NARROW_LIMIT and all(
        max(x.size, sum(map(mul, x.shape, map(abs, x.strides)))) < _NARROW_LIMIT
        for x in _operands_in(arguments)
    )


class Plan:
    """Work in order. Slots number the caller's arguments first, and then `memory`."""

    # Whether any unchanging operand of a product counts as a weight. Eagerly, one that is used once
    # would then hold its packed copy for nothing.
    keeps_packed_operands = False
    recurs = False  # whether it is a compiled call's, and so worth a device's time to prepare

    def __init__(self, target: Target, argument_count: int) -> None:
        self.target, self.argument_count = target, argument_count
        self.memory: list[Temporary | Table | Check | Derived] = []
        self.work: list[Operation | Launch] = []
        # For a GPU, the argument slots that hold one number on the host, each with its bytes.
        self.numbers: dict[int, int] = {}

    @property
    def launches(self) -> list[Launch]:
        """All its work, once it has been lowered."""
        return [x for x in self.work if isinstance(x, Launch)]

    def add(self, operation: Operation) -> None:
        """Add an operation, unless its result is empty."""
        if operation.out.size:
            self.work.append(operation)

    def is_unchanging(self, slot: int) -> bool:
        """Whether a slot that is read holds an argument which the plan never writes."""
        return slot < self.argument_count

    def launch(
        self, generator: Callable[..., None], *arguments: Argument, work: int, **options: Hashable
    ) -> None:
        """Add a run of `generator(k, *arguments, **options)`.

        The generator sees each operand as an `Array` and each int as a `Value`, in records too:
        both may change without a new kernel. Options are compiled in. `work` is the cost, in
        elements, that decides how many threads take part; on a GPU it is the number of work-items.
        """
        is_narrow = self.target.is_gpu and _is_narrow(arguments, work)
        self.work.append(Launch.of(generator, arguments, work, options, is_narrow))

    def limit_chunks(self, cheap: int) -> None:
        """Share the last launch among no more chunks than this, or else one for each thread."""
        self.work[-1] = self.launches[-1]._replace(cheap_chunks=cheap)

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
        """Return the words of a `Check`. Nothing runs after a launch that fails."""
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
        copies = _lasting_copies(recipe.work, sources[0])
        self.memory.append(Derived(memory.size * dtype.itemsize, slots, recipe, copies))
        return memory._replace(slot=self._last_slot)

    @property
    def _last_slot(self) -> int:
        return self.argument_count + len(self.memory) - 1
