"""An agenda in words."""

from stridewise.plans.plan import Derived
from stridewise.transforms.compiler.graph import Step
from stridewise.transforms.compiler.pipeline import Agenda, Task


def explain(agenda: Agenda) -> str:
    """Return a line for each task, with what was fused into it, and then the totals."""
    rows = [_describe(task) for task in agenda.tasks]
    widths = [max((len(row[column]) for row in rows), default=0) for column in range(2)]
    lines = [
        f"{number:3}  {kernel:{widths[0]}}  {result:{widths[1]}}  {steps}"
        for number, (kernel, result, steps) in enumerate(rows, 1)
    ]
    in_numpy = sum(isinstance(task.work, Step) for task in agenda.tasks)
    derived = [memory.nbytes for memory in agenda.plan.memory if isinstance(memory, Derived)]
    lines.append(f"kernels: {len(rows) - in_numpy}; steps in NumPy: {in_numpy}")
    lines.append(f"arena: {agenda.arena.nbytes:,} bytes; alive at once: {agenda.arena.least:,}")
    if derived:
        lines.append(f"derived from weights, and kept until those change: {sum(derived):,} bytes")
    return "\n".join(lines)


def _describe(task: Task) -> tuple[str, str, str]:
    kernel = "NumPy" if isinstance(task.work, Step) else task.work.kernel.generator.__name__
    last = task.steps[-1]
    out, traced = last.out, last.forms[0]
    layout = traced.layout if out.strides == traced.strides else "NHWC"  # the only one chosen
    result = f"{out.dtype} {layout} {out.shape}" if out.shape else f"{out.dtype} ()"
    steps = " + ".join(step.primitive.name for step in dict.fromkeys(task.steps))
    return kernel, result, steps if task.slots[0] == out.slot else f"{steps} (into scratch)"
