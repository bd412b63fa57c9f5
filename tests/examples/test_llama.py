"""A Llama against the same network in NumPy, and the command that runs one."""

import json

import numpy as np
import pytest

import stridewise as sw

HEADS, SHARED_HEADS, SIZE, HIDDEN, WORDS = 4, 2, 8, 40, 50
WIDTH = HEADS * SIZE
CONFIG = {
    "max_position_embeddings": 16, "hidden_size": WIDTH, "num_attention_heads": HEADS,
    "num_key_value_heads": SHARED_HEADS, "num_hidden_layers": 2, "rms_norm_eps": 1e-5,
    "rope_theta": 100, "eos_token_id": 0,
}  # fmt: skip
LAYER = {
    "input_layernorm": (WIDTH,),
    "self_attn.q_proj": (WIDTH, WIDTH),
    "self_attn.k_proj": (SHARED_HEADS * SIZE, WIDTH),
    "self_attn.v_proj": (SHARED_HEADS * SIZE, WIDTH),
    "self_attn.o_proj": (WIDTH, WIDTH),
    "post_attention_layernorm": (WIDTH,),
    "mlp.gate_proj": (HIDDEN, WIDTH),
    "mlp.up_proj": (HIDDEN, WIDTH),
    "mlp.down_proj": (WIDTH, HIDDEN),
}


@pytest.fixture
def weights(rng, tmp_path):
    """Those of a checkpoint in `tmp_path`. Each row is a multiple of codes, so int8 holds it."""
    shapes = {"embed_tokens": (WORDS, WIDTH), "norm": (WIDTH,)}
    shapes |= {f"layers.{n}.{name}": shape for n in range(2) for name, shape in LAYER.items()}
    drawn = {name: rng.integers(-127, 128, shape) for name, shape in shapes.items()}
    for name, codes in drawn.items():
        codes[..., 0] = 127
        drawn[name] = codes / 2.0 ** rng.integers(7, 10, (*codes.shape[:-1], 1))
    stored = {f"model.{name}.weight": x.astype(sw.bfloat16) for name, x in drawn.items()}
    sw.save(tmp_path / "model.safetensors", stored)
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    return drawn


def numpy_logits(weights, tokens):
    count = len(tokens)
    turns = np.exp(1j * np.arange(count)[:, None, None] / 100 ** (np.arange(0, SIZE, 2) / SIZE))

    def norm(x, weight):
        return x / np.sqrt((x**2).mean(1, keepdims=True) + 1e-5) * weight

    def heads(x):
        x = x.reshape(count, -1, SIZE)
        return x.repeat(HEADS // x.shape[1], axis=1)

    def turned(x):
        return (x[..., : SIZE // 2] + 1j * x[..., SIZE // 2 :]) * turns

    x = weights["embed_tokens"][tokens]
    for n in range(2):
        first, *qkv, mixer, second, gate, up, down = (weights[f"layers.{n}.{y}"] for y in LAYER)
        q, k, v = (heads(norm(x, first) @ weight.T) for weight in qkv)
        scores = np.einsum("ihd,jhd->hij", turned(q), turned(k).conj()).real / SIZE**0.5
        shares = np.tril(np.exp(scores))
        mixed = np.einsum("hij,jhd->ihd", shares / shares.sum(2, keepdims=True), v)
        x = x + mixed.reshape(x.shape) @ mixer.T
        gates, values = (norm(x, second) @ weight.T for weight in (gate, up))
        x = x + (gates / (1 + np.exp(-gates)) * values) @ down.T
    return norm(x, weights["norm"]) @ weights["embed_tokens"].T


@pytest.mark.parametrize("dtype", ["bfloat16", "int8"])
def test_compiled_decoding_gives_numpys_logits(llama, weights, tmp_path, dtype):
    model, tokens = llama.read_model(tmp_path, dtype), [3, 41, 7, 7, 19, 2]
    step, cache = sw.compile(model), model.new_cache(len(tokens))
    logits = [step(sw.asarray([[token]]), cache)[0, 0] for token in tokens]
    expected = numpy_logits(weights, tokens)
    np.testing.assert_allclose(sw.stack(logits), expected, atol=1e-4)
    np.testing.assert_allclose(model(sw.asarray([tokens]))[0, 0], expected[-1], atol=1e-4)


def test_a_model_with_other_arithmetic_is_refused(chat, command, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(CONFIG | {"hidden_act": "gelu"}))
    status, out, (error,) = command(chat, "Hi", "--model", tmp_path)
    assert (status, out) == (1, [])
    assert "hidden_act must be 'silu', not 'gelu'" in error
