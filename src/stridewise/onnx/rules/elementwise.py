"""Operators that work on each element alone."""

import stridewise.nn.functional as F
from stridewise.onnx.registry import rule
from stridewise.tensors.tensor import Tensor


@rule("Neg")
def neg(x: Tensor) -> Tensor:
    return -x


@rule("Relu")
def relu(x: Tensor) -> Tensor:
    return F.relu(x)
