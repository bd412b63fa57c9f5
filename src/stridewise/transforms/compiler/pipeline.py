"""From a traced graph to a schedule of launches."""

from collections.abc import Sequence
from typing import NamedTuple

from stridewise.ir.target import Target
from stridewise.kernels.plan import Launch, Plan
from stridewise.transforms.compiler.graph import Graph, Step
from stridewise.transforms.compiler.passes.arena import Arena, plan_arena
from stridewise.transforms.compiler.passes.common_code import share_common_code
from stridewise.transforms.compiler.passes.dead_code import remove_dead_code
from stridewise.transforms.compiler.passes.epilogues import fuse_epilogues
from stridewise.transforms.compiler.passes.expansion import Expansion
from stridewise.transforms.compiler.passes.fusion import fuse_elementwise
from stridewise.transforms.compiler.passes.layouts import choose_layouts
from stridewise.transforms.compiler.passes.values import writes_into_values


class Task(NamedTuple):
    """A launch, or a step for NumPy, with the traced steps that it does some of."""

    work: Launch | Step
    steps: Sequence[Step]

    @property
    def slots(self) -> list[int]:
        """The slots that it touches."""
        if isinstance(self.work, Step):
            return [x.slot for x in (self.work.out, *self.work.reads)]
        return [self.work.arguments[index] for index in self.work.pointers]

    @property
    def writes(self) -> int:
        """The slot that it writes."""
        return self.slots[0]


class Schedule(NamedTuple):
    """Tasks in order. Slots are the graph's, and then those of `plan.memory`."""

    graph: Graph
    plan: Plan
    tasks: list[Task]
    arena: Arena


def schedule(graph: Graph, target: Target) -> Schedule:
    """Run every pass."""
    writes_into_values(graph)
    remove_dead_code(graph)
    share_common_code(graph)
    choose_layouts(graph)
    expansion = Expansion(graph, target)
    fuse_elementwise(expansion)
    fuse_epilogues(expansion)

    plan, tasks = Plan(target, len(graph.memory)), []
    plan.memory = expansion.memory
    for item in expansion.items:
        if isinstance(item.work, Step):
            tasks.append(Task(item.work, item.steps))
        else:
            plan.launches = []
            item.work.lower(plan)
            tasks += [Task(launch, item.steps) for launch in plan.launches]
    touched = [task.slots for task in tasks]
    sizes = {
        slot: size
        for slots in touched
        for slot in slots
        if (size := expansion.temporary_bytes(slot)) is not None
    }
    return Schedule(graph, plan, tasks, plan_arena(touched, sizes))
