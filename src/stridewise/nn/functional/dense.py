"""Fully connected layers."""

from stridewise.core.errors import ShapeError
from stridewise.nn.functional.arguments import present
from stridewise.tensors.coercion import TensorLike
from stridewise.tensors.dispatch import apply
from stridewise.tensors.primitives.products import Linear
from stridewise.tensors.tensor import Tensor


def linear(input: TensorLike, weight: TensorLike, bias: TensorLike | None = None) -> Tensor:
    """Return `input @ weight.T + bias`, for a weight of shape (out, in)."""
    x, *parameters = present(input, weight, bias)
    if x.ndim == 0:
        raise ShapeError("linear: input must have an axis of features, not shape ().")
    if x.ndim == 1:
        return linear(x[None], *parameters)[0]
    return apply(Linear(), x, *parameters)
