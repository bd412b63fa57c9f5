"""Spelled-out operations become ours, and give what their nodes would."""

import numpy as np
import pytest

import stridewise as sw
from stridewise.onnx.patterns import fuse_patterns
from tests.onnx.support import assert_agrees, from_text

NUMBERS = """<float half = {0.5}, float one = {1}, float two = {2}, float three = {3},
    float root = {1.4142135}, float tiny = {1e-5}, float cubic = {0.044715}, float c = {0.7978846},
    float zero = {0}, float lowest = {-3.4028235e38}, float low = {-2}>"""
NORM = """mean = ReduceMean<axes = [%d]>(x) d = Sub(x, mean) s = Pow(d, two)
    v = ReduceMean<axes = [%d]>(s) e = Add(v, tiny) r = Sqrt(e) n = Div(d, r)"""
SCORES = "k = Transpose<perm = [0, 2, 1]>(z) raw = MatMul(x, k) s = Div(raw, two)"
CHOSEN = f"{SCORES} allowed = Greater(m, one) c2 = Where(allowed, s, %s) p = Softmax(c2)"

# The nodes, and the operator that stands for the last of them.
CASES = [
    ("a = Div(x, root) b = Erf(a) g = Add(b, one) d = Mul(x, g) y = Mul(d, half)", "Gelu"),
    ("a = Div(x, root) b = Erf(a) g = Add(one, b) d = Mul(half, x) y = Mul(g, d)", "Gelu"),
    ("a = Div(x, root) b = Erf(a) g = Add(b, one) d = Mul(z, g) y = Mul(d, half)", "Mul"),
    ("a = Div(x, two) b = Erf(a) g = Add(b, one) d = Mul(x, g) y = Mul(d, half)", "Mul"),
    (
        """a = Pow(x, three) b = Mul(a, cubic) d = Add(x, b) e = Mul(d, c) t = Tanh(e)
        g = Add(t, one) h = Mul(x, half) y = Mul(h, g)""",
        "Gelu",
    ),
    ("s = Sigmoid(x) y = Mul(s, x)", "Swish"),
    (NORM % (-1, -1) + "g = Mul(n, w) y = Add(g, w)", "LayerNormalization"),
    (NORM % (2, 2) + "g = Mul(z, n) y = Add(w, g)", "LayerNormalization"),
    (NORM % (-1, -1) + "g = Mul(n, w) y = Add(z, g)", "LayerNormalization"),
    (NORM % (1, 1) + "y = Mul(n, w)", "LayerNormalization"),
    (NORM % (1, 2) + "y = Mul(n, w)", "RMSNormalization"),
    (NORM % (-1, -1) + "y = Mul(n, r)", "Mul"),
    (f"{SCORES} t = Add(s, m) p = Softmax(t) y = MatMul(p, z)", "Attention"),
    (f"{SCORES} p = Softmax<axis = 1>(s) y = MatMul(p, z)", "Attention"),
    (f"{SCORES} t = Add(s, deep) p = Softmax(t) y = MatMul(p, z)", "Attention"),
    (f"{SCORES} p = Softmax(s) n = IsNaN(p) q = Where(n, zero, p) y = MatMul(q, z)", "Attention"),
    (f"{SCORES} p = Softmax(s) y = MatMul(p, p)", "MatMul"),
    (CHOSEN % "lowest" + "y = MatMul(p, z)", "Attention"),
    (CHOSEN % "low" + "y = MatMul(p, z)", "Attention"),
    (
        """k = Transpose<perm = [0, 2, 1]>(z) a = Mul(half, x) b = Mul(k, low) s = MatMul(a, b)
        p = Softmax(s) y = MatMul(p, z)""",
        "Attention",
    ),
]
SHAPES = {"x": (2, 5, 8), "z": (2, 5, 8), "w": (8,), "m": (5, 5), "deep": (3, 1, 5, 5)}


@pytest.mark.parametrize(("body", "operator"), CASES)
def test_a_pattern_is_fused_only_where_it_means_the_same(body, operator, rng):
    inputs = ", ".join(f"float{[*shape]} {name}" for name, shape in SHAPES.items())
    proto = from_text(f"net ({inputs}) => (y) {NUMBERS} {{ {body} }}", opset=17)
    graph = sw.onnx.load(proto)._network.graph
    assert fuse_patterns(graph.nodes, ["y"], graph.constants)[-1].operator == operator
    feed = {name: rng.standard_normal(shape, np.float32) for name, shape in SHAPES.items()}
    assert_agrees(proto, feed, calls=1)
