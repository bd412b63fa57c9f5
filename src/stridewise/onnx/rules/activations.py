"""Activation functions, and softmax and its relatives."""

from collections.abc import Callable
from typing import Literal

import stridewise as sw
import stridewise.nn.functional as F
from stridewise.core.shapes import as_axis
from stridewise.onnx.registry import rule
from stridewise.onnx.rules.elementwise import as_computed, as_floats
from stridewise.tensors.tensor import Tensor

_SOFTPLUS_IS_LINEAR = 40.0  # from here on, even in float64


@rule("Relu")
def relu(x: Tensor) -> Tensor:
    return F.relu(x)


@rule("LeakyRelu")
def leaky_relu(x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return F.leaky_relu(x, alpha)


@rule("PRelu", since=7)
def prelu(x: Tensor, slope: Tensor) -> Tensor:
    return sw.where(x > 0, x, x * sw.broadcast_to(slope, x.shape))


@rule("ThresholdedRelu")
def thresholded_relu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return sw.where(x > alpha, x, 0)


@rule("Elu")
def elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return F.elu(x, alpha)


@rule("Selu", since=6)
def selu(
    x: Tensor, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323
) -> Tensor:
    return (F.elu(as_computed(x), alpha) * gamma).to(dtype=x.dtype)


@rule("Celu", since=12)
def celu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return (F.elu(as_computed(x) / alpha) * alpha).to(dtype=x.dtype)


@rule("Gelu", since=20)
def gelu(x: Tensor, *, approximate: Literal["none", "tanh"] = "none") -> Tensor:
    return F.gelu(x, approximate)


@rule("Sigmoid")
def sigmoid(x: Tensor) -> Tensor:
    return F.sigmoid(x)


@rule("HardSigmoid")
def hard_sigmoid(x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return F.hardtanh(as_computed(x) * alpha + beta, 0, 1).to(dtype=x.dtype)


@rule("Swish", since=24)
def swish(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return F.silu(x) if alpha == 1 else (x * F.sigmoid(as_computed(x) * alpha)).to(dtype=x.dtype)


@rule("HardSwish", since=14)
def hard_swish(x: Tensor) -> Tensor:
    return F.hardswish(x)


@rule("Mish", since=18)
def mish(x: Tensor) -> Tensor:
    return F.mish(x)


@rule("Softplus")
def softplus(x: Tensor) -> Tensor:
    return F.softplus(x, threshold=_SOFTPLUS_IS_LINEAR)


@rule("Softsign")
def softsign(x: Tensor) -> Tensor:
    return (x / (1 + abs(as_computed(x)))).to(dtype=x.dtype)


@rule("Shrink", since=9)
def shrink(x: Tensor, *, bias: float = 0.0, lambd: float = 0.5) -> Tensor:
    wide = as_floats(x)
    shrunk = sw.where(wide < -lambd, wide + bias, sw.where(wide > lambd, wide - bias, 0))
    return shrunk.to(dtype=x.dtype)


@rule("Softmax", since=13)
def softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    return F.softmax(x, axis)


@rule("LogSoftmax", since=13)
def log_softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    return F.log_softmax(x, axis)


@rule("Hardmax", since=13)
def hardmax(x: Tensor, *, axis: int = -1) -> Tensor:
    if not x.size:
        return x
    rows = sw.moveaxis(x, axis, -1)
    is_first = sw.argmax(rows, -1, keepdims=True) == sw.arange(rows.shape[-1], device=x.device)
    return sw.moveaxis(is_first, -1, axis).to(dtype=x.dtype)


def _over_trailing_axes(along_last: Callable[[Tensor], Tensor]) -> Callable[..., Tensor]:
    """Before opset 13, `axis` and all after it count as one."""

    def flattened(x: Tensor, *, axis: int = 1) -> Tensor:
        return along_last(sw.flatten(x, as_axis(axis, x.ndim))).reshape(x.shape)

    return flattened


rule("Softmax")(_over_trailing_axes(softmax))
rule("LogSoftmax")(_over_trailing_axes(log_softmax))
rule("Hardmax")(_over_trailing_axes(hardmax))
