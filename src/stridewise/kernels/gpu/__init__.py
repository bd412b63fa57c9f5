"""Schedules for GPUs: work-items, work-groups and shared memory."""

from stridewise.kernels.gpu import (
    attention,
    elementwise,
    grid_sampling,
    indexing,
    products,
    reduce,
    resampling,
    scan,
    selection,
    softmax,
    sparse,
    windows,
)

__all__ = [
    "attention",
    "elementwise",
    "grid_sampling",
    "indexing",
    "products",
    "reduce",
    "resampling",
    "scan",
    "selection",
    "softmax",
    "sparse",
    "windows",
]
