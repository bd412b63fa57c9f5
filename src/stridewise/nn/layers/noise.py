"""Layers that add noise in training."""

from stridewise.nn import functional as F
from stridewise.nn.functional.arguments import check_fraction
from stridewise.nn.module import Module
from stridewise.tensors.coercion import TensorLike
from stridewise.tensors.tensor import Tensor


class Dropout(Module):
    """Applies `F.dropout` in training, and otherwise does nothing."""

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        check_fraction("Dropout: p", p)
        self.p, self.inplace = p, inplace

    def forward(self, input: TensorLike) -> Tensor:
        return F.dropout(input, self.p, self.training, self.inplace)
