"""A model in OpenVINO, compiled for its inputs' shapes and held to the stated precision."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import openvino

from benchmarks.models.catalog import Inputs

# Left to itself it would compute float32 models in bfloat16, and quantise some activations.
_SETTINGS = {"PERFORMANCE_HINT": "LATENCY", "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0}
_FLOATS = {"float32": "f32", "bfloat16": "bf16"}


def use_threads(count: int) -> None:
    _SETTINGS["INFERENCE_NUM_THREADS"] = count


def model(path: Path, inputs: Inputs, dtype: str) -> Callable[[], Iterable[np.ndarray]]:
    core = openvino.Core()
    network = core.read_model(path)
    network.reshape({name: [*x.shape] for name, x in inputs.items()})
    settings = _SETTINGS | {"INFERENCE_PRECISION_HINT": _FLOATS[dtype]}
    request = core.compile_model(network, "CPU", settings).create_infer_request()
    return lambda: request.infer(inputs, share_inputs=True).to_tuple()
