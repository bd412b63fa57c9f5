"""The operations of neural networks, with PyTorch's names, argument order and defaults.

Images are (N, C, H, W) or (C, H, W) in any layout, and results keep that layout.
"""

from stridewise.core.habits import explain_calls as _explain_calls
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
from stridewise.nn.functional.boxes import nms
from stridewise.nn.functional.convolution import conv1d, conv2d, conv_transpose1d, conv_transpose2d
from stridewise.nn.functional.dense import linear
from stridewise.nn.functional.indices import embedding, one_hot
from stridewise.nn.functional.losses import (
    binary_cross_entropy_with_logits,
    cross_entropy,
    l1_loss,
    mse_loss,
    nll_loss,
    smooth_l1_loss,
)
from stridewise.nn.functional.noise import dropout
from stridewise.nn.functional.normalization import (
    batch_norm,
    group_norm,
    instance_norm,
    layer_norm,
    normalize,
    rms_norm,
)
from stridewise.nn.functional.padding import pad
from stridewise.nn.functional.patches import pixel_shuffle, pixel_unshuffle, unfold
from stridewise.nn.functional.pooling import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_avg_pool3d,
    adaptive_max_pool1d,
    adaptive_max_pool2d,
    adaptive_max_pool3d,
    avg_pool1d,
    avg_pool2d,
    avg_pool3d,
    max_pool1d,
    max_pool2d,
    max_pool3d,
)
from stridewise.nn.functional.rectifiers import (
    elu,
    hardsigmoid,
    hardswish,
    leaky_relu,
    mish,
    prelu,
    relu6,
    softplus,
)
from stridewise.nn.functional.resizing import interpolate
from stridewise.nn.functional.volumes import conv3d, conv_transpose3d
from stridewise.nn.functional.warping import affine_grid, grid_sample

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "affine_grid",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "batch_norm",
    "binary_cross_entropy_with_logits",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "cross_entropy",
    "dropout",
    "elu",
    "embedding",
    "gelu",
    "grid_sample",
    "group_norm",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "instance_norm",
    "interpolate",
    "l1_loss",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_softmax",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "mish",
    "mse_loss",
    "nll_loss",
    "nms",
    "normalize",
    "one_hot",
    "pad",
    "pixel_shuffle",
    "pixel_unshuffle",
    "prelu",
    "relu",
    "relu6",
    "rms_norm",
    "scaled_dot_product_attention",
    "sigmoid",
    "silu",
    "smooth_l1_loss",
    "softmax",
    "softplus",
    "tanh",
    "unfold",
]
_publish(__name__, map(globals().get, __all__))
_explain_calls(globals())
