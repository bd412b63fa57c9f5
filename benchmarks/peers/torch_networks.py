"""PyTorch twins of our networks, with the same weights, for the peers that start from PyTorch."""

import json

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import nn

from benchmarks import data

# isort: split
# `data` has put the examples on the path.
import gpt2 as gpt2_example
import resnet as resnet_example
from language import download_model


def small_cnn(side: int) -> nn.Module:
    return _initialised(data.small_cnn(nn, side))


def separable_stack(channels: int) -> nn.Module:
    return _initialised(data.separable_stack(nn, channels))


def _initialised(model: nn.Module) -> nn.Module:
    model.load_state_dict({name: torch.tensor(x) for name, x in data.initial_state(model).items()})
    return model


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


class ResNet18(nn.Module):
    """The published ResNet-18, working in place wherever it can."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        for number, width in enumerate((64, 128, 256, 512), 1):
            stage = nn.Sequential(_Block(max(width // 2, 64), width), _Block(width, width))
            self.add_module(f"layer{number}", stage)
        self.fc = nn.Linear(512, 1000)
        self.load_state_dict(load_file(resnet_example.download_weights()))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """Return logits."""
        x = F.max_pool2d(self.bn1(self.conv1(x)).relu_(), 3, 2, 1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(F.adaptive_avg_pool2d(x, 1).flatten(1))


class GPT2:
    """distilgpt2 on one sequence, with fused attention and no cache of keys and values."""

    def __init__(self) -> None:
        folder = download_model(gpt2_example.REPOSITORY)
        self._config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
        self._weights = {
            name.removeprefix("transformer."): x.clone()  # aligned, and no longer the file's pages
            for name, x in load_file(folder / "model.safetensors").items()
        }

    def __call__(self, tokens: torch.Tensor) -> torch.Tensor:
        """Return logits (1, T, vocabulary) for tokens (1, T)."""
        table, count = self._weights["wte.weight"], tokens.shape[1]
        x = F.embedding(tokens[0], table) + self._weights["wpe.weight"][:count]
        for block in (f"h.{number}" for number in range(self._config["n_layer"])):
            parts = self._linear(f"{block}.attn.c_attn", self._norm(f"{block}.ln_1", x))
            parts = parts.view(1, count, 3, self._config["n_head"], -1).permute(2, 0, 3, 1, 4)
            mixed = F.scaled_dot_product_attention(*parts, is_causal=True)
            x += self._linear(f"{block}.attn.c_proj", mixed.transpose(1, 2).reshape(x.shape))
            hidden = self._linear(f"{block}.mlp.c_fc", self._norm(f"{block}.ln_2", x))
            x += self._linear(f"{block}.mlp.c_proj", F.gelu(hidden, approximate="tanh"))
        return F.linear(self._norm("ln_f", x), table)[None]

    def _linear(self, name: str, x: torch.Tensor) -> torch.Tensor:
        return torch.addmm(self._weights[f"{name}.bias"], x, self._weights[f"{name}.weight"])

    def _norm(self, name: str, x: torch.Tensor) -> torch.Tensor:
        weight, bias = self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]
        return F.layer_norm(x, weight.shape, weight, bias, self._config["layer_norm_epsilon"])
