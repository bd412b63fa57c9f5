"""The work, in eager PyTorch."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F

from benchmarks import data
from benchmarks.peers import torch_networks

Call = Callable[[], torch.Tensor]
use_threads = torch.set_num_threads
_FORMATS = {"NCHW": torch.contiguous_format, "NHWC": torch.channels_last}


def _own(array: np.ndarray, layout: str = "NCHW") -> torch.Tensor:
    return torch.tensor(array).contiguous(memory_format=_FORMATS[layout])


def copy(shape: tuple[int, ...], dtype: str = "float32") -> Call:
    return _own(data.values(shape, dtype)).clone


def relayout(shape: tuple[int, ...], source: str, goal: str, dtype: str = "float32") -> Call:
    x = _own(data.values(shape, dtype), source)
    return lambda: x.contiguous(memory_format=_FORMATS[goal])


def transpose(side: int) -> Call:
    return _own(data.normal(side, side)).T.contiguous


def shrink(frame: tuple[int, int], side: int, mode: str) -> Call:
    x = torch.tensor(data.frames((1, *frame, 3))).permute(0, 3, 1, 2)
    return lambda: F.interpolate(x, side, mode=mode, antialias=True)[0].permute(1, 2, 0)


def variance(shape: tuple[int, ...], layout: str) -> Call:
    x = _own(data.normal(*shape), layout)
    return lambda: x.var((0, 2, 3), correction=0)


def softmax(shape: tuple[int, ...]) -> Call:
    x = _own(data.normal(*shape))
    return lambda: F.softmax(x, -1)


def layer_norm(shape: tuple[int, ...]) -> Call:
    x = _own(data.normal(*shape))
    weight, bias = (_own(data.normal(shape[-1], seed=seed)) for seed in (1, 2))
    return lambda: F.layer_norm(x, shape[-1:], weight, bias)


def small(operation: str) -> Call:
    return data.small_operation(operation, torch)


def add(size: int, dtype: str) -> Call:
    a, b = (_own(data.normal(size, seed=seed).astype(dtype)) for seed in (1, 2))
    return lambda: a + b


def matmul(m: int, k: int, n: int) -> Call:
    a, b = _own(data.normal(m, k, seed=1)), _own(data.normal(k, n, seed=2))
    return lambda: a @ b


def attention(shape: tuple[int, ...], backward: bool) -> Call:
    return data.causal_attention(F, [_own(data.normal(*shape, seed=i)) for i in range(4)], backward)


def conv(shape: tuple[int, ...], layout: str) -> Call:
    x, weight = _own(data.normal(*shape), layout), _own(data.filters(shape[1], shape[1]), layout)
    return lambda: F.conv2d(x, weight, padding=1)


conv_of_shared = conv


def inference(model: torch.nn.Module, shape: tuple[int, ...], layout: str) -> Call:
    x, model = _own(data.normal(*shape), layout), model.eval().to(memory_format=_FORMATS[layout])
    return torch.inference_mode()(lambda: model(x))


def resnet(shape: tuple[int, ...], layout: str) -> Call:
    return inference(torch_networks.ResNet18(), shape, layout)


def gpt2(tokens: int) -> Call:
    model, x = torch_networks.GPT2(), _own(data.tokens(tokens))
    return torch.inference_mode()(lambda: model(x))


def train(network: str, shape: tuple[int, ...], layout: str, compiled: bool = False) -> Call:
    model = (
        torch_networks.ResNet18() if network == "resnet" else torch_networks.small_cnn(shape[-1])
    )
    model = model.to(memory_format=_FORMATS[layout])
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)
    if compiled:
        model = torch.compile(model, dynamic=False, fullgraph=True)
    step = data.training_step(model, optimizer, F.cross_entropy)
    images, classes = _own(data.normal(*shape), layout), _own(data.labels(shape[0]))
    step(images, classes)
    return lambda: step(images, classes)
