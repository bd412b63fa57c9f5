"""GPT-2 for inference, with a cache of keys and values, and the names of its checkpoints."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from language import Cache, Memory, attend, places

import stridewise as sw
import stridewise.nn.functional as F
from stridewise import Tensor, nn

REPOSITORY = "distilbert/distilgpt2"


class Config(NamedTuple):
    """The entries of config.json that matter here."""

    vocab_size: int
    n_positions: int
    n_embd: int
    n_head: int
    n_layer: int
    layer_norm_epsilon: float
    eos_token_id: int


class Attention(nn.Module):
    """Causal self-attention with several heads."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.heads = config.n_head
        self.c_attn = nn.Linear(config.n_embd, 3 * config.n_embd)
        self.c_proj = nn.Linear(config.n_embd, config.n_embd)

    def forward(self, x: Tensor, memory: Memory | None) -> Tensor:
        """Attend to the tokens of `x`, and to those before them in `memory`."""
        batch, count, _ = x.shape
        parts = self.c_attn(x).reshape(batch, count, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        mixed = attend(parts[0], parts[1], parts[2], memory)
        return self.c_proj(mixed.permute(0, 2, 1, 3).reshape(x.shape))


class Block(nn.Module):
    """Attention and then a perceptron, each added to its input."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        width = config.n_embd
        self.ln_1 = nn.LayerNorm(width, config.layer_norm_epsilon)
        self.attn = Attention(config)
        self.ln_2 = nn.LayerNorm(width, config.layer_norm_epsilon)
        self.mlp = nn.Sequential(
            {
                "c_fc": nn.Linear(width, 4 * width),
                "gelu": nn.GELU("tanh"),
                "c_proj": nn.Linear(4 * width, width),
            }
        )

    def forward(self, x: Tensor, memory: Memory | None) -> Tensor:
        """Return the block's activations."""
        x = x + self.attn(self.ln_1(x), memory)
        return sw.add(x, self.mlp(self.ln_2(x)))


class GPT2(nn.Module):
    """The language model. Its table of tokens is also its last layer."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config, self.most_tokens = config, config.n_positions
        self.wte = nn.Embedding(config.vocab_size, config.n_embd)
        self.wpe = nn.Embedding(config.n_positions, config.n_embd)
        self.h = nn.ModuleList(Block(config) for _ in range(config.n_layer))
        self.ln_f = nn.LayerNorm(config.n_embd, config.layer_norm_epsilon)

    def new_cache(self, capacity: int, batch: int = 1) -> Cache:
        """Return room for the keys and values of so many tokens."""
        heads = self.config.n_head
        return Cache(len(self.h), (batch, heads, capacity, self.config.n_embd // heads))

    def forward(self, tokens: Tensor, cache: Cache | None = None) -> Tensor:
        """Return logits (N, T, vocabulary) for tokens (N, T), which follow those in `cache`."""
        positions, memories = places(cache, tokens.shape[1], len(self.h))
        x = self.wte(tokens) + self.wpe(positions)
        for block, memory in zip(self.h, memories, strict=True):
            x = block(x, memory)
        return F.linear(self.ln_f(x), self.wte.weight)


def read_model(folder: Path) -> GPT2:
    """Return the network in a folder that has config.json and model.safetensors."""
    entries = json.loads((folder / "config.json").read_text(encoding="utf-8"))
    model = GPT2(Config(*(entries[name] for name in Config._fields)))
    model.load_state_dict(_as_ours(sw.load_all(folder / "model.safetensors", mmap=True)))
    return model.requires_grad_(False).eval()


def _as_ours(checkpoint: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Drop the stored masks and the tied head, and turn the blocks' (in, out) matrices round."""
    named = {name.removeprefix("transformer."): x for name, x in checkpoint.items()}
    return {
        name: x.T if name.startswith("h.") else x
        for name, x in named.items()
        if not name.endswith((".attn.bias", ".attn.masked_bias", "lm_head.weight"))
    }
