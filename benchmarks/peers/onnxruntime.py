"""The work, in ONNX Runtime with all its optimisations, on graphs exported from PyTorch."""

import io
import warnings
from collections.abc import Callable

import numpy as np
import onnxruntime
import torch

from benchmarks import data
from benchmarks.peers import torch_networks

Call = Callable[[], np.ndarray]
_OPTIONS = onnxruntime.SessionOptions()
_OPTIONS.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL


def use_threads(count: int) -> None:
    torch.set_num_threads(1)  # it only exports, and must leave no threads behind
    _OPTIONS.intra_op_num_threads = count


def _exported(model: torch.nn.Module, shape: tuple[int, ...]) -> Call:
    """ONNX has only NCHW, from which the runtime goes to a blocked layout of its own."""
    x, graph = data.normal(*shape), io.BytesIO()
    # The exporter that is not deprecated needs another package, and takes far longer.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        torch.onnx.export(model.eval(), (torch.tensor(x),), graph, input_names=["x"], dynamo=False)
    session = onnxruntime.InferenceSession(graph.getvalue(), _OPTIONS, ["CPUExecutionProvider"])
    return lambda: session.run(None, {"x": x})[0]


def resnet(shape: tuple[int, ...]) -> Call:
    return _exported(torch_networks.ResNet18(), shape)


def separable(shape: tuple[int, ...]) -> Call:
    return _exported(torch_networks.separable_stack(shape[1]), shape)
