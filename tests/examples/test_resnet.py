"""The example's network against one built from PyTorch's modules."""

from collections import OrderedDict

import numpy as np
import pytest

import stridewise as sw

layouts = pytest.mark.parametrize("layout", ["NCHW", "NHWC"])


def torch_resnet18(torch):
    nn = torch.nn

    class Block(nn.Module):
        def __init__(self, before, after):
            super().__init__()
            stride = after // before
            self.conv1 = nn.Conv2d(before, after, 3, stride, 1, bias=False)
            self.bn1 = nn.BatchNorm2d(after)
            self.conv2 = nn.Conv2d(after, after, 3, 1, 1, bias=False)
            self.bn2 = nn.BatchNorm2d(after)
            self.downsample = nn.Identity()
            if before != after:
                projection = nn.Conv2d(before, after, 1, stride, bias=False)
                self.downsample = nn.Sequential(projection, nn.BatchNorm2d(after))

        def forward(self, x):
            residual = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))
            return (residual + self.downsample(x)).relu()

    layers = OrderedDict(
        conv1=nn.Conv2d(3, 64, 7, 2, 3, bias=False),
        bn1=nn.BatchNorm2d(64),
        relu=nn.ReLU(),
        maxpool=nn.MaxPool2d(3, 2, 1),
        layer1=nn.Sequential(Block(64, 64), Block(64, 64)),
        layer2=nn.Sequential(Block(64, 128), Block(128, 128)),
        layer3=nn.Sequential(Block(128, 256), Block(256, 256)),
        layer4=nn.Sequential(Block(256, 512), Block(512, 512)),
        avgpool=nn.AdaptiveAvgPool2d(1),
        flatten=nn.Flatten(),
        fc=nn.Linear(512, 1000),
    )
    return nn.Sequential(layers).eval().requires_grad_(False)


def relative_errors(actual, expected):
    assert actual.shape == expected.shape
    return np.linalg.norm(actual.detach().numpy() - expected, axis=1) / np.linalg.norm(
        expected, axis=1
    )


@layouts
def test_logits_of_photos_agree_with_pytorch(
    torch, resnet, photos, album, published_weights, layout
):
    from safetensors.torch import load_file

    frames = np.stack([photos.read_pixels(album / name) for name in ("chelsea.png", "coffee.png")])
    model = torch_resnet18(torch)
    model.load_state_dict(load_file(published_weights))
    normalised = (frames / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    expected = model(torch.tensor(normalised).float().permute(0, 3, 1, 2)).numpy()

    x = photos.normalise(frames, layout)
    assert (x.layout, x.dtype) == (layout, sw.float32)
    logits = resnet.read_network(published_weights).eval()(x)
    assert relative_errors(logits, expected).max() < 1e-4


@layouts
def test_odd_sizes_agree_with_pytorch(torch, resnet, rng, layout):
    torch.manual_seed(0)
    model = torch_resnet18(torch)
    images = rng.standard_normal((3, 3, 67, 45), np.float32)
    model.train()(torch.tensor(images))  # moves the running statistics off their defaults
    expected = model.eval()(torch.tensor(images)).numpy()
    ours = resnet.ResNet18().eval()
    assert list(ours.state_dict()) == list(model.state_dict())
    ours.load_state_dict(model.state_dict())
    logits = ours(sw.asarray(images, layout=layout))
    assert relative_errors(logits, expected).max() < 1e-4
