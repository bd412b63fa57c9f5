"""Write a published ImageNet ResNet as an ONNX file, to try `stridewise run` on."""

import argparse
import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from classify import read_labels
from commands import InputError, complain, explained

import stridewise as sw

OPSET, IR_VERSION = 17, 8  # old enough for most runtimes


class GraphWriter:
    """Collects nodes. Each is named after its layer in PyTorch, as is its output."""

    def __init__(self, weights: Mapping[str, sw.Tensor]) -> None:
        self.weights, self.nodes = weights, list[Any]()

    def add(self, operator: str, name: str, *inputs: str, **attributes: Any) -> str:
        """Add a node, and return the name of its output."""
        self.nodes.append(onnx.helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def convolve(self, x: str, conv: str, norm: str, stride: int = 1) -> str:
        """Add a convolution and its batch norm."""
        pads = [self.weights[f"{conv}.weight"].shape[-1] // 2] * 4
        x = self.add("Conv", conv, x, f"{conv}.weight", pads=pads, strides=[stride] * 2)
        statistics = (f"{norm}.{key}" for key in ("weight", "bias", "running_mean", "running_var"))
        return self.add("BatchNormalization", norm, x, *statistics)

    def block(self, x: str, name: str, stride: int) -> str:
        """Add a residual block of two or three convolutions. The last but one has the stride."""
        y, count = x, 3 if f"{name}.conv3.weight" in self.weights else 2
        for at in range(1, count + 1):
            own_stride = stride if at == count - 1 else 1
            y = self.convolve(y, f"{name}.conv{at}", f"{name}.bn{at}", own_stride)
            y = self.add("Relu", f"{name}.relu{at}", y) if at < count else y
        if f"{name}.downsample.0.weight" in self.weights:
            x = self.convolve(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return self.add("Relu", name, self.add("Add", f"{name}.add", y, x))


def as_onnx(weights: Mapping[str, sw.Tensor], labels: Sequence[str]) -> Any:
    """Return the ModelProto of the ResNet that has these weights, with labels in its metadata."""
    net = GraphWriter(weights)
    x = net.add("Relu", "relu", net.convolve("image", "conv1", "bn1", stride=2))
    x = net.add("MaxPool", "maxpool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage in range(1, 5):
        at = 0
        while f"layer{stage}.{at}.conv1.weight" in weights:
            x = net.block(x, f"layer{stage}.{at}", stride=2 if stage > 1 and at == 0 else 1)
            at += 1
    x = net.add("Flatten", "features", net.add("GlobalAveragePool", "avgpool", x))
    net.add("Gemm", "logits", x, "fc.weight", "fc.bias", transB=1)

    used = {name for node in net.nodes for name in node.input}
    stored = [onnx.numpy_helper.from_array(np.asarray(weights[x]), x) for x in weights if x in used]
    image, logits = (
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", *shape])
        for name, shape in [("image", [3, 224, 224]), ("logits", [len(labels)])]
    )
    model = onnx.helper.make_model(
        onnx.helper.make_graph(net.nodes, "resnet", [image], [logits], stored),
        opset_imports=[onnx.helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
    )
    model.metadata_props.add(key="labels", value=json.dumps(labels))
    return model


def main(argv: Sequence[str] | None = None) -> int:
    """Download the weights and the labels, and write the file."""
    from huggingface_hub import hf_hub_download  # slow to import, and only needed here

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, metavar="FILE.onnx", help="the file to write")
    parser.add_argument(
        "--depth", type=int, choices=(18, 50), default=50, help="layers (default: %(default)s)"
    )
    options = parser.parse_args(argv)
    repository = f"timm/resnet{options.depth}.a1_in1k"
    try:
        with explained(f"cannot download {repository}"):
            weights = sw.load_all(hf_hub_download(repository, "model.safetensors"))
        model = as_onnx(weights, read_labels(None))
        with explained(f"cannot write {str(options.output)!r}"):
            options.output.parent.mkdir(parents=True, exist_ok=True)
            options.output.write_bytes(model.SerializeToString())
    except InputError as error:
        return complain(__file__, error)
    return 0


if __name__ == "__main__":
    sys.exit(main())
