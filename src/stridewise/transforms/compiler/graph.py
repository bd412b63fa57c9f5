"""The traced graph: steps that read and write strided views of numbered memory."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple, Protocol

from stridewise.backends.buffer import Buffer
from stridewise.backends.cpu.device import CPU
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Check
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Computation


class Role(Enum):
    """Where a slot's memory comes from."""

    ARGUMENT = auto()  # the caller's, at each call; offsets count from one tensor's first element
    CONSTANT = auto()
    TEMPORARY = auto()
    RESULT = auto()  # new at each call


class Memory(NamedTuple):
    """One slot."""

    role: Role
    nbytes: int = 0
    constant: Buffer | None = None


@dataclass(eq=False)
class Step:
    """One primitive. `forms` are the result's and the inputs' as they were traced."""

    primitive: Computation
    out: Operand
    reads: Sequence[Operand]
    forms: Sequence[Form]

    @property
    def writes(self) -> Sequence[Operand]:
        """Its one result, or the inputs that it updates in place."""
        return self.reads[: self.primitive.overwrites] or [self.out]

    @property
    def may_fail(self) -> bool:
        """Whether values might make it raise: NumPy does it, or its plan has a check."""
        forms = [form.on(CPU) for form in self.forms]
        if not replace(self, forms=forms).has_kernel:
            return self.out.size > 0
        return any(isinstance(x, Check) for x in self.primitive.lowered(*forms).memory)

    @property
    def has_kernel(self) -> bool:
        """Whether generated code can do it; if not, NumPy does."""
        out, *inputs = self.forms
        is_filled = out.size > 0 and self.primitive.takes_sizes(*inputs)
        return is_filled and self.primitive.has_kernel(out, *inputs)


@dataclass
class Graph:
    """Steps in order. `results` are the slots that outlive a call, in the order handed back."""

    memory: list[Memory] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    results: list[int] = field(default_factory=list)

    def add(self, memory: Memory) -> int:
        """Add a slot and return its number."""
        self.memory.append(memory)
        return len(self.memory) - 1


class _Accessing(Protocol):
    @property
    def writes(self) -> Sequence[Operand]: ...

    @property
    def reads(self) -> Sequence[Operand]: ...


class Uses:
    """The positions, in order, of the steps that write each slot and of those that read it."""

    def __init__(self, steps: Sequence[_Accessing]) -> None:
        self.writers: defaultdict[int, list[int]] = defaultdict(list)
        self.readers: defaultdict[int, list[int]] = defaultdict(list)
        for position, step in enumerate(steps):
            for slot in {operand.slot for operand in step.writes}:
                self.writers[slot].append(position)
            for slot in {operand.slot for operand in step.reads}:
                self.readers[slot].append(position)

    def unchanged(self, operands: Sequence[Operand], after: int, before: int) -> bool:
        """Whether no step strictly between two positions writes the memory of these operands."""
        writers = (self.writers[operand.slot] for operand in operands)
        return all(bisect(written, after) == bisect(written, before - 1) for written in writers)
