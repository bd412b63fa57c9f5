"""Llama-style models, such as SmolLM2, for inference with weights of 32, 16 or 8 bits.

Activations are float32 throughout. Decoding waits for the weights to come from memory, so their
width sets its speed.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from language import Cache, Memory, attend, places

import stridewise as sw
import stridewise.nn.functional as F
from stridewise import Tensor, nn

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
WEIGHTS = ("float32", "bfloat16", "float16", "int8")
_LARGEST_CODE = 127
# Other values of these entries of config.json call for arithmetic that is not here.
_ASSUMED = {"hidden_act": "silu", "rope_scaling": None, "attention_bias": False, "mlp_bias": False}


class Config(NamedTuple):
    """The entries of config.json that matter here."""

    max_position_embeddings: int
    hidden_size: int
    num_attention_heads: int
    num_key_value_heads: int
    num_hidden_layers: int
    rms_norm_eps: float
    rope_theta: float
    eos_token_id: int


class Matrix(nn.Module):
    """A weight (out, in): floats, or int8 codes with a scale for each row."""

    def __init__(self, stored: Tensor, dtype: str) -> None:
        super().__init__()
        self.scale = None
        if dtype == "int8":
            self.weight, self.scale = _quantized(stored)
        else:
            self.weight = stored.to(dtype=dtype)

    def forward(self, x: Tensor) -> Tensor:
        """Return `x @ weight.T`. Under `compile`, the dequantised weight is never made."""
        if self.scale is None:
            return F.linear(x, self.weight)
        return x @ sw.dequantize(self.weight, self.scale, 0, axis=0).T

    def rows(self, tokens: Tensor) -> Tensor:
        """Return the rows that some tokens name, in float32."""
        rows = self.weight[tokens].astype(sw.float32)
        return rows if self.scale is None else rows * self.scale[tokens][..., None]


@sw.compile  # so that no float32 copy of the weight is made
def _quantized(weight: Tensor) -> tuple[Tensor, Tensor]:
    largest = abs(weight).max(axis=1).astype(sw.float32)
    scale = sw.where(largest > 0, largest / _LARGEST_CODE, 1)
    return sw.quantize(weight, scale, 0, dtype=sw.int8, axis=0), scale


class Block(nn.Module):
    """Attention and then a gated perceptron, each added to its input."""

    def __init__(self, config: Config, tensors: Mapping[str, Tensor], name: str, dtype: str):
        super().__init__()
        self.config = config
        self.query, self.key, self.value, self.mixer = (
            Matrix(tensors[f"{name}.self_attn.{part}_proj.weight"], dtype) for part in "qkvo"
        )
        self.gate, self.up, self.down = (
            Matrix(tensors[f"{name}.mlp.{part}_proj.weight"], dtype)
            for part in ("gate", "up", "down")
        )
        self.first_norm, self.second_norm = (
            tensors[f"{name}.{part}_layernorm.weight"].astype(sw.float32)
            for part in ("input", "post_attention")
        )

    def forward(self, x: Tensor, turns: tuple[Tensor, Tensor], memory: Memory | None) -> Tensor:
        """Return the block's activations."""
        (batch, count, width), eps = x.shape, self.config.rms_norm_eps
        size = width // self.config.num_attention_heads
        h = F.rms_norm(x, width, self.first_norm, eps)
        query, key, value = (
            matrix(h).reshape(batch, count, -1, size).permute(0, 2, 1, 3)
            for matrix in (self.query, self.key, self.value)
        )
        mixed = attend(_turned(query, *turns), _turned(key, *turns), value, memory)
        x = x + self.mixer(mixed.permute(0, 2, 1, 3).reshape(x.shape))
        h = F.rms_norm(x, width, self.second_norm, eps)
        return sw.add(x, self.down(F.silu(self.gate(h)) * self.up(h)))


def _turned(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Return heads whose halves, as the two coordinates of points, are turned by some angles."""
    halves = x.reshape(*x.shape[:-1], 2, -1)
    return (halves * cos + halves[..., ::-1, :] * sin).reshape(x.shape)


class Llama(nn.Module):
    """The language model, on a checkpoint's own memory wherever that has the dtype asked for."""

    def __init__(self, config: Config, tensors: Mapping[str, Tensor], dtype: str) -> None:
        super().__init__()
        self.config, self.most_tokens = config, config.max_position_embeddings
        self.table = self.head = Matrix(tensors["model.embed_tokens.weight"], dtype)
        if "lm_head.weight" in tensors:
            self.head = Matrix(tensors["lm_head.weight"], dtype)
        self.blocks = nn.ModuleList(
            Block(config, tensors, f"model.layers.{number}", dtype)
            for number in range(config.num_hidden_layers)
        )
        self.norm = tensors["model.norm.weight"].astype(sw.float32)
        self.head_size = config.hidden_size // config.num_attention_heads
        self.frequencies = config.rope_theta ** -(sw.arange(0, self.head_size, 2) / self.head_size)

    def new_cache(self, capacity: int, batch: int = 1) -> Cache:
        """Return room for the keys and values of so many tokens."""
        heads = self.config.num_key_value_heads
        return Cache(len(self.blocks), (batch, heads, capacity, self.head_size))

    def forward(self, tokens: Tensor, cache: Cache | None = None) -> Tensor:
        """Return the logits (N, 1, vocabulary) that follow tokens (N, T), and those in `cache`."""
        positions, memories = places(cache, tokens.shape[1], len(self.blocks))
        angles = positions[:, None, None] * self.frequencies
        turns = sw.cos(angles), sw.sin(angles) * sw.asarray([[-1.0], [1.0]])
        x = self.table.rows(tokens)
        for block, memory in zip(self.blocks, memories, strict=True):
            x = block(x, turns, memory)
        return self.head(F.rms_norm(x[:, -1:], x.shape[2], self.norm, self.config.rms_norm_eps))


def read_model(folder: Path, dtype: str) -> Llama:
    """Return the network in a folder that has config.json and model.safetensors."""
    entries: dict[str, Any] = json.loads((folder / "config.json").read_text(encoding="utf-8"))
    for name, assumed in _ASSUMED.items():
        if entries.get(name, assumed) != assumed:
            raise ValueError(f"{name} must be {assumed!r}, not {entries[name]!r}")
    config = Config(*(entries[name] for name in Config._fields))
    return Llama(config, sw.load_all(folder / "model.safetensors", mmap=True), dtype).eval()
