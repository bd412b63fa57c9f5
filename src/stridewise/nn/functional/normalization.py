"""Normalisation layers."""

from stridewise.core.dtypes import arithmetic_dtype
from stridewise.core.errors import ArgumentError, ShapeError
from stridewise.tensors.coercion import TensorLike, as_tensor
from stridewise.tensors.dispatch import apply
from stridewise.tensors.primitives.normalization import BatchNorm
from stridewise.tensors.tensor import Tensor


def batch_norm(
    input: TensorLike,
    running_mean: TensorLike | None,
    running_var: TensorLike | None,
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise each channel of (N, C, ...), then scale and shift it.

    With `training`, the batch's own statistics are used, and the running ones move towards them.
    """
    x = as_tensor(input)
    if x.ndim < 2:
        raise ShapeError(f"batch_norm: input must be (N, C, ...), not {x.shape}.")
    if training:
        mean, variance = _batch_statistics(x)
    elif running_mean is None or running_var is None:
        raise ArgumentError("batch_norm: running_mean and running_var are needed unless training.")
    else:
        mean, variance = as_tensor(running_mean), as_tensor(running_var)
    scale = as_tensor(1 if weight is None else weight, mean.dtype)
    shift = as_tensor(0 if bias is None else bias, mean.dtype)
    result = apply(BatchNorm(float(eps)), x, mean, variance, scale, shift)
    if training:
        count = x.size // x.shape[1]
        _move_towards(running_mean, mean, momentum)
        _move_towards(running_var, variance * (count / (count - 1)), momentum)
    return result


def _batch_statistics(x: Tensor) -> tuple[Tensor, Tensor]:
    if x.size <= x.shape[1]:
        raise ShapeError(f"batch_norm: training needs several values to a channel, not {x.shape}.")
    others = (0, *range(2, x.ndim))
    wide = x.to(dtype=arithmetic_dtype(x.dtype))
    return wide.mean(others), wide.var(others)


def _move_towards(running: TensorLike | None, current: Tensor, momentum: float) -> None:
    if running is not None:
        average = as_tensor(running)
        average += (current - average) * momentum
