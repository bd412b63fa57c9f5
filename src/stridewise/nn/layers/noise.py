"""Layers that add noise in training."""

from stridewise.nn import functional as F
from stridewise.nn.functional.arguments import check_fraction
from stridewise.nn.module import Module
from stridewise.tensors.coercion import TensorLike
from stridewise.tensors.tensor import Tensor


class Dropout(Module):
    """Applies `F.dropout` in training, and otherwise does nothing.

    Args:
        p: The probability that an element becomes zero. The rest are divided by `1 - p`.
        inplace: Whether to overwrite the input.

    Example:
        >>> sw.nn.Dropout(0.5).eval()(sw.ones(3)).tolist()
        [1.0, 1.0, 1.0]
    """

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        check_fraction("Dropout: p", p)
        self.p, self.inplace = p, inplace

    def forward(self, input: TensorLike) -> Tensor:
        return F.dropout(input, self.p, self.training, self.inplace)
