"""A model in Stridewise."""

from collections.abc import Callable, Iterable
from pathlib import Path

import stridewise as sw
from benchmarks.models.catalog import Inputs

use_threads = sw.set_num_threads


def model(path: Path, inputs: Inputs, dtype: str) -> Callable[[], Iterable[sw.Tensor]]:
    loaded = sw.onnx.load(path, dtype=dtype)
    return lambda: loaded.run(inputs).values()
