"""A user's kernel as a primitive, which dispatch, the tape and `compile` treat as any other."""

import math
from dataclasses import dataclass
from typing import Any

from stridewise.core.dtypes import NDArray
from stridewise.core.shapes import Shape
from stridewise.kernels.plan import Operand, Plan
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Computation
from stridewise.transforms.user_kernels.graph import Program
from stridewise.transforms.user_kernels.schedule import plan_program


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
        """Add the one launch."""
        rest = iter(inputs)
        tensors = [next(rest) if shape is None else shape for shape in self.empty_shapes]
        plan_program(plan, self.program, out, self.form.layout.order, tensors, list(rest))
