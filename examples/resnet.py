"""ResNet-18, with the names that PyTorch's checkpoints give its weights."""

from pathlib import Path

from commands import explained

import stridewise as sw
import stridewise.nn.functional as F
from stridewise import Tensor, nn

WEIGHTS_REPOSITORY = "timm/resnet18.a1_in1k"


class BasicBlock(nn.Module):
    """Adds two 3x3 convolutions of its input to that input, projected if the block shrinks it."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride != 1 or inputs != outputs:
            projection = nn.Conv2d(inputs, outputs, 1, stride, bias=False)
            self.downsample = nn.Sequential(projection, nn.BatchNorm2d(outputs))

    def forward(self, x: Tensor) -> Tensor:
        """Return the block's activations."""
        y = F.relu(self.bn1(self.conv1(x)))
        return F.relu(self.bn2(self.conv2(y)) + self.downsample(x))


class ResNet18(nn.Module):
    """The residual network of 18 layers."""

    def __init__(self, classes: int = 1000) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, stride=2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(BasicBlock(64, 64), BasicBlock(64, 64))
        self.layer2 = nn.Sequential(BasicBlock(64, 128, stride=2), BasicBlock(128, 128))
        self.layer3 = nn.Sequential(BasicBlock(128, 256, stride=2), BasicBlock(256, 256))
        self.layer4 = nn.Sequential(BasicBlock(256, 512, stride=2), BasicBlock(512, 512))
        self.fc = nn.Linear(512, classes)

    def forward(self, x: Tensor) -> Tensor:
        """Return logits (N, classes) for normalised images (N, 3, H, W) in any layout."""
        x = F.max_pool2d(F.relu(self.bn1(self.conv1(x))), 3, stride=2, padding=1)
        for stage in (self.layer1, self.layer2, self.layer3, self.layer4):
            x = stage(x)
        return self.fc(sw.flatten(F.adaptive_avg_pool2d(x, 1), 1))


def download_weights() -> Path:
    """Return the ImageNet weights (47 MB) from Hugging Face, which keeps them in its cache."""
    from huggingface_hub import hf_hub_download  # slow to import, and only needed here

    return Path(hf_hub_download(WEIGHTS_REPOSITORY, "model.safetensors"))


def read_network(path: str | Path | None) -> ResNet18:
    """Return the network with the weights in a file, or else with the published ones."""
    if path is None:
        with explained(f"cannot download {WEIGHTS_REPOSITORY}; name a file with --weights"):
            path = download_weights()
    with explained("cannot read the weights"):
        weights = sw.load_all(path)
    with explained("the weights do not fit ResNet-18"):
        model = ResNet18(classes=len(weights["fc.weight"]))
        model.load_state_dict(weights)
    return model
