"""ResNet-18 as a simulated device runs it: at low precision, and perhaps with one fault."""

from collections.abc import Callable
from dataclasses import dataclass, field

from resnet import BasicBlock, ResNet18

import stridewise as sw
import stridewise.nn.functional as F
from stridewise import Tensor, nn

# Each fault, with the layer that has it unless another is asked for.
FAULTS = {
    "bgr": "input",
    "padding": "layer3.0.conv1",
    "border": "layer2.1.conv1",
    "scale": "layer2.0.conv2",
    "overflow": "layer3.1.conv2",
}


@dataclass
class Port:
    """Runs the network and keeps 32 activations. With the defaults, it is the reference."""

    model: ResNet18
    store: Callable[[str, Tensor], Tensor] = lambda name, x: x  # rounds an activation
    round_weights: Callable[[Tensor], Tensor] = lambda weights: weights
    fault: str | None = None
    layer: str | None = None
    activations: dict[str, Tensor] = field(default_factory=dict)

    def run(self, image: Tensor) -> dict[str, Tensor]:
        """Return the activations for a normalised image, in the order in which they are made."""
        model = self.model
        with sw.no_grad():
            x = self._keep("input", image)
            x = self._keep("conv1", F.relu(self._convolve("conv1", x, model.conv1, model.bn1)))
            x = self._keep("maxpool", F.max_pool2d(x, 3, stride=2, padding=1))
            for name, block in model.named_modules():
                if isinstance(block, BasicBlock):
                    x = self._block(name, block, x)
            x = self._keep("avgpool", sw.flatten(F.adaptive_avg_pool2d(x, 1), 1))
            self._keep("fc", F.linear(x, self.round_weights(model.fc.weight), model.fc.bias))
        return self.activations

    def _block(self, name: str, block: BasicBlock, x: Tensor) -> Tensor:
        first, second, third = (f"{name}.{part}" for part in ("conv1", "conv2", "downsample"))
        y = self._keep(first, F.relu(self._convolve(first, x, block.conv1, block.bn1)))
        y = self._keep(second, self._convolve(second, y, block.conv2, block.bn2))
        if len(block.downsample):
            x = self._keep(third, self._convolve(third, x, *block.downsample))
        return self._keep(name, F.relu(x + y))

    def _convolve(self, name: str, x: Tensor, conv: nn.Module, norm: nn.Module) -> Tensor:
        assert isinstance(conv, nn.Conv2d)
        margin = conv.weight.shape[-1] // 2
        if self._has("padding", name):  # as TensorFlow's "SAME" does at a stride of 2
            x = F.pad(x, (margin - 1, margin + 1) * 2)
        else:
            x = F.pad(x, (margin,) * 4, "replicate" if self._has("border", name) else "constant")
        y: Tensor = norm(F.conv2d(x, self.round_weights(conv.weight), stride=conv.stride))
        return y

    def _keep(self, name: str, x: Tensor) -> Tensor:
        if self._has("scale", name):
            x = x * 0.5
        if self._has("overflow", name):  # an accumulator that is too narrow, here and there
            x = sw.where(sw.arange(x.size).reshape(x.shape) % 997 == 0, sw.inf, x)
        self.activations[name] = self.store(name, x)
        return self.activations[name]

    def _has(self, fault: str, name: str) -> bool:
        return (fault, name) == (self.fault, self.layer)
