"""Activation functions."""

from stridewise.core.dtypes import DTypeLike
from stridewise.core.errors import ArgumentError
from stridewise.core.shapes import as_axis
from stridewise.nn.functional.arguments import check_choice
from stridewise.ops import transcendental
from stridewise.ops.operands import as_operands
from stridewise.tensors.coercion import TensorLike, as_tensor, unrounded
from stridewise.tensors.dispatch import apply
from stridewise.tensors.primitives import activations, rectifiers
from stridewise.tensors.primitives.softmax import Softmax
from stridewise.tensors.replay import replayed
from stridewise.tensors.tensor import Tensor


def relu(input: TensorLike, inplace: bool = False) -> Tensor:
    """Replace negative elements with zero. NaN stays.

    Args:
        input: A tensor, or anything that `sw.asarray` takes.
        inplace: Whether to overwrite the input.

    Example:
        >>> F.relu([-1.0, 2.0]).tolist()
        [0.0, 2.0]
    """
    x = as_tensor(input)
    return apply(activations.relu, x, out=x if inplace else None)


def sigmoid(input: TensorLike) -> Tensor:
    """Return `1 / (1 + exp(-input))`."""
    return apply(activations.sigmoid, as_tensor(input))


def tanh(input: TensorLike) -> Tensor:
    """Return the hyperbolic tangent, as `sw.tanh` does."""
    return transcendental.tanh(input)


def silu(input: TensorLike, inplace: bool = False) -> Tensor:
    """Return `input * sigmoid(input)`."""
    x = as_tensor(input)
    return apply(activations.silu, x, out=x if inplace else None)


def gelu(input: TensorLike, approximate: str = "none") -> Tensor:
    """Weigh each element by the normal distribution function, or by its "tanh" approximation."""
    check_choice("gelu: approximate", approximate, ("none", "tanh"))
    primitive = activations.gelu if approximate == "none" else activations.tanh_gelu
    return apply(primitive, as_tensor(input))


@replayed
def hardtanh(
    input: TensorLike, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    """Limit each element to a range. Unlike `sw.clip`, it passes no gradient at the limits."""
    if not min_val <= max_val:
        raise ArgumentError(f"hardtanh: min_val {min_val} is above max_val {max_val}.")
    x = as_tensor(input)
    return apply(rectifiers.hardtanh, *as_operands(x, min_val, max_val), out=x if inplace else None)


@replayed
def softmax(input: TensorLike, dim: int | None = None, *, dtype: DTypeLike | None = None) -> Tensor:
    """Turn scores into probabilities.

    Args:
        input: The scores.
        dim: The axis along which the result sums to 1; by default 0 for 1 or 3 axes, else 1.
        dtype: A type to cast the input to first.

    Example:
        >>> F.softmax([[3.0, 3.0, -sw.inf]], dim=-1).tolist()
        [[0.5, 0.5, 0.0]]
    """
    return _softmax(input, dim, dtype, logarithm=False)


@replayed
def log_softmax(
    input: TensorLike, dim: int | None = None, *, dtype: DTypeLike | None = None
) -> Tensor:
    """Return the logarithm of `softmax`, without its underflow."""
    return _softmax(input, dim, dtype, logarithm=True)


def _softmax(
    input: TensorLike, dim: int | None, dtype: DTypeLike | None, logarithm: bool
) -> Tensor:
    x = as_tensor(input) if dtype is None else unrounded(input).to(dtype=dtype)
    if x.ndim == 0:
        return _softmax(x[None], dim, None, logarithm)[0]
    if dim is None:  # PyTorch's choice: the channels, of a batch or of one sample
        dim = 0 if x.ndim in (1, 3) else 1
    return apply(Softmax(as_axis(dim, x.ndim), logarithm), x)
