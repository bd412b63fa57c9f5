"""The operations of neural networks, with PyTorch's names, argument order and defaults.

Images are (N, C, H, W) or (C, H, W) in any layout, and results keep that layout.
"""

from stridewise.nn.functional.activations import (
    gelu,
    hardtanh,
    log_softmax,
    relu,
    sigmoid,
    silu,
    softmax,
)
from stridewise.nn.functional.convolution import conv1d, conv2d, conv_transpose2d
from stridewise.nn.functional.dense import linear
from stridewise.nn.functional.normalization import batch_norm, group_norm, layer_norm
from stridewise.nn.functional.pooling import adaptive_avg_pool2d, avg_pool2d, max_pool2d

__all__ = [
    "adaptive_avg_pool2d",
    "avg_pool2d",
    "batch_norm",
    "conv1d",
    "conv2d",
    "conv_transpose2d",
    "gelu",
    "group_norm",
    "hardtanh",
    "layer_norm",
    "linear",
    "log_softmax",
    "max_pool2d",
    "relu",
    "sigmoid",
    "silu",
    "softmax",
]
