"""What the language models share: their files, and a cache of keys and values."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import stridewise as sw
import stridewise.nn.functional as F
from stridewise import Tensor

FILES = ("config.json", "model.safetensors", "tokenizer.json")


def download_model(repository: str) -> Path:
    """Return the folder of a model from Hugging Face, which keeps it in its cache."""
    from huggingface_hub import hf_hub_download  # slow to import, and only needed here

    paths = [Path(hf_hub_download(repository, name)) for name in FILES]
    return paths[0].parent


class Memory(NamedTuple):
    """One layer's keys and values, where the new tokens go, and how many there are then."""

    keys: Tensor
    values: Tensor
    positions: Tensor
    length: Tensor


class Cache:
    """Keys and values (batch, heads, capacity, size) for each layer, so a token costs one position.

    Its length is a tensor and its shapes never change, so one trace serves every position.
    """

    def __init__(self, layers: int, shape: tuple[int, int, int, int]) -> None:
        self.layers = sw.zeros((layers, 2, *shape))  # one tensor, for a compiled call to check
        self.length = sw.asarray(0)


def places(cache: Cache | None, count: int, layers: int) -> tuple[Tensor, Sequence[Memory | None]]:
    """Make room for some tokens. Return their positions, and each layer's memory."""
    if cache is None:
        return sw.arange(count), [None] * layers
    positions = cache.length + sw.arange(count)
    cache.length += count  # in place, so a compiled call finds the same tensors as the last
    return positions, [Memory(pair[0], pair[1], positions, cache.length) for pair in cache.layers]


def attend(query: Tensor, key: Tensor, value: Tensor, memory: Memory | None) -> Tensor:
    """Attend to new tokens (batch, heads, count, size), and to those before them in `memory`."""
    length = None
    if memory:
        memory.keys[:, :, memory.positions], memory.values[:, :, memory.positions] = key, value
        key, value, _, length = memory
    return F.scaled_dot_product_attention(
        query, key, value, is_causal=True, enable_gqa=True, key_length=length
    )
