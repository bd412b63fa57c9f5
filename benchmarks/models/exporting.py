"""Published networks, written as ONNX files by either of PyTorch's exporters."""

import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn

from benchmarks.models.catalog import GPT2_CACHE, GPT2_HEAD_SIZE, GPT2_HEADS

_SCRIPT_OPSETS = {"resnet50": 13, "mobilenetv2": 13, "vit": 14, "gpt2": 17}  # as files in use have
_PLAIN = {"use_kernels": False}  # or transformers looks for kernels to download
# For each stage after the first: its output channels, its blocks, and the first one's stride.
_MOBILENET_STAGES = (
    (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1),
)  # fmt: skip


def export(network: str, repository: str, exporter: str, path: Path) -> None:
    """Write a network with the exporter "script" or "dynamo", with its batch and lengths open."""
    # transformers would take examples/kernels.py for the package of that name.
    sys.path[:] = [folder for folder in sys.path if Path(folder).name != "examples"]
    if network == "gpt2":
        model, example, names, axes = _decoder(repository)
    else:
        model = _MobileNetV2(repository) if network == "mobilenetv2" else _Classifier(repository)
        example, axes = (torch.randn(2, 3, 224, 224),), {"x": {0: "batch"}}
        names = {"input_names": ["x"], "output_names": ["logits"]}
    options: dict[str, Any] = {"dynamic_axes": axes, "opset_version": _SCRIPT_OPSETS[network]}
    if exporter == "dynamo":
        shapes = [dict.fromkeys(x, torch.export.Dim.DYNAMIC) for x in axes.values()]
        options = {"dynamic_shapes": (*shapes[:2], shapes[2:]) if network == "gpt2" else shapes}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model.eval(), example, path, dynamo=exporter == "dynamo", verbose=False,
            **names, **options,
        )  # fmt: skip


class _Classifier(nn.Module):
    def __init__(self, repository: str) -> None:
        from transformers import AutoModelForImageClassification

        super().__init__()
        self.model = AutoModelForImageClassification.from_pretrained(repository, **_PLAIN)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.model(x).logits


class _Decoder(nn.Module):
    """A language model whose keys and values go in and come out as plain tensors."""

    def __init__(self, repository: str) -> None:
        from transformers import AutoModelForCausalLM

        super().__init__()
        self.model = AutoModelForCausalLM.from_pretrained(repository, **_PLAIN)

    def forward(self, tokens: Any, mask: Any, past: Sequence[Any]) -> tuple[Any, ...]:
        from transformers import DynamicCache

        cache = DynamicCache()
        for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(keys, values, layer)
        result = self.model(tokens, attention_mask=mask, past_key_values=cache, use_cache=True)
        layers = result.past_key_values.layers
        return result.logits, *(x for layer in layers for x in (layer.keys, layer.values))


def _decoder(repository: str) -> tuple[Any, ...]:
    past = [torch.randn(2, GPT2_HEADS, 5, GPT2_HEAD_SIZE) for _ in GPT2_CACHE]
    example = torch.randint(5000, (2, 3)), torch.ones(2, 8, dtype=torch.long), past
    axes = {"input_ids": {0: "batch", 1: "new"}, "attention_mask": {0: "batch", 1: "all"}}
    axes |= {name: {0: "batch", 2: "old"} for name in GPT2_CACHE}
    outputs = ["logits", *(name.replace("past", "present") for name in GPT2_CACHE)]
    return _Decoder(repository), example, {"input_names": [*axes], "output_names": outputs}, axes


def _pointwise(inputs: int, outputs: int) -> tuple[nn.Module, nn.Module]:
    return nn.Conv2d(inputs, outputs, 1, bias=False), nn.BatchNorm2d(outputs)


def _depthwise(channels: int, stride: int) -> tuple[nn.Module, nn.Module]:
    conv = nn.Conv2d(channels, channels, 3, stride, 1, groups=channels, bias=False)
    return conv, nn.BatchNorm2d(channels)


class _Separable(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv_dw, self.bn1 = _depthwise(inputs, 1)
        self.conv_pw, self.bn2 = _pointwise(inputs, outputs)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.bn2(self.conv_pw(F.relu6(self.bn1(self.conv_dw(x)))))


class _InvertedResidual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv_pw, self.bn1 = _pointwise(inputs, 6 * inputs)
        self.conv_dw, self.bn2 = _depthwise(6 * inputs, stride)
        self.conv_pwl, self.bn3 = _pointwise(6 * inputs, outputs)
        self._is_residual = inputs == outputs and stride == 1

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = F.relu6(self.bn2(self.conv_dw(F.relu6(self.bn1(self.conv_pw(x))))))
        y = self.bn3(self.conv_pwl(y))
        return x + y if self._is_residual else y


class _MobileNetV2(nn.Module):
    """With the names of timm's weights. timm itself would bring in torchvision."""

    def __init__(self, repository: str) -> None:
        super().__init__()
        self.conv_stem, self.bn1 = nn.Conv2d(3, 32, 3, 2, 1, bias=False), nn.BatchNorm2d(32)
        self.blocks, inputs = nn.Sequential(nn.Sequential(_Separable(32, 16))), 16
        for outputs, count, stride in _MOBILENET_STAGES:
            rest = (_InvertedResidual(outputs, outputs, 1) for _ in range(count - 1))
            self.blocks.append(nn.Sequential(_InvertedResidual(inputs, outputs, stride), *rest))
            inputs = outputs
        self.conv_head, self.bn2 = _pointwise(inputs, 1280)
        self.classifier = nn.Linear(1280, 1000)
        self.load_state_dict(load_file(hf_hub_download(repository, "model.safetensors")))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.blocks(F.relu6(self.bn1(self.conv_stem(x))))
        x = F.adaptive_avg_pool2d(F.relu6(self.bn2(self.conv_head(x))), 1)
        return self.classifier(x.flatten(1))
