"""Schedules for GPUs: work-items, work-groups and shared memory."""

from stridewise.kernels.gpu import (
    contraction,
    elementwise,
    grid_sampling,
    indexing,
    reduce,
    resampling,
    scan,
    softmax,
    sparse,
    windows,
)

__all__ = [
    "contraction",
    "elementwise",
    "grid_sampling",
    "indexing",
    "reduce",
    "resampling",
    "scan",
    "softmax",
    "sparse",
    "windows",
]
