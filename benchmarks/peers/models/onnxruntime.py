"""A model in ONNX Runtime, with all its optimisations."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import onnxruntime

from benchmarks.models.catalog import Inputs

_OPTIONS = onnxruntime.SessionOptions()


def use_threads(count: int) -> None:
    _OPTIONS.intra_op_num_threads = count


def model(path: Path, inputs: Inputs, dtype: str) -> Callable[[], Iterable[np.ndarray]]:
    assert dtype == "float32", "on a CPU it computes in no other float"
    session = onnxruntime.InferenceSession(path, _OPTIONS, ["CPUExecutionProvider"])
    return lambda: session.run(None, inputs)
