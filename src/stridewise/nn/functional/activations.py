"""Activation functions."""

from stridewise.core.dtypes import DTypeLike
from stridewise.core.shapes import as_axis
from stridewise.tensors.coercion import TensorLike, as_tensor
from stridewise.tensors.dispatch import apply
from stridewise.tensors.primitives import arithmetic
from stridewise.tensors.primitives.softmax import Softmax
from stridewise.tensors.tensor import Tensor


def relu(input: TensorLike, inplace: bool = False) -> Tensor:
    """Replace negative elements with zero. NaN stays."""
    x = as_tensor(input)
    return apply(arithmetic.relu, x, out=x if inplace else None)


def softmax(input: TensorLike, dim: int | None = None, *, dtype: DTypeLike | None = None) -> Tensor:
    """Turn scores along `dim` into probabilities; `dtype` casts the input first."""
    return _softmax(input, dim, dtype, logarithm=False)


def log_softmax(
    input: TensorLike, dim: int | None = None, *, dtype: DTypeLike | None = None
) -> Tensor:
    """Return the logarithm of `softmax`, without its underflow."""
    return _softmax(input, dim, dtype, logarithm=True)


def _softmax(
    input: TensorLike, dim: int | None, dtype: DTypeLike | None, logarithm: bool
) -> Tensor:
    x = as_tensor(input) if dtype is None else as_tensor(input).to(dtype=dtype)
    if x.ndim == 0:
        return _softmax(x[None], dim, None, logarithm)[0]
    if dim is None:  # PyTorch's choice: the channels, of a batch or of one sample
        dim = 0 if x.ndim in (1, 3) else 1
    return apply(Softmax(as_axis(dim, x.ndim), logarithm), x)
