"""A model in ONNX Runtime, with all its optimisations."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import onnxruntime

from benchmarks.models.catalog import Inputs

_OPTIONS = onnxruntime.SessionOptions()


def use_threads(count: int) -> None:
    _OPTIONS.intra_op_num_threads = count


def model(path: Path, inputs: Inputs) -> Callable[[], Iterable[np.ndarray]]:
    session = onnxruntime.InferenceSession(path, _OPTIONS, ["CPUExecutionProvider"])
    return lambda: session.run(None, inputs)
