"""Making the tensors that layers start with."""

import math

from stridewise.backends.registry import DeviceLike
from stridewise.core.dtypes import DTypeLike
from stridewise.core.shapes import Shape
from stridewise.nn.parameter import Parameter
from stridewise.random import uniform


def weight_and_bias(
    shape: Shape, biases: int | None, device: DeviceLike | None, dtype: DTypeLike | None
) -> tuple[Parameter, Parameter | None]:
    """Draw both as PyTorch does: uniformly, within 1 / sqrt(the size of one row of the weight)."""
    bound = 1 / math.sqrt(math.prod(shape[1:]))

    def draw(size: Shape) -> Parameter:
        return Parameter(uniform(-bound, bound, size, device=device, dtype=dtype))

    return draw(shape), None if biases is None else draw((biases,))
