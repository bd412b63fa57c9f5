"""Schedules for CPUs: vectors, blocks that fit the caches, and tasks for threads."""

from stridewise.kernels.cpu import (
    attention,
    contraction,
    depthwise,
    elementwise,
    indexing,
    layer_norm,
    planar_pool,
    pool,
    reduce,
    scatter_add,
    softmax,
    sparse,
    tabulate,
    zero_skipping,
)

__all__ = [
    "attention",
    "contraction",
    "depthwise",
    "elementwise",
    "indexing",
    "layer_norm",
    "planar_pool",
    "pool",
    "reduce",
    "scatter_add",
    "softmax",
    "sparse",
    "tabulate",
    "zero_skipping",
]
