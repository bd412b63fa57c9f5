"""ResNet-18 for inference, as plain functions over weights that have PyTorch's names."""

from collections.abc import Mapping
from pathlib import Path

import stridewise as sw
import stridewise.nn.functional as F
from stridewise import Tensor

WEIGHTS_REPOSITORY = "timm/resnet18.a1_in1k"


def download_weights() -> Path:
    """Return the ImageNet weights (47 MB) from Hugging Face, which keeps them in its cache."""
    from huggingface_hub import hf_hub_download  # slow to import, and only needed here

    return Path(hf_hub_download(WEIGHTS_REPOSITORY, "model.safetensors"))


def resnet18(x: Tensor, weights: Mapping[str, Tensor]) -> Tensor:
    """Return logits (N, classes) for normalised images (N, 3, H, W) in any layout."""
    x = F.relu(conv_norm(x, weights, "conv1", "bn1", stride=2))
    x = F.max_pool2d(x, 3, stride=2, padding=1)
    for stage, stride in enumerate((1, 2, 2, 2), start=1):
        x = basic_block(x, weights, f"layer{stage}.0", stride)
        x = basic_block(x, weights, f"layer{stage}.1", 1)
    features = sw.flatten(F.adaptive_avg_pool2d(x, 1), 1)
    return F.linear(features, weights["fc.weight"], weights["fc.bias"])


def basic_block(x: Tensor, weights: Mapping[str, Tensor], name: str, stride: int) -> Tensor:
    """Add two 3x3 convolutions of `x` to `x`, which is projected where the block shrinks it."""
    y = F.relu(conv_norm(x, weights, f"{name}.conv1", f"{name}.bn1", stride))
    y = conv_norm(y, weights, f"{name}.conv2", f"{name}.bn2")
    if stride != 1:
        x = conv_norm(x, weights, f"{name}.downsample.0", f"{name}.downsample.1", stride)
    return F.relu(y + x)


def conv_norm(
    x: Tensor, weights: Mapping[str, Tensor], conv: str, norm: str, stride: int = 1
) -> Tensor:
    """Apply the convolution named `conv`, padded by half its kernel, and the batch norm `norm`."""
    kernel = weights[f"{conv}.weight"]
    return F.batch_norm(
        F.conv2d(x, kernel, stride=stride, padding=kernel.width // 2),
        weights[f"{norm}.running_mean"],
        weights[f"{norm}.running_var"],
        weights[f"{norm}.weight"],
        weights[f"{norm}.bias"],
    )
