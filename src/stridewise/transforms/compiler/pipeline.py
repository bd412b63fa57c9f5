"""From a traced graph to an agenda of launches."""

from collections.abc import Sequence
from typing import NamedTuple

from stridewise.core.dtypes import int8, uint8
from stridewise.ir.target import Target
from stridewise.kernels.lowering import launched
from stridewise.plans.launches import Launch
from stridewise.plans.plan import Plan
from stridewise.tensors.primitives.integer_products import IntegerConv2d, IntegerMatMul
from stridewise.transforms.compiler.graph import Graph, Step
from stridewise.transforms.compiler.passes.arena import Arena, plan_arena
from stridewise.transforms.compiler.passes.common_code import share_common_code
from stridewise.transforms.compiler.passes.dead_code import remove_dead_code
from stridewise.transforms.compiler.passes.epilogues import fuse_epilogues
from stridewise.transforms.compiler.passes.expansion import Expansion
from stridewise.transforms.compiler.passes.fusion import fuse_elementwise
from stridewise.transforms.compiler.passes.integers import compute_on_codes
from stridewise.transforms.compiler.passes.layouts import choose_layouts
from stridewise.transforms.compiler.passes.padding import absorb_padding
from stridewise.transforms.compiler.passes.residuals import overwrite_residuals
from stridewise.transforms.compiler.passes.separable import fuse_separable
from stridewise.transforms.compiler.passes.values import writes_into_values


class Task(NamedTuple):
    """A launch, or a step for NumPy, with the traced steps that it does some of."""

    work: Launch | Step
    steps: Sequence[Step]

    @property
    def slots(self) -> list[int]:
        """The slots that it touches, with one that it writes first."""
        if isinstance(self.work, Step):
            return [x.slot for x in (self.work.out, *self.work.reads)]
        return self.work.slots


class Agenda(NamedTuple):
    """Tasks in order. Slots are the graph's, and then those of `plan.memory`."""

    graph: Graph
    plan: Plan
    tasks: list[Task]
    arena: Arena


def arrange(graph: Graph, target: Target) -> Agenda:
    """Run every pass."""
    writes_into_values(graph)
    absorb_padding(graph)
    compute_on_codes(graph)
    remove_dead_code(graph)
    share_common_code(graph)
    choose_layouts(graph)
    expansion = Expansion(graph, target)
    if any(isinstance(x.primitive, IntegerConv2d | IntegerMatMul) for x in graph.steps):
        # Each product first takes the way to its own codes, or some would store 32-bit sums.
        fuse_elementwise(expansion, stops_at=(int8, uint8))
        fuse_epilogues(expansion)
    fuse_elementwise(expansion)
    fuse_epilogues(expansion)
    fuse_separable(expansion)

    plan, tasks = Plan(target, len(graph.memory)), []
    plan.memory = expansion.memory
    for item in expansion.items:
        work = [item.work] if isinstance(item.work, Step) else launched(plan, [item.work])
        tasks += [Task(x, item.steps) for x in work]
    hosts = overwrite_residuals(expansion)
    touched = [[hosts.get(slot, slot) for slot in task.slots] for task in tasks]
    sizes = {
        slot: size
        for slots in touched
        for slot in slots
        if (size := expansion.temporary_bytes(slot)) is not None
    }
    arena = plan_arena(touched, sizes)
    arena.offsets.update({slot: arena.offsets[host] for slot, host in hosts.items()})
    return Agenda(graph, plan, tasks, arena)
