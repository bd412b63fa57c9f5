"""GPT-2 for inference, with a cache of keys and values, and the names of its checkpoints."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import stridewise as sw
import stridewise.nn.functional as F
from stridewise import Tensor, nn

REPOSITORY = "distilbert/distilgpt2"
FILES = ("config.json", "model.safetensors", "tokenizer.json")


class Config(NamedTuple):
    """The entries of config.json that matter here."""

    vocab_size: int
    n_positions: int
    n_embd: int
    n_head: int
    n_layer: int
    layer_norm_epsilon: float
    eos_token_id: int


class Cache:
    """The keys and values of the tokens so far, so that each new token costs one position.

    Its length is a tensor and its shapes never change, so one trace serves every position.
    """

    def __init__(self, config: Config, capacity: int, batch: int = 1) -> None:
        shape = (2, batch, config.n_head, capacity, config.n_embd // config.n_head)
        self.layers = [sw.zeros(shape) for _ in range(config.n_layer)]
        self.length = sw.asarray(0)


class Memory(NamedTuple):
    """One layer's keys and values, where the new tokens go, and how many there are then."""

    pairs: Tensor
    positions: Tensor
    length: Tensor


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
        pairs, length = parts[1:], None
        if memory:
            pairs, positions, length = memory
            pairs[:, :, :, positions] = parts[1:]
        mixed = F.scaled_dot_product_attention(
            parts[0], pairs[0], pairs[1], is_causal=True, key_length=length
        )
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
        self.config = config
        self.wte = nn.Embedding(config.vocab_size, config.n_embd)
        self.wpe = nn.Embedding(config.n_positions, config.n_embd)
        self.h = nn.ModuleList(Block(config) for _ in range(config.n_layer))
        self.ln_f = nn.LayerNorm(config.n_embd, config.layer_norm_epsilon)

    def forward(self, tokens: Tensor, cache: Cache | None = None) -> Tensor:
        """Return logits (N, T, vocabulary) for tokens (N, T), which follow those in `cache`."""
        count = tokens.shape[1]
        positions = sw.arange(count)
        memories: list[Memory | None] = [None] * len(self.h)
        if cache:
            positions, length = cache.length + positions, cache.length + count
            memories = [Memory(pairs, positions, length) for pairs in cache.layers]
        x = self.wte(tokens) + self.wpe(positions)
        for block, memory in zip(self.h, memories, strict=True):
            x = block(x, memory)
        if cache:
            cache.length = length
        return F.linear(self.ln_f(x), self.wte.weight)


def download_model() -> Path:
    """Return the folder of distilgpt2 (353 MB) from Hugging Face, which keeps it in its cache."""
    from huggingface_hub import hf_hub_download  # slow to import, and only needed here

    paths = [Path(hf_hub_download(REPOSITORY, name)) for name in FILES]
    return paths[0].parent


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
