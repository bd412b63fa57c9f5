"""Normalisations. Their statistics are in float32 at least, whatever `stash_type` asks for."""

from collections.abc import Sequence
from typing import Literal

import stridewise as sw
import stridewise.nn.functional as F
from stridewise.core.dtypes import DType
from stridewise.core.errors import ArgumentError, ShapeError
from stridewise.core.promotion import promote
from stridewise.core.shapes import as_axis
from stridewise.nn.functional.arguments import widened
from stridewise.onnx.registry import ElementType, rule
from stridewise.tensors.tensor import Tensor

_STATISTICS = (3, 4)  # the positions of a batch normalisation's mean and variance


@rule("BatchNormalization", since=7, untrained=_STATISTICS)
def batch_normalization_7(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: Literal[1] = 1,
    output_count: Literal[1],  # more would mean training, with results that were never defined
) -> Tensor:
    channels = x[:, None] if x.ndim == 1 else x
    result = F.batch_norm(channels, mean, variance, scale, bias, eps=epsilon).to(dtype=x.dtype)
    return result[:, 0] if x.ndim == 1 else result


@rule("BatchNormalization", since=14, untrained=_STATISTICS)
def batch_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> Tensor | tuple[Tensor, ...]:
    if not training_mode:
        return batch_normalization_7(
            x, scale, bias, mean, variance, epsilon=epsilon, output_count=1
        )
    axes, wide = (0, *range(2, x.ndim)), widened(x)
    own = wide.mean(axes), wide.var(axes)
    result = batch_normalization_7(x, scale, bias, *own, epsilon=epsilon, output_count=1)
    return result, *(
        (running * momentum + current * (1 - momentum)).to(dtype=running.dtype)
        for running, current in zip((mean, variance), own, strict=True)
    )


@rule("LayerNormalization")
def layer_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: ElementType = sw.float32,
    output_count: int,
) -> Tensor | tuple[Tensor, ...]:
    first, stashed = as_axis(axis, x.ndim), _at_least(x, stash_type)
    shape = x.shape[first:]
    if scale.shape == shape and (bias is None or bias.shape == shape):
        result = F.layer_norm(stashed, shape, scale, bias, epsilon)
    else:
        result = F.layer_norm(widened(stashed), shape, eps=epsilon) * sw.broadcast_to(
            scale, x.shape
        )
        result = result if bias is None else result + sw.broadcast_to(bias, x.shape)
    if output_count == 1:
        return result.to(dtype=x.dtype)
    axes, wide = tuple(range(first, x.ndim)), widened(stashed)
    mean, inverse = (
        wide.mean(axes, keepdims=True),
        1 / sw.sqrt(wide.var(axes, keepdims=True) + epsilon),
    )
    return result.to(dtype=x.dtype), mean.to(dtype=stash_type), inverse.to(dtype=stash_type)


@rule("RMSNormalization")
def rms_normalization(
    x: Tensor,
    scale: Tensor,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: ElementType = sw.float32,
) -> Tensor:
    shape, stashed = x.shape[as_axis(axis, x.ndim) :], _at_least(x, stash_type)
    if scale.shape == shape:
        return F.rms_norm(stashed, shape, scale, epsilon).to(dtype=scale.dtype)
    result = F.rms_norm(widened(stashed), shape, eps=epsilon) * sw.broadcast_to(scale, x.shape)
    return result.to(dtype=scale.dtype)


def _at_least(x: Tensor, stash_type: DType) -> Tensor:
    """The kernels widen to float32 by themselves."""
    return x.to(dtype=promote(x.dtype, stash_type)) if stash_type == sw.float64 else x


@rule("InstanceNormalization", since=6)
def instance_normalization(
    x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5
) -> Tensor:
    if x.ndim < 3 or x.size == x.shape[0] * x.shape[1]:  # which `instance_norm` takes for a slip
        return F.group_norm(x, x.shape[1], scale, bias, epsilon)
    return F.instance_norm(x, weight=scale, bias=bias, eps=epsilon)


@rule("GroupNormalization")
def group_normalization_18(
    x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5, num_groups: int
) -> Tensor:
    # Each group had one scale and one bias, though some exporters already gave them to channels.
    if scale.shape == bias.shape == (num_groups,):
        scale, bias = (sw.repeat(each, x.shape[1] // num_groups) for each in (scale, bias))
    return F.group_norm(x, num_groups, scale, bias, epsilon)


@rule("GroupNormalization", since=21)
def group_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    epsilon: float = 1e-5,
    num_groups: int,
    stash_type: ElementType = sw.float32,
) -> Tensor:
    result = F.group_norm(_at_least(x, stash_type), num_groups, scale, bias, epsilon)
    return result.to(dtype=x.dtype)


@rule("LRN")
def local_response_normalization(
    x: Tensor, *, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0, size: int
) -> Tensor:
    if size < 1:
        raise ArgumentError(f"size must be at least 1, not {size}.")
    if x.ndim < 2:
        raise ShapeError(f"its input must be (N, C, ...), not {x.shape}.")
    wide, channels = widened(x), x.shape[1]
    before, after = min((size - 1) // 2, channels), min(size // 2, channels)
    squares = sw.pad(wide * wide, [(0, 0), (before, after), *[(0, 0)] * (x.ndim - 2)])
    neighbours = [squares[:, tap : tap + channels] for tap in range(before + 1 + after)]
    sums = sum(neighbours[1:], start=neighbours[0])
    return (wide * (bias + alpha / size * sums) ** -beta).to(dtype=x.dtype)


@rule("LpNormalization")
def lp_normalization(x: Tensor, *, axis: int = -1, p: Literal[1, 2] = 2) -> Tensor:
    wide = widened(x)
    norm = sw.linalg.vector_norm(wide, axis=axis, keepdims=True, ord=p)
    return (wide / sw.where(norm == 0, 1, norm)).to(dtype=x.dtype)


@rule("MeanVarianceNormalization")
def mean_variance_normalization(
    x: Tensor, *, axes: Sequence[int] = (0, 2, 3), epsilon: float = 1e-9
) -> Tensor:
    wide, over = widened(x), tuple(axes) or None
    centred = wide - wide.mean(over, keepdims=True)
    return (centred / (wide.std(over, keepdims=True) + epsilon)).to(dtype=x.dtype)
