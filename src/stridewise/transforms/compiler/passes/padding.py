"""Padding: zeros put round a convolution's input, as in models from TensorFlow, become its own."""

from dataclasses import replace

from stridewise.core.windows import Padding, Window
from stridewise.plans.operands import Operand
from stridewise.tensors.primitives.convolution import Conv2d
from stridewise.tensors.primitives.copies import Copy
from stridewise.tensors.primitives.padding import Pad
from stridewise.transforms.compiler.graph import Graph, Step, Uses


def absorb_padding(graph: Graph) -> None:
    """Let each such convolution read what was padded. The padded copy is then often dead."""
    uses = Uses(graph.steps)

    def maker(x: Operand, before: int) -> int | None:
        """Return the position of the one step that writes this very view."""
        first, *others = uses.writers[x.slot] or [before]
        return first if first < before and not others and graph.steps[first].out == x else None

    for position, step in enumerate(graph.steps):
        if not isinstance(conv := step.primitive, Conv2d):
            continue
        earlier = maker(step.reads[0], position)
        if earlier is not None and _only_changes_layout(graph.steps[earlier]):
            earlier = maker(graph.steps[earlier].reads[0], earlier)
        if earlier is None or not isinstance(pad := graph.steps[earlier].primitive, Pad):
            continue
        x, form = graph.steps[earlier].reads[0], graph.steps[earlier].forms[1]
        if (
            pad.is_zero
            and pad.widths[:2] == ((0, 0), (0, 0))
            and x.size
            and x.slot != step.out.slot
            and uses.unchanged([x], earlier, position)
        ):
            rows, columns = map(_widened, (conv.rows, conv.columns), pad.widths[2:])
            step.primitive = replace(conv, rows=rows, columns=columns)
            step.reads, step.forms = [x, *step.reads[1:]], [step.forms[0], form, *step.forms[2:]]


def _only_changes_layout(step: Step) -> bool:
    if not isinstance(step.primitive, Copy):
        return False
    return (step.out.shape, step.out.dtype) == (step.reads[0].shape, step.reads[0].dtype)


def _widened(window: Window, more: Padding) -> Window:
    return window._replace(padding=(window.padding[0] + more[0], window.padding[1] + more[1]))
