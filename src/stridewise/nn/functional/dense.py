"""Fully connected layers."""

from stridewise.core.errors import ShapeError
from stridewise.nn.functional.arguments import present
from stridewise.tensors.coercion import TensorLike
from stridewise.tensors.dispatch import apply
from stridewise.tensors.primitives.products import Linear
from stridewise.tensors.replay import replayed
from stridewise.tensors.tensor import Tensor


@replayed
def linear(input: TensorLike, weight: TensorLike, bias: TensorLike | None = None) -> Tensor:
    """Return `input @ weight.T + bias`.

    Args:
        input: A tensor of shape (..., in).
        weight: A matrix of shape (out, in).
        bias: A vector of shape (out,).

    Example:
        >>> F.linear([1.0, 2.0], [[10.0, 1.0]], [0.5]).tolist()
        [12.5]
    """
    x, *parameters = present(input, weight, bias)
    if x.ndim == 0:
        raise ShapeError("linear: input must have an axis of features, not shape ().")
    if x.ndim == 1:
        return linear(x[None], *parameters)[0]
    return apply(Linear(), x, *parameters)
