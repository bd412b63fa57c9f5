"""Neural networks, with PyTorch's conventions."""

from stridewise.core.publishing import publish as _publish
from stridewise.nn import functional, utils
from stridewise.nn.containers import (
    ModuleDict,
    ModuleList,
    ParameterDict,
    ParameterList,
    Sequential,
)
from stridewise.nn.layers.activations import (
    GELU,
    Hardtanh,
    LogSoftmax,
    ReLU,
    Sigmoid,
    SiLU,
    Softmax,
    Tanh,
)
from stridewise.nn.layers.convolution import Conv1d, Conv2d, ConvTranspose2d
from stridewise.nn.layers.dense import Linear
from stridewise.nn.layers.embedding import Embedding
from stridewise.nn.layers.losses import CrossEntropyLoss, MSELoss
from stridewise.nn.layers.noise import Dropout
from stridewise.nn.layers.normalization import BatchNorm1d, BatchNorm2d, GroupNorm, LayerNorm
from stridewise.nn.layers.pooling import AdaptiveAvgPool2d, AvgPool2d, MaxPool2d
from stridewise.nn.layers.shapes import Flatten, Identity, Upsample
from stridewise.nn.module import Module
from stridewise.nn.parameter import Parameter

__all__ = [
    "AdaptiveAvgPool2d", "AvgPool2d", "BatchNorm1d", "BatchNorm2d", "Conv1d", "Conv2d",
    "ConvTranspose2d", "CrossEntropyLoss", "Dropout", "Embedding", "Flatten", "GELU", "GroupNorm",
    "Hardtanh", "Identity", "LayerNorm", "Linear", "LogSoftmax", "MSELoss", "MaxPool2d", "Module",
    "ModuleDict", "ModuleList", "Parameter", "ParameterDict", "ParameterList", "ReLU", "Sequential",
    "SiLU", "Sigmoid", "Softmax", "Tanh", "Upsample", "functional", "utils",
]  # fmt: skip
_publish(__name__, map(globals().get, __all__))
