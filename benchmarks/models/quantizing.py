"""Int8 models from ONNX Runtime's quantiser, with a scale for each channel of a weight."""

import logging
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import onnxruntime
from onnxruntime import quantization

from benchmarks import data

_CALIBRATION_PICTURES = 8


def static(source: Path, path: Path) -> None:
    """Write a classifier of pictures in the QDQ form, with unsigned activations."""
    logging.disable(logging.WARNING)  # the quantiser's advice
    # It needs the exporter's Identity and Constant nodes gone.
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
    pictures = (
        {"x": data.normal(1, 3, 224, 224, seed=1 + seed)} for seed in range(_CALIBRATION_PICTURES)
    )
    reader = SimpleNamespace(get_next=partial(next, pictures, None))
    quantization.quantize_static(
        path, path, reader, per_channel=True, activation_type=quantization.QuantType.QUInt8
    )


def dynamic(source: Path, path: Path) -> None:
    """Write a transformer whose layers quantise their inputs as it runs."""
    logging.disable(logging.WARNING)
    quantization.quantize_dynamic(source, path, op_types_to_quantize=["MatMul"], per_channel=True)
