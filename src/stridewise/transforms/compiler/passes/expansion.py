"""Expansion: each primitive plans as it does eagerly, and is lowered as far as the first stage.

So the copies that a convolution makes to pad and pack are open to fusion like any other. Weights
are packed into derived memory, which is kept for as long as they do not change.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from stridewise.core.dtypes import DType
from stridewise.core.shapes import Shape
from stridewise.ir.target import Target
from stridewise.kernels.lowering import lower, rewritten
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Derived, Operation, Plan, Temporary
from stridewise.transforms.compiler.graph import Graph, Role, Step


@dataclass(eq=False)
class Item:
    """An operation, or a step for NumPy, with the traced steps that it does some of."""

    work: Operation | Step
    steps: list[Step]

    @property
    def writes(self) -> Sequence[Operand]:
        """What it writes."""
        return self.work.writes

    @property
    def reads(self) -> Sequence[Operand]:
        """What it reads."""
        return self.work.reads


class Expansion(Plan):
    """A plan that keeps its operations as `items`. The graph's slots are its arguments."""

    keeps_packed_operands = True

    def __init__(self, graph: Graph, target: Target) -> None:
        super().__init__(target, len(graph.memory))
        self.graph, self.items = graph, list[Item]()
        self._written = {x.slot for step in graph.steps for x in step.writes}
        self._derived: dict[Hashable, Operand] = {}
        for step in graph.steps:
            self.work = []
            if step.has_kernel:
                step.primitive.plan(self, step.out, *step.reads)
            work = rewritten(self, self.work) if step.has_kernel else [step]
            self.items += [Item(x, [step]) for x in work]

    def derived(
        self, dtype: DType, shape: Shape, fill: Callable[..., None], *sources: Operand
    ) -> Operand:
        """Share what is derived alike, so that a call looks up a loop's weights only once."""
        operand = super().derived(dtype, shape, fill, *sources)
        memory = self.memory[operand.slot - self.argument_count]
        if not isinstance(memory, Derived):
            return operand
        lower(memory.recipe)
        key = (dtype, shape, memory.sources, memory.key())
        if self._derived.setdefault(key, operand) is not operand:
            self.memory.pop()
        return self._derived[key]

    def is_unchanging(self, slot: int) -> bool:
        """Whether a slot that is read holds an argument or a constant which no step writes."""
        return 0 <= slot < self.argument_count and slot not in self._written

    def temporary_bytes(self, slot: int) -> int | None:
        """Return the size of a slot that lasts only during a call, and None for any other."""
        if slot >= self.argument_count:
            memory = self.memory[slot - self.argument_count]
            return memory.nbytes if isinstance(memory, Temporary) else None
        is_temporary = slot >= 0 and self.graph.memory[slot].role is Role.TEMPORARY
        return self.graph.memory[slot].nbytes if is_temporary else None
