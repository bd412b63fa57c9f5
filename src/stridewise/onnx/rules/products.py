"""Products of matrices, and determinants."""

import stridewise as sw
import stridewise.nn.functional as F
from stridewise.core.dtypes import kind
from stridewise.core.errors import ShapeError
from stridewise.onnx.registry import rule
from stridewise.onnx.rules.elementwise import as_computed, as_floats
from stridewise.tensors.tensor import Tensor


@rule("MatMul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    is_layer = a.ndim > 1 and b.ndim == 2  # whose weight then stays packed between calls
    return F.linear(a, b.T) if is_layer else a @ b


@rule("Gemm", since=7)
def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    if b.ndim != 2:
        raise ShapeError(f"its second input must be a matrix, not of shape {b.shape}.")
    x, weight = a.mT if transA and a.ndim > 1 else a, b if transB else b.T
    bias = None if c is None or beta == 0 else _scaled(c, beta)
    is_layer = bias is None or (bias.shape, bias.dtype) == (weight.shape[:1], a.dtype)
    if alpha == 1 and is_layer:
        return F.linear(x, weight, bias)
    product = _scaled(F.linear(as_computed(x), as_computed(weight)), alpha)
    result = product if bias is None else product + sw.broadcast_to(bias, product.shape)
    return result.to(dtype=a.dtype)


def _scaled(x: Tensor, factor: float) -> Tensor:
    if factor == 1:
        return x
    return x * int(factor) if kind(x.dtype) == "i" and factor % 1 == 0 else as_floats(x) * factor


@rule("Einsum", since=12)
def einsum(first: Tensor, *others: Tensor, equation: str) -> Tensor:
    return sw.einsum(equation, first, *others).to(dtype=first.dtype)


@rule("Det", since=11)
def det(x: Tensor) -> Tensor:
    return sw.linalg.det(as_computed(x)).to(dtype=x.dtype)
