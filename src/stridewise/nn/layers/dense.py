"""Fully connected layers."""

from stridewise.backends.registry import DeviceLike
from stridewise.core.dtypes import DTypeLike
from stridewise.nn import functional as F
from stridewise.nn.functional.arguments import as_count
from stridewise.nn.layers.weights import weight_and_bias
from stridewise.nn.module import Module
from stridewise.tensors.coercion import TensorLike
from stridewise.tensors.tensor import Tensor


class Linear(Module):
    """Computes `input @ weight.T + bias` along the last axis.

    Args:
        in_features, out_features: The size of the last axis, before and after.
        bias: Whether to add a learned bias.
        device, dtype: Those of the parameters; the CPU and float32 by default.

    Example:
        >>> sw.nn.Linear(4, 2)(sw.ones((5, 4))).shape
        (5, 2)
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        *,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        self.in_features = as_count(in_features, "in_features")
        self.out_features = as_count(out_features, "out_features")
        self.weight, self.bias = weight_and_bias(
            (out_features, in_features), out_features if bias else None, device, dtype
        )

    def forward(self, input: TensorLike) -> Tensor:
        return F.linear(input, self.weight, self.bias)
