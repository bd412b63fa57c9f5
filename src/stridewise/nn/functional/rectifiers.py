"""The relatives of ReLU."""

from stridewise.core.errors import ArgumentError, ShapeError
from stridewise.nn.functional.activations import hardtanh
from stridewise.nn.functional.arguments import as_option
from stridewise.tensors.coercion import TensorLike, as_tensor, as_tensors
from stridewise.tensors.dispatch import apply
from stridewise.tensors.primitives import rectifiers
from stridewise.tensors.replay import replayed
from stridewise.tensors.tensor import Tensor


def relu6(input: TensorLike, inplace: bool = False) -> Tensor:
    """Limit each element to the range from 0 to 6.

    Args:
        input: A tensor, or anything that `sw.asarray` takes.
        inplace: Whether to overwrite the input.

    Example:
        >>> F.relu6([-1.0, 2.0, 9.0]).tolist()
        [0.0, 2.0, 6.0]
    """
    return hardtanh(input, 0, 6, inplace)


def hardsigmoid(input: TensorLike, inplace: bool = False) -> Tensor:
    """Return `relu6(input + 3) / 6`.

    Args:
        input: A tensor, or anything that `sw.asarray` takes.
        inplace: Whether to overwrite the input.

    Example:
        >>> F.hardsigmoid([-4.0, 0.0, 4.0]).tolist()
        [0.0, 0.5, 1.0]
    """
    x = as_tensor(input)
    return apply(rectifiers.hardsigmoid, x, out=x if inplace else None)


def hardswish(input: TensorLike, inplace: bool = False) -> Tensor:
    """Return `input * hardsigmoid(input)`.

    Args:
        input: A tensor, or anything that `sw.asarray` takes.
        inplace: Whether to overwrite the input.

    Example:
        >>> F.hardswish([1.5, 4.0]).tolist()
        [1.125, 4.0]
    """
    x = as_tensor(input)
    return apply(rectifiers.hardswish, x, out=x if inplace else None)


@replayed
def leaky_relu(input: TensorLike, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """Scale the negative elements.

    Args:
        input: A tensor, or anything that `sw.asarray` takes.
        negative_slope: Their factor.
        inplace: Whether to overwrite the input.

    Example:
        >>> F.leaky_relu([-2.0, 3.0], 0.25).tolist()
        [-0.5, 3.0]
    """
    x = as_tensor(input)
    slope = as_option("leaky_relu: negative_slope", negative_slope, x)
    return apply(rectifiers.leaky_relu, x, slope, out=x if inplace else None)


@replayed
def prelu(input: TensorLike, weight: TensorLike) -> Tensor:
    """Scale the negative elements by factors that can be learned.

    Args:
        input: A tensor, with its channels on axis 1 if it has that many.
        weight: One factor, or a vector with one for each channel.

    Example:
        >>> F.prelu([[-2.0, -2.0]], [0.5, 0.25]).tolist()
        [[-1.0, -0.5]]
    """
    x, slopes = as_tensors(input, weight)
    channels = x.shape[1] if x.ndim > 1 else 1
    if slopes.shape not in ((), (1,), (channels,)):
        raise ShapeError(
            f"prelu: input of shape {x.shape} needs one weight, or a vector of {channels}, "
            f"not shape {slopes.shape}."
        )
    aligned = () if slopes.size == 1 else (channels, *(1,) * (x.ndim - 2))
    return apply(rectifiers.leaky_relu, x, slopes.reshape(aligned))


@replayed
def elu(input: TensorLike, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """Replace each negative element `x` with `alpha * (exp(x) - 1)`.

    Args:
        input: A tensor, or anything that `sw.asarray` takes.
        alpha: How far below zero the result can go.
        inplace: Whether to overwrite the input.

    Example:
        >>> F.elu([-sw.inf, 3.0], alpha=2).tolist()
        [-2.0, 3.0]
    """
    x = as_tensor(input)
    return apply(rectifiers.elu, x, as_option("elu: alpha", alpha, x), out=x if inplace else None)


@replayed
def softplus(input: TensorLike, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """Return `log(1 + exp(beta * input)) / beta`, without overflow.

    Args:
        input: A tensor, or anything that `sw.asarray` takes.
        beta: The sharpness of the bend.
        threshold: Where `beta * input` is above this, the result is the input.

    Example:
        >>> round(F.softplus(0.0).item(), 3)  # log 2
        0.693
    """
    x = as_tensor(input)
    options = as_option("softplus: beta", beta, x), as_option("softplus: threshold", threshold, x)
    if beta == 0:
        raise ArgumentError("softplus: beta must not be 0.")
    return apply(rectifiers.softplus, x, *options)


def mish(input: TensorLike, inplace: bool = False) -> Tensor:
    """Return `input * tanh(softplus(input))`.

    Args:
        input: A tensor, or anything that `sw.asarray` takes.
        inplace: Whether to overwrite the input.

    Example:
        >>> round(F.mish(1.0).item(), 3)
        0.865
    """
    x = as_tensor(input)
    return apply(rectifiers.mish, x, out=x if inplace else None)
