"""Pooling signals and volumes with the primitives for images."""

from math import prod

from stridewise.core.promotion import floating
from stridewise.nn.functional.arguments import as_batch, widened
from stridewise.ops.manipulation import flatten
from stridewise.tensors.coercion import TensorLike, as_tensor
from stridewise.tensors.conversion import relabel
from stridewise.tensors.dispatch import apply
from stridewise.tensors.primitives.pooling import MaxPool, Pool
from stridewise.tensors.tensor import Tensor


def pool_signals(pool: Pool, signals: TensorLike, operation: str) -> Tensor:
    """Pool (N, C, L) or (C, L), as images of one row."""
    x = as_tensor(signals)
    rows = apply(pool, as_batch(x, 1, operation)[:, :, None])
    return relabel(rows[:, :, 0] if x.ndim == 3 else rows[0, :, 0], x.layout)


def pool_volumes(in_depth: Pool, in_slices: Pool, volumes: TensorLike, operation: str) -> Tensor:
    """Pool each slice, then the depth as an image's rows. The first of tied maxima stays first."""
    given = as_tensor(volumes)
    is_max = isinstance(in_slices, MaxPool)
    x = as_batch(given if is_max else widened(given), 3, operation)
    batch, channels, depth = x.shape[:3]
    if x.layout.order[-1] == 1:
        slices = apply(in_slices, flatten(x.permute(0, 2, 1, 3, 4), 0, 1)).permute(0, 2, 3, 1)
        result = _pool_depth(in_depth, slices.reshape(batch, depth, *slices.shape[1:]), axis=1)
        result = result.permute(0, 4, 1, 2, 3)
    else:
        slices = apply(in_slices, flatten(x, 1, 2))
        result = _pool_depth(in_depth, slices.reshape(batch, channels, depth, *slices.shape[2:]), 2)
    dtype = given.dtype if is_max else floating(given.dtype)
    return (result if given.ndim == 5 else result[0]).to(dtype=dtype, layout=given.layout)


def _pool_depth(pool: Pool, x: Tensor, axis: int) -> Tensor:
    """All that lies within the axis serves as channels, across which the kernels' vectors run."""
    outer, inner = x.shape[:axis], x.shape[axis + 1 :]
    images = x.reshape(prod(outer), x.shape[axis], 1, prod(inner)).permute(0, 3, 1, 2)
    pooled = apply(pool, images).permute(0, 2, 3, 1)
    return pooled.reshape(*outer, pooled.shape[1], *inner)
