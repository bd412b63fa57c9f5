"""Normalisation layers."""

from math import prod
from typing import Any

import numpy as np

from stridewise.core.dtypes import arithmetic_dtype
from stridewise.core.errors import ArgumentError, DTypeError, ShapeError
from stridewise.core.promotion import floating
from stridewise.core.shapes import Axes, Shape, ShapeLike, as_integer, as_shape
from stridewise.linalg.norms import vector_norm
from stridewise.nn.functional.arguments import as_option, together, widened
from stridewise.ops.manipulation import broadcast_to
from stridewise.ops.searching import where
from stridewise.tensors.coercion import TensorLike, as_tensor
from stridewise.tensors.dispatch import apply
from stridewise.tensors.modes import set_recording
from stridewise.tensors.primitives.formulas import Formula
from stridewise.tensors.primitives.normalization import BatchNorm, Normalize, moments
from stridewise.tensors.primitives.rms_norm import RmsNormalize
from stridewise.tensors.replay import replayed
from stridewise.tensors.tensor import Tensor


@replayed
def batch_norm(
    input: TensorLike,
    running_mean: TensorLike | None,
    running_var: TensorLike | None,
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    training: bool = False,
    momentum: float | Tensor = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise each channel of (N, C, ...), then scale and shift it.

    With `training`, the batch's own statistics are used, and the running ones move towards them.
    """
    if training:
        _check_updatable("batch_norm", running_mean, running_var)
    x, running_mean, running_var, weight, bias = together(
        input, running_mean, running_var, weight, bias
    )
    if x.ndim < 2:
        raise ShapeError(f"batch_norm: input must be (N, C, ...), not {x.shape}.")
    if training:
        return _batch_norm_in_training(x, running_mean, running_var, weight, bias, momentum, eps)
    if running_mean is None or running_var is None:
        raise ArgumentError("batch_norm: running_mean and running_var are needed unless training.")
    mean, variance = as_tensor(running_mean), as_tensor(running_var)
    scale = as_tensor(1 if weight is None else weight, mean.dtype)
    shift = as_tensor(0 if bias is None else bias, mean.dtype)
    return apply(BatchNorm(float(eps)), x, mean, variance, scale, shift)


def _batch_norm_in_training(
    x: Tensor,
    running_mean: TensorLike | None,
    running_var: TensorLike | None,
    weight: TensorLike | None,
    bias: TensorLike | None,
    momentum: float | Tensor,
    eps: float,
) -> Tensor:
    channels = x.shape[1]
    if x.size <= channels:
        raise ShapeError(f"batch_norm: training needs several values to a channel, not {x.shape}.")
    _check_shapes(
        "batch_norm",
        (channels,),
        running_mean=running_mean,
        running_var=running_var,
        weight=weight,
        bias=bias,
    )
    aligned = (1, channels, *(1,) * (x.ndim - 2))
    axes = (0, *range(2, x.ndim))
    mean, scale, deviation = moments(x, axes, eps)
    result = _normalize(x, axes, weight, bias, aligned, eps, mean, scale)
    count = x.size // channels
    with set_recording(False):
        if running_mean is not None:
            _follow(running_mean, mean, momentum)
        if running_var is not None:
            _follow(running_var, _scaled_square(deviation, count / (count - 1)), momentum)
    return result


def _check_updatable(operation: str, *running: TensorLike | None) -> None:
    if any(isinstance(given, list | tuple) for given in running):
        raise DTypeError(f"{operation}: training updates the running statistics, so give tensors.")


def _follow(running: TensorLike, current: Tensor, momentum: float | Tensor) -> None:
    average = as_tensor(running)
    _moved_towards(average, current.reshape(average.shape), momentum, out=average)


@Formula
def _scaled_square(m: Any, x: Any, factor: Any) -> Any:
    return x * x * factor


@Formula
def _moved_towards(m: Any, average: Any, current: Any, share: Any) -> Any:
    return average + (current - average) * share


@replayed
def layer_norm(
    input: TensorLike,
    normalized_shape: ShapeLike,
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise over the last axes, which have `normalized_shape`, as do `weight` and `bias`."""
    x, weight, bias = together(input, weight, bias)
    shape = as_shape(normalized_shape)
    axes = _last_axes(x, shape, "layer_norm")
    _check_shapes("layer_norm", shape, weight=weight, bias=bias)
    return _normalize(x, axes, weight, bias, (1,) * (x.ndim - len(shape)) + shape, eps)


def _last_axes(x: Tensor, shape: Shape, operation: str) -> tuple[int, ...]:
    outer = x.ndim - len(shape)
    if outer < 0 or x.shape[outer:] != shape:
        raise ShapeError(f"{operation}: input of shape {x.shape} does not end in {shape}.")
    return tuple(range(outer, x.ndim))


@replayed
def group_norm(
    input: TensorLike,
    num_groups: int,
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise each group of channels in each sample of (N, C, ...), then scale and shift."""
    x, weight, bias = together(input, weight, bias)
    groups = as_integer(num_groups, "num_groups")
    if x.ndim < 2 or groups < 1 or x.shape[1] % groups:
        raise ShapeError(f"group_norm: shape {x.shape} has no {groups} equal groups of channels.")
    _check_shapes("group_norm", x.shape[1:2], weight=weight, bias=bias)
    grouped = x.reshape((len(x), groups, x.shape[1] // groups, *x.shape[2:]))
    aligned = (1, *grouped.shape[1:3], *(1,) * (x.ndim - 2))
    axes = tuple(range(2, grouped.ndim))
    result = _normalize(grouped, axes, weight, bias, aligned, eps)
    return result.reshape(x.shape).to(layout=x.layout)


@replayed
def instance_norm(
    input: TensorLike,
    running_mean: TensorLike | None = None,
    running_var: TensorLike | None = None,
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise each channel of each sample, then scale and shift it.

    Args:
        input: A tensor of shape (N, C, L, ...), in any layout.
        running_mean, running_var: Tensors of shape (C,) that follow the samples' statistics.
        weight, bias: Vectors of shape (C,).
        use_input_stats: If False, the running statistics are used, and stay as they are.
        momentum: Each batch's share in the running statistics.
        eps: What is added to the variance before its root is taken.

    Example:
        >>> F.instance_norm([[[10.0, 30.0], [1.0, 0.0]]]).round(3).tolist()
        [[[-1.0, 1.0], [1.0, -1.0]]]
    """
    if not use_input_stats:
        if running_mean is None or running_var is None:
            raise ArgumentError("instance_norm: give running statistics, or use_input_stats.")
        return batch_norm(input, running_mean, running_var, weight, bias, eps=eps)
    _check_updatable("instance_norm", running_mean, running_var)
    x, running_mean, running_var, weight, bias = together(
        input, running_mean, running_var, weight, bias
    )
    if (count := prod(x.shape[2:])) == 1:
        raise ShapeError(f"instance_norm: each channel needs several values, not shape {x.shape}.")
    _check_shapes(
        "instance_norm",
        x.shape[1:2],
        running_mean=running_mean,
        running_var=running_var,
        weight=weight,
        bias=bias,
    )
    axes, aligned = tuple(range(2, x.ndim)), (1, x.shape[1], *(1,) * (x.ndim - 2))
    if running_mean is None and running_var is None and not x.requires_grad:
        return _normalize(x, axes, weight, bias, aligned, eps)
    mean, scale, deviation = moments(x, axes, eps)
    result = _normalize(x, axes, weight, bias, aligned, eps, mean, scale)
    with set_recording(False):
        if x.size and running_mean is not None:
            _follow(running_mean, mean.mean(0), momentum)
        if x.size and running_var is not None:
            _follow(running_var, _scaled_square(deviation, count / (count - 1)).mean(0), momentum)
    return result


@replayed
def rms_norm(
    input: TensorLike,
    normalized_shape: ShapeLike,
    weight: TensorLike | None = None,
    eps: float | None = None,
) -> Tensor:
    """Divide by the root of the mean square over the last axes, then scale.

    Args:
        input: A tensor whose shape ends in `normalized_shape`.
        normalized_shape: The sizes of those axes.
        weight: Factors of that shape.
        eps: What is added to the mean square; by default float32's epsilon, or for float64 its own.

    Example:
        >>> F.rms_norm([[3.0, -3.0]], 2, [1.0, 10.0]).round(3).tolist()
        [[1.0, -10.0]]
    """
    x, weight = together(input, weight)
    shape = as_shape(normalized_shape)
    axes = _last_axes(x, shape, "rms_norm")
    _check_shapes("rms_norm", shape, weight=weight)
    x = x.to(dtype=floating(x.dtype))
    if eps is None:
        eps = float(np.finfo(arithmetic_dtype(x.dtype)).eps)
    factors = as_option("weight", 1.0, x) if weight is None else weight
    return apply(RmsNormalize(axes, float(eps)), x, factors)


@replayed
def normalize(input: TensorLike, p: float = 2.0, dim: Axes = 1, eps: float = 1e-12) -> Tensor:
    """Divide the vectors along `dim` by their `p`-norm, or by `eps` if that is larger."""
    if not p > 0:
        raise ArgumentError(f"normalize: p must be positive, not {p}.")
    given = as_tensor(input)
    x = widened(given)
    norm = vector_norm(x, axis=dim, keepdims=True, ord=p)
    return (x / where(norm < eps, eps, norm)).to(dtype=floating(given.dtype))


def _check_shapes(operation: str, shape: Shape, **optional: TensorLike | None) -> None:
    for name, given in optional.items():
        if given is not None and as_tensor(given).shape != shape:
            raise ShapeError(
                f"{operation}: {name} must have shape {shape}, not {as_tensor(given).shape}."
            )


def _normalize(
    x: Tensor,
    axes: tuple[int, ...],
    weight: TensorLike | None,
    bias: TensorLike | None,
    aligned: Shape,
    eps: float,
    *known: Tensor,
) -> Tensor:
    """Return `x` normalised. `aligned` is a parameter's shape."""
    real = arithmetic_dtype(floating(x.dtype))
    parameters = [
        broadcast_to(as_tensor(default, real).to(x.device), aligned)
        if given is None
        else as_tensor(given).reshape(aligned)
        for given, default in [(weight, 1), (bias, 0)]
    ]
    return apply(Normalize(axes, float(eps)), x, *parameters, *known)
