"""The work, in eager PyTorch."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import nn

from benchmarks import data

import resnet as resnet_module  # isort: skip  # `data` has put the examples on the path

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


def softmax(shape: tuple[int, ...]) -> Call:
    x = _own(data.normal(*shape))
    return lambda: F.softmax(x, -1)


def add(size: int, dtype: str) -> Call:
    a, b = (_own(data.normal(size, seed=seed).astype(dtype)) for seed in (1, 2))
    return lambda: a + b


def conv(shape: tuple[int, ...], layout: str) -> Call:
    x, weight = _own(data.normal(*shape), layout), _own(data.filters(shape[1], shape[1]), layout)
    return lambda: F.conv2d(x, weight, padding=1)


conv_of_shared = conv


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = (
            nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False),
            nn.BatchNorm2d(outputs),
        )
        self.conv2, self.bn2 = (
            nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False),
            nn.BatchNorm2d(outputs),
        )
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.extend(
                [nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)]
            )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        out = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        out += self.downsample(x)
        return out.relu_()


class _ResNet18(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        for number, width in enumerate((64, 128, 256, 512), 1):
            stage = nn.Sequential(_Block(max(width // 2, 64), width), _Block(width, width))
            self.add_module(f"layer{number}", stage)
        self.fc = nn.Linear(512, 1000)
        self.load_state_dict(load_file(resnet_module.download_weights()))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = F.max_pool2d(self.bn1(self.conv1(x)).relu_(), 3, 2, 1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(F.adaptive_avg_pool2d(x, 1).flatten(1))


def resnet(shape: tuple[int, ...], layout: str) -> Call:
    x, model = (
        _own(data.normal(*shape), layout),
        _ResNet18().eval().to(memory_format=_FORMATS[layout]),
    )
    return torch.inference_mode()(lambda: model(x))


def train(network: str, shape: tuple[int, ...], layout: str) -> Call:
    model = _ResNet18() if network == "resnet" else data.small_cnn(nn, shape[-1])
    if network == "small":
        model.load_state_dict(
            {name: _own(data.initial_weight(x.shape)) for name, x in model.state_dict().items()}
        )
    model = model.to(memory_format=_FORMATS[layout])
    step = data.training_step(
        model, torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9), F.cross_entropy
    )
    images, classes = _own(data.normal(*shape), layout), _own(data.labels(shape[0]))
    step(images, classes)
    return lambda: step(images, classes)


def preprocess(frames: tuple[int, ...]) -> Call:
    mean, deviation = (
        torch.tensor(values)[:, None, None] for values in (data.MEAN, data.DEVIATION)
    )
    pixels = torch.tensor(data.frames(frames)).permute(0, 3, 1, 2)

    def normalise() -> torch.Tensor:  # in place, which is PyTorch's fastest way
        x = pixels.to(torch.float32, memory_format=torch.contiguous_format)
        return x.div_(255).sub_(mean).div_(deviation)

    return normalise
