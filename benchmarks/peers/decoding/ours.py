"""Decoding with examples/llama.py."""

from collections.abc import Callable, Sequence
from pathlib import Path

import stridewise as sw
from benchmarks import data  # noqa: F401 (it puts the examples on the path)

# isort: split
import llama

use_threads = sw.set_num_threads
_LINE = 1000


def decoder(
    folder: Path, weights: str, prompt: list[int], tokens: list[int]
) -> Callable[[], Sequence[sw.Tensor]]:
    model = llama.read_model(folder, weights)
    step, cache = sw.compile(model), model.new_cache(len(prompt) + len(tokens))
    step(sw.asarray([prompt]), cache)

    def decode() -> Sequence[sw.Tensor]:
        cache.length.fill(len(prompt))
        return [step(sw.asarray([[token]]), cache)[0, -1] for token in tokens]

    return decode


def reader(nbytes: int) -> Callable[[], sw.Tensor]:
    """Return the fastest way that we know to read memory: a row times one matrix of float32."""
    row, matrix = sw.ones((1, _LINE)), sw.ones((nbytes // 4 // _LINE, _LINE))
    return lambda: row @ matrix.T
