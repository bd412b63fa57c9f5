"""Recurrent layers, attention, signals and ONNX Runtime's own operators, on random attributes."""

import numpy as np
import pytest
import torch

import stridewise as sw
from stridewise.onnx.rules import recurrent as recurrent_rules
from tests.onnx.support import assert_agrees, by_reference, by_runtime, one_node

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
PARAMETERS = {  # how many of alpha and beta each takes
    "Relu": 0, "Tanh": 0, "Sigmoid": 0, "Softsign": 0, "LeakyRelu": 1, "Elu": 1,
    "ThresholdedRelu": 1, "HardSigmoid": 2, "ScaledTanh": 2, "Affine": 2,
}  # fmt: skip


class Draw:
    """Seeded choices."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def floats(self, *shape):
        return self.rng.uniform(-1, 1, shape).astype(np.float32)

    def ints(self, low, high, *shape, dtype=np.int32):
        return np.asarray(self.rng.integers(low, high + 1, shape), dtype)

    def one_of(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def maybe(self, x):
        return self.one_of(x, None)


def microsoft(operator, inputs, **options):
    """Return a model that, like some of ONNX Runtime's own, does not import the domain."""
    return one_node(operator, inputs, domain="com.microsoft", **options)


def recurrent(d, operator=None, length=None):
    operator, length = operator or d.one_of(*GATES), length or d.one_of(1, 3, 11)
    direction = d.one_of("forward", "reverse", "bidirectional")
    ways, batch, depth, hidden = 1 + (direction == "bidirectional"), d.one_of(1, 3), 5, 6
    rows = GATES[operator] * hidden
    inputs = [
        d.floats(length, batch, depth),
        d.floats(ways, rows, depth) / 2,
        d.floats(ways, rows, hidden) / 4,
        d.maybe(d.floats(ways, 2 * rows) / 2),
        d.maybe(d.ints(0, length, batch)),
        d.maybe(d.floats(ways, batch, hidden)),
    ]
    options = {"direction": direction, "hidden_size": hidden, "clip": d.maybe(0.7)}
    if operator == "LSTM":
        inputs += [d.maybe(d.floats(ways, batch, hidden)), d.maybe(d.floats(ways, 3 * hidden) / 4)]
        options["input_forget"] = d.one_of(0, 1)
    if operator == "GRU":
        options["linear_before_reset"] = d.one_of(0, 1)
    if operator != "RNN" and length < 4:  # unbounded activations blow up in time
        names = [d.one_of(*PARAMETERS) for _ in range(ways * (GATES[operator] - 1))]
        options["activations"] = names
        for least, name in enumerate(["activation_alpha", "activation_beta"], 1):
            options[name] = [d.one_of(0.3, 0.6) for x in names if PARAMETERS[x] >= least] or None
    outputs = 2 + (operator == "LSTM")
    return one_node(operator, inputs, outputs=outputs, stored=d.one_of((), (1, 2, 3)), **options)


def attention(d):
    batch, groups, queries, depth = d.one_of(1, 2), d.one_of(1, 2), d.one_of(1, 5), 4
    heads, new, cache = groups * d.one_of(1, 3), d.one_of(queries, 7), d.one_of("", "past", "fixed")
    q, k, v = (d.floats(batch, *x, depth) for x in [(heads, queries), *[(groups, new)] * 2])
    past = [d.floats(batch, groups, 3, depth) if cache == "past" else None for _ in "kv"]
    keys = new + 3 * (cache == "past") - d.one_of(0, 0, 1) * (new > 1)
    mask = d.floats(*d.one_of((), (heads,), (batch, 1)), queries, keys)
    options = {
        "is_causal": d.one_of(0, 1),
        "scale": d.maybe(0.4),
        "softcap": d.one_of(0.0, 0.0, 0.5),
        "left_window_size": d.one_of(-1, -1, 2),
        "right_window_size": d.one_of(-1, -1, 0, 1),
        "qk_matmul_output_mode": d.one_of(1, 2, 3),
    }
    if d.one_of(False, True):
        q, k, v = (x.swapaxes(1, 2).reshape(batch, x.shape[2], -1) for x in (q, k, v))
        options |= {"q_num_heads": heads, "kv_num_heads": groups}
    lengths = d.ints(0, new, batch, dtype=np.int64) if cache == "fixed" else None
    inputs = [q, k, v, d.one_of(None, None, mask, mask > 0), *past, lengths]
    return one_node("Attention", inputs, opset=25, outputs=d.one_of(1, 3, 4), **options)


def rotary(d):
    width = d.one_of(4, 8)
    x, cos, sin = d.floats(*d.one_of((2, 3, 5, 8), (2, 5, 24))), *d.floats(2, 9, width // 2)
    places = d.ints(0, 8, 2, 5, dtype=np.int64)
    options = {"interleaved": d.one_of(0, 1), "num_heads": 3, "rotary_embedding_dim": width % 8}
    if d.one_of(False, True):
        places = d.one_of(places, np.array([2]))
        return microsoft("RotaryEmbedding", [x, places, cos, sin], **options)
    inputs = d.one_of([x, cos, sin, places], [x, cos[places], sin[places]])
    return one_node("RotaryEmbedding", inputs, opset=23, **options)


def fourier(d):
    inverse, onesided, axis = d.one_of(0, 1), d.one_of(0, 1), d.one_of(1, 2, -2)
    x = d.floats(2, 6, 9, 1 + inverse if onesided else d.one_of(1, 2))
    inputs, options = [x, d.maybe(np.array(d.one_of(4, 11)))], {"inverse": inverse}
    if d.one_of(False, True):
        return one_node("DFT", inputs, opset=17, axis=axis, onesided=onesided, **options)
    return one_node("DFT", [*inputs, np.array(axis)], onesided=onesided, **options)


def short_time_fourier(d):
    onesided, length = d.one_of(0, 1), d.one_of(8, 11)
    x = d.floats(2, 50, 1 if onesided else d.one_of(1, 2))
    inputs = [x, np.array(d.one_of(3, 16)), d.maybe(d.floats(length)), np.array(length)]
    return one_node("STFT", inputs, onesided=onesided, stored=d.one_of((), (1, 2, 3)))


def mel(d):
    sizes = [np.array(x) for x in (d.one_of(8, 80), d.one_of(16, 400), 16000)]
    return one_node("MelWeightMatrix", [*sizes, *np.float32([d.one_of(0, 60), 7600])])


def small_fusions(d):
    x, skip, (gamma, beta, bias) = d.floats(2, 3, 8), d.floats(2, 3, 8), d.floats(3, 8)
    flags = {name: d.one_of(0, 1) for name in ("transA", "transB", "transBatchA", "transBatchB")}
    ids, segments = d.ints(0, 4, 2, 3), d.maybe(d.ints(0, 4, 2, 3))
    words, places, kinds = d.floats(3, 5, 8)
    embedded = [ids, segments, words, places, None if segments is None else kinds, gamma, beta]
    return d.one_of(
        microsoft("Gelu", [x]),
        microsoft("BiasGelu", [x, bias]),
        microsoft("FastGelu", [x, d.maybe(bias)]),
        microsoft("QuickGelu", [x], alpha=d.maybe(1.0)),
        microsoft("FusedMatMul", d.floats(2, 3, 3, 3, 3), alpha=0.5, **flags),
        microsoft("SkipLayerNormalization", [x, skip, gamma, d.maybe(beta), d.maybe(bias)]),
        microsoft("SkipSimplifiedLayerNormalization", [x, skip, gamma, d.maybe(bias)]),
        microsoft("EmbedLayerNormalization", [*embedded, np.tri(2, 3, dtype=np.int32)], outputs=3),
        one_node("SimplifiedLayerNormalization", [x, gamma], epsilon=0.1),
    )


def multi_head(d):
    queries, past = d.one_of(1, 5), d.maybe(d.floats(2, 2, 3, 4, 8))
    keys, causal = queries + 4 * (past is not None), d.one_of(0, 1)
    ones = d.ints(0, 1, 2, queries, keys) | (np.arange(keys) == 0)
    mask, bias = d.one_of(None, ones, ones[:, 0], d.ints(1, keys, 2)), d.floats(72)
    added = d.maybe(d.floats(d.one_of(1, 2), 3, queries, keys))
    options = {"num_heads": 3, "unidirectional": causal, "scale": d.maybe(0.2)}
    if d.one_of(False, True):
        inputs = [d.floats(2, queries, 10), d.floats(10, 72), bias, mask, past]
        inputs += [added] if past is None else []
        return microsoft("Attention", inputs, outputs=1 + (past is not None), **options)
    inputs = [*d.floats(3, 2, queries, 24), d.maybe(bias), mask, added]
    inputs += [] if past is None else [*past]
    return microsoft("MultiHeadAttention", inputs, outputs=1 if past is None else 3, **options)


def group_query(d):
    batch, count, past = d.one_of((2, 5, 0), (2, 1, 6), (1, 3, 6))
    q, (k, v) = d.floats(batch, count, 64), d.floats(2, batch, count, 32)
    lengths = np.int32([past + count, past + count - 2 * (past > 0)][:batch])
    filled = (np.arange(past) < lengths[:, None] - count)[:, None, :, None]
    inputs = d.one_of([q, k, v], [np.concatenate([q, k, v], -1), None, None])
    inputs += [*d.floats(2, batch, 2, past, 16) * filled, lengths - 1, np.int32(past + count)]
    options = {"softcap": d.maybe(0.5), "local_window_size": d.maybe(2), "scale": d.maybe(0.2)}
    if d.one_of(False, True):
        inputs += [*d.floats(2, 12, 8)]
        options |= {"do_rotary": 1, "rotary_interleaved": d.one_of(0, 1)}
    options |= {"num_heads": 4, "kv_num_heads": 2}
    return microsoft("GroupQueryAttention", inputs, outputs=3, **options)


FAMILIES = [
    recurrent, attention, rotary, fourier, short_time_fourier, mel, small_fusions, multi_head,
    group_query,
]  # fmt: skip


def check(family, seed, **options):
    # ONNX Runtime lacks Attention's windows, and does not cut a spectrum that is too long.
    oracle = by_reference if family in (attention, fourier) else by_runtime
    assert_agrees(*family(Draw(seed)), oracle=oracle, **options)


@pytest.mark.parametrize("family", FAMILIES)
def test_random_attributes(family):
    for seed in range(16):  # eager calls on so few elements compile little
        check(family, seed, calls=1)


def test_a_cache_is_written_in_a_compiled_call():
    check(group_query, 0)


def test_a_long_sequence_runs_in_compiled_blocks(monkeypatch):
    monkeypatch.setattr(recurrent_rules, "_BLOCKS", (3, 1))
    assert_agrees(*recurrent(Draw(1), "LSTM", length=32), calls=1)


@pytest.mark.parametrize("operator", GATES)
def test_a_short_sequence_is_compiled_whole(operator, monkeypatch):
    monkeypatch.setattr(recurrent_rules, "_EAGER_BLOCKS", 1)
    assert_agrees(*recurrent(Draw(2), operator, length=2), calls=3)


def test_the_faint_bins_of_a_steady_signal_do_not_round_to_zero():
    x, window = np.full((1, 20, 1), -0.0493, np.float32), torch.hann_window(20).numpy()
    model, feed = one_node("STFT", [x, np.array(5), window])
    real = np.asarray(sw.onnx.load(model)(**feed))[0, 0, :, 0]
    np.testing.assert_allclose(real, np.fft.rfft(x.ravel() * window.astype(float)).real, rtol=1e-4)


def test_an_lstm_has_pytorchs_gradient():
    d, theirs = Draw(0), torch.nn.LSTM(3, 4, bias=False)
    # PyTorch orders the gates input, forget, cell, output.
    w, r = (p.detach().numpy().reshape(4, 4, -1)[[0, 3, 1, 2]] for p in theirs.parameters())
    x = torch.tensor(d.floats(12, 2, 3), requires_grad=True)
    theirs(x)[0].sum().backward()
    inputs = [x.detach().numpy(), w.reshape(1, 16, 3), r.reshape(1, 16, 4)]
    model = sw.onnx.load(one_node("LSTM", inputs, stored=(1, 2), hidden_size=4)[0])
    ours = sw.grad(lambda x: model(x).sum())(sw.asarray(inputs[0]))
    np.testing.assert_allclose(np.asarray(ours), x.grad.numpy(), rtol=1e-4, atol=1e-5)


def test_a_length_beyond_the_sequence_is_refused():
    x, w, r = np.ones((3, 2, 1, 1), np.float32)
    model, feed = one_node("RNN", [x, w[:1], r[:1], None, np.int32([3])], hidden_size=1)
    with pytest.raises(sw.BoundsError, match="sequence_lens: length 3"):
        sw.onnx.load(model)(**feed)
