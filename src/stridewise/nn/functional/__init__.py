"""The operations of neural networks, with PyTorch's names, argument order and defaults.

Images are (N, C, H, W) or (C, H, W) in any layout, and results keep that layout.
"""

from stridewise.core.publishing import publish as _publish
from stridewise.nn.functional.activations import (
    gelu,
    hardtanh,
    log_softmax,
    relu,
    sigmoid,
    silu,
    softmax,
    tanh,
)
from stridewise.nn.functional.attention import scaled_dot_product_attention
from stridewise.nn.functional.convolution import conv1d, conv2d, conv_transpose2d
from stridewise.nn.functional.dense import linear
from stridewise.nn.functional.indices import embedding, one_hot
from stridewise.nn.functional.losses import cross_entropy, mse_loss, nll_loss
from stridewise.nn.functional.noise import dropout
from stridewise.nn.functional.normalization import batch_norm, group_norm, layer_norm, normalize
from stridewise.nn.functional.padding import pad
from stridewise.nn.functional.pooling import adaptive_avg_pool2d, avg_pool2d, max_pool2d
from stridewise.nn.functional.resizing import interpolate

__all__ = [
    "adaptive_avg_pool2d",
    "avg_pool2d",
    "batch_norm",
    "conv1d",
    "conv2d",
    "conv_transpose2d",
    "cross_entropy",
    "dropout",
    "embedding",
    "gelu",
    "group_norm",
    "hardtanh",
    "interpolate",
    "layer_norm",
    "linear",
    "log_softmax",
    "max_pool2d",
    "mse_loss",
    "nll_loss",
    "normalize",
    "one_hot",
    "pad",
    "relu",
    "scaled_dot_product_attention",
    "sigmoid",
    "silu",
    "softmax",
    "tanh",
]
_publish(__name__, map(globals().get, __all__))
