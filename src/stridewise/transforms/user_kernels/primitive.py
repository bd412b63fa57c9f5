"""A user's kernel as a primitive, which dispatch, the tape and `compile` treat as any other."""

import math
from dataclasses import dataclass
from typing import Any

from stridewise.core.dtypes import NDArray
from stridewise.core.shapes import Shape
from stridewise.plans.maps import Tabulate
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Computation
from stridewise.transforms.user_kernels.graph import Program
from stridewise.transforms.user_kernels.lowering import ProgramRule


@dataclass(frozen=True)
class UserKernel(Computation):
    """A program that fills `form`. Its inputs are the tensors with elements, then the scalars."""

    name: str
    program: Program
    form: Form
    # For each tensor argument, its shape if it is empty: dispatch gives kernels no empty inputs.
    empty_shapes: tuple[Shape | None, ...]

    def result(self, *inputs: Form) -> Form:
        """Return the form that the caller chose."""
        return self.form

    def reference(self, *arrays: NDArray) -> Any:
        """There is none, and `work` sees to it that none is wanted."""
        raise NotImplementedError(f"{self.name} runs only as a kernel.")

    def work(self, result: Form, *inputs: Form) -> float:
        """Outweigh any threshold, so that every size runs the kernel."""
        return math.inf

    def plan(self, plan: Plan, out: Operand, *inputs: Operand) -> None:
        """Add its one operation."""
        rest, order = iter(inputs), self.form.layout.order
        tensors = [next(rest) if shape is None else shape for shape in self.empty_shapes]
        axes = tuple(_closest_last(x) if isinstance(x, Operand) else () for x in tensors)
        tensors = [
            x.permuted(*own) if isinstance(x, Operand) else x
            for x, own in zip(tensors, axes, strict=True)
        ]
        out = out.permuted(*order) if order else out.view((1,), (1,))
        plan.add(Tabulate(out, tensors, list(rest), ProgramRule(self.program, order, axes)))


def _closest_last(x: Operand) -> tuple[int, ...]:
    """Return the axes with the shortest stride last, since a kernel knows only that stride."""
    axes = range(len(x.shape))
    moving = [axis for axis in axes if x.shape[axis] > 1 and x.strides[axis]]
    closest = min(moving, key=lambda axis: abs(x.strides[axis]), default=len(axes) - 1)
    return tuple(sorted(axes, key=lambda axis: axis == closest))
