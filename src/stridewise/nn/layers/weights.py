"""Making the tensors that layers start with."""

import math

from stridewise.backends.registry import DeviceLike
from stridewise.core.dtypes import DTypeLike
from stridewise.core.errors import ArgumentError
from stridewise.core.shapes import Shape, as_integer
from stridewise.nn.parameter import Parameter
from stridewise.random import uniform


def as_count(value: int, name: str) -> int:
    """Return a number of channels, features or groups."""
    if as_integer(value, name) < 1:
        raise ArgumentError(f"{name} must be at least 1, not {value}.")
    return int(value)


def weight_and_bias(
    shape: Shape, biases: int | None, device: DeviceLike | None, dtype: DTypeLike | None
) -> tuple[Parameter, Parameter | None]:
    """Draw both as PyTorch does: uniformly, within 1 / sqrt(the size of one row of the weight)."""
    bound = 1 / math.sqrt(math.prod(shape[1:]))

    def draw(size: Shape) -> Parameter:
        return Parameter(uniform(-bound, bound, size, device=device, dtype=dtype))

    return draw(shape), None if biases is None else draw((biases,))
