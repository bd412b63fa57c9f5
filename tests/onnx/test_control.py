"""Branches, loops, sequences and optionals."""

import tracemalloc

import numpy as np
import pytest

import stridewise as sw
from stridewise.onnx.rules import control
from tests.onnx.support import assert_agrees, assert_same, by_runtime, from_text

X = np.arange(6, dtype=np.float32).reshape(3, 2) / 4

ON_SHAPE = """g (float[N, 2] x) => (float[N, 2] y) <int64[1] two = {2}> {
    rows = Shape<end = 1>(x)
    is_tall = Greater(rows, two)
    y = If(is_tall) <
        then_branch = a () => (float[N, 2] t) { s = Shape(x) n = Neg(x) t = Reshape(n, s) },
        else_branch = b () => (float[N, 2] e) { e = Mul(x, x) }>
}"""
# It adds up rows while the total stays below a limit.
SUMMING = """g (float[N, K] x, int64 n, bool go, float[K] first, float limit)
    => (float[K] total, float[?, K] totals) {
    total, totals = Loop(n, go, first) <body = b (int64 i, bool c, float[K] before)
        => (bool again, float[K] after, float[K] seen) {
        row = Gather(x, i)
        after = Add(before, row)
        seen = Identity(after)
        most = ReduceMax<keepdims = 0>(after)
        again = Less(most, limit)
    }>
}"""
COUNTED = """g (float[N, 2] x) => (float[N, 2] y, int64[?] counts) <int64 n = {TRIPS}> {
    y, counts = Loop(n, "", x) <body = b (int64 i, bool c, float[N, 2] a)
        => (bool again, float[N, 2] z, int64 count) {
        again = Identity(c)
        z = Sin(a)
        count = Identity(i)
    }>
}"""
# Its end and its slices follow from the counter and a shape.
GROWING = """g (float[N, 2] x) => (float[?, 2] y)
    <int64[1] zero = {0}, int64[1] one = {1}, bool go = {1}> {
    rows = Shape<end = 1>(x)
    y = Loop("", go, x) <body = b (int64 i, bool c, float[?, 2] a) => (bool again, float[?, 2] z) {
        end = Add(i, one)
        head = Slice(x, zero, end)
        z = Concat<axis = 0>(a, head)
        last = Squeeze(rows)
        again = Less(i, last)
    }>
}"""
SCANNING = """g (float[2] first, float[2, T] x) => (float[2] last, float[2, T] y) {
    last, y = Scan<num_scan_inputs = 1, scan_input_axes = [-1], scan_output_axes = [-1],
        scan_input_directions = [1], scan_output_directions = [WAY],
        body = b (float[K] before, float[K] item) => (float[K] after, float[K] seen) {
        after = Sub(item, before)
        seen = Neg(after)
    }>(first, x)
}"""


def summing_feed(x=X, n=3, go=True, limit=100):
    first, limit = np.zeros(2, np.float32), np.array(limit, np.float32)
    return {"x": x, "n": np.array(n), "go": np.array(go), "first": first, "limit": limit}


@pytest.mark.parametrize("text", [ON_SHAPE, GROWING], ids=["if", "loop"])
def test_a_course_that_shapes_and_constants_decide_can_be_compiled(text):
    proto = from_text(text)
    model = sw.onnx.load(proto)
    compiled = sw.compile(lambda x: [*model.run({"x": x}).values()])
    for x in X, X[:2], X + 1:
        assert_same([*map(np.asarray, compiled(sw.asarray(x)))], by_runtime(proto, {"x": x}))


def test_a_loop_that_values_end_cannot_be_compiled():
    model = sw.onnx.load(from_text(SUMMING))
    with pytest.raises(sw.TraceError, match=r"outside sw\.compile"):
        sw.compile(lambda x: model(x, 3, True, [0.0, 0.0], 1.0))(sw.asarray(X))


@pytest.mark.parametrize("options", [{}, {"n": 2}, {"limit": 0.5}])
def test_a_loop_ends_by_count_or_condition(options):
    assert_agrees(from_text(SUMMING), summing_feed(**options))


def test_a_long_loop_keeps_its_order():
    assert_agrees(from_text(COUNTED.replace("TRIPS", "513")), {"x": X}, calls=1)


def test_a_loop_of_no_iterations_has_its_outputs_shapes():
    model = sw.onnx.load(from_text(SUMMING))
    for options in {"n": 0}, {"n": -1}, {"go": False}:
        total, totals = model(**summing_feed(**options))
        assert (total.tolist(), totals.shape, totals.dtype) == ([0, 0], (0, 2), sw.float32)
    # Its body cannot run on no rows, so only what is declared is known.
    assert model(**summing_feed(X[:0], n=0))[1].shape == (0, 0)
    assert_agrees(from_text(COUNTED.replace("TRIPS", "0")), {"x": X})


def test_an_endless_loop_names_its_limit(monkeypatch):
    monkeypatch.setattr(control, "MOST_ITERATIONS", 5)
    sw.onnx.load(from_text(COUNTED.replace("TRIPS", "5")))(X)
    with pytest.raises(sw.UnsupportedError, match=r"Loop node.*limit of 5 iterations"):
        sw.onnx.load(from_text(COUNTED.replace("TRIPS", "6")))(X)


def test_a_scanned_view_does_not_keep_its_base():
    text = """g (float[N] x, int64 n) => (float[?, 1] y) <int64[1] a = {0}, int64[1] z = {1}> {
        y = Loop(n, "") <body = b (int64 i, bool c) => (bool again, float[1] first) {
            again = Identity(c)
            step = CastLike(i, x)
            large = Add(x, step)
            first = Slice(large, a, z)
        }>
    }"""
    model, x = sw.onnx.load(from_text(text)), sw.zeros(1 << 18)
    model(x, 3)
    tracemalloc.start()
    try:
        assert model(x, 60).tolist() == [[i] for i in range(60)]
        assert tracemalloc.get_traced_memory()[1] < 10 * x.nbytes
    finally:
        tracemalloc.stop()


def test_a_loop_has_gradients():
    model = sw.onnx.load(from_text(SUMMING))
    gradient = sw.grad(lambda x: model(**summing_feed(x))[1].sum())(sw.asarray(X))
    assert gradient.tolist() == [[3, 3], [2, 2], [1, 1]]


@pytest.mark.parametrize("way", "01")
def test_scan_follows_axes_and_directions(way):
    proto = from_text(SCANNING.replace("WAY", way))
    assert_agrees(proto, {"first": X[1], "x": X.T.copy()})
    last, y = sw.onnx.load(proto)(X[1], X.T[:, :0])
    assert (last.tolist(), y.shape) == (X[1].tolist(), (2, 0))


def test_sequences_are_edited_by_position():
    text = """g (float[N, 2] x, int64 at) => (float[?, 2] y, int64 n) <int64 two = {2}> {
        parts = SplitToSequence(x, two)
        part = SequenceAt(parts, at)
        negated = Neg(part)
        longer = SequenceInsert(parts, negated, at)
        shorter = SequenceErase(longer)
        n = SequenceLength(longer)
        y = ConcatFromSequence<axis = 0>(shorter)
    }"""
    for at in range(-2, 2):
        assert_agrees(from_text(text), {"x": X, "at": np.array(at)})
    with pytest.raises(sw.BoundsError, match="position 2 is outside a sequence of 2"):
        sw.onnx.load(from_text(text))(X, 2)
