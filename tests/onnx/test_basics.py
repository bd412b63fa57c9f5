"""The general operators, against ONNX Runtime, and where they differ from NumPy's functions."""

import numpy as np
import pytest
from onnx import TensorProto

import stridewise as sw
from stridewise.onnx import backend
from tests.onnx.random_nodes import FAMILIES, Nodes
from tests.onnx.support import assert_agrees, by_reference, from_text, one_node

LOWEST, HIGHEST = -(2**63), 2**63 - 1


def run(operator, *inputs, **options):
    return backend.run_model(*one_node(operator, inputs, **options))[0]


@pytest.mark.parametrize("family", FAMILIES)
def test_random_nodes_agree_with_onnx_runtime(family):
    for seed in range(8):
        model, feed = getattr(Nodes(seed), family)()
        stored = [x.data_type == TensorProto.FLOAT16 for x in model.graph.initializer]
        is_half = any(stored) or any(x.dtype == np.float16 for x in feed.values())
        tolerances = {"rtol": 2e-3, "atol": 2e-3} if is_half else {}
        assert_agrees(model, feed, calls=2 if seed == 0 else 1, **tolerances)


def test_integers_divide_towards_zero_at_any_size():
    a, b = [7, -7, 7, -7, -6, LOWEST, HIGHEST], [2, 2, -2, -2, 3, 3, -10]
    assert run("Div", a, b).tolist() == [3, -3, -3, 3, -2, -(2**63 // 3), -(HIGHEST // 10)]
    assert run("Mod", a, b, fmod=1).tolist() == [1, -1, 1, -1, 0, -2, 7]
    assert run("Mod", a, b).tolist() == [x % y for x, y in zip(a, b, strict=True)]


@pytest.mark.parametrize("stored", [(), (1,)])
def test_whole_powers_of_integers_are_exact(stored):
    assert run("Pow", [3], np.float32(39), stored=(1,)).tolist() == [3**39]
    assert run("Pow", [3], np.uint8(39), stored=stored).tolist() == [3**39]
    assert run("Pow", [2, 1, -1], -3, stored=stored).tolist() == [0, 1, -1]


def test_a_backward_slice_from_before_the_start_takes_the_first_element():
    assert run("Slice", [4, 5, 6], [-9], [LOWEST], [0], [-1]).tolist() == [4]
    assert run("Slice", [4, 5, 6], [HIGHEST], [LOWEST], [0], [LOWEST]).tolist() == [6]


@pytest.mark.parametrize(("opset", "of_infinity"), [(23, np.nan), (24, 240)])
def test_float8_saturates_as_its_opset_says(opset, of_infinity):
    y = run("Cast", np.float32([1e9, np.inf]), to=TensorProto.FLOAT8E4M3FNUZ, opset=opset)
    np.testing.assert_array_equal(y.astype(np.float32), [240, of_infinity])


def test_extremes_of_nothing_are_the_dtypes_limits():
    for dtype, least, most in [("int64", LOWEST, HIGHEST), ("uint8", 0, 255), (bool, False, True)]:
        nothing = np.zeros((1, 0), dtype)
        assert run("ReduceMax", nothing, [1], keepdims=0).tolist() == [least]
        assert run("ReduceMin", nothing, [1], keepdims=0).tolist() == [most]


def test_a_bit_cast_keeps_the_payloads_of_nans():
    bits = np.arange(1 << 16).astype(np.uint16)
    halves = run("BitCast", bits, to=TensorProto.FLOAT16, opset=26)
    np.testing.assert_array_equal(halves.view(np.uint16), bits)


def test_a_circular_cache_wraps_each_sample_by_itself():
    cache, update = np.zeros((2, 2, 4, 1), "f"), np.arange(12, dtype="f").reshape(2, 2, 3, 1)
    model = one_node("TensorScatter", [cache, update, [3, 0]], mode="circular", opset=24)
    assert_agrees(*model, oracle=by_reference, calls=1)


@pytest.mark.parametrize(
    ("operator", "inputs", "options", "words"),
    [
        ("Gather", [[1, 2], 2], {"stored": (1,)}, "out of bounds"),
        ("Gather", [[1, 2], [-3]], {}, "out of bounds"),
        ("Split", [[1, 2, 3]], {"outputs": 2, "opset": 13}, r"2 parts of \[2, 2\]"),
        ("Pad", [[1, 2], [-2, -1]], {}, "remove more"),
        ("Div", [[1], [0]], {}, "divided by zero"),
        ("BitCast", [[1]], {"to": TensorProto.FLOAT, "opset": 26}, "number of bits"),
        ("TensorScatter", [[[1, 2]], [[3]], [-1]], {"axis": 1, "opset": 24}, "out of bounds"),
        ("Range", [0, HIGHEST, 1], {}, "bytes|large|memory"),
    ],
)
def test_a_bad_node_is_named(operator, inputs, options, words):
    with pytest.raises(sw.Error, match=f"(?s){operator} node.*({words})"):
        run(operator, *inputs, **options)


def draws(operator, calls=4, **attributes):
    model, feed = one_node(operator, [np.full((1, 64), 0.5, "f")], **attributes)
    prepared = backend.prepare(model)
    return [prepared.run(feed)[0].tobytes() for _ in range(calls)]


@pytest.mark.parametrize("operator", ["RandomNormalLike", "RandomUniformLike", "Bernoulli"])
def test_a_seed_repeats_a_stream_of_fresh_draws(operator):
    seeded = draws(operator, seed=1.5)
    assert len({*seeded, *draws(operator, 1, seed=1.0), *draws(operator)}) == 9
    assert draws(operator, seed=1.5) == seeded


def test_draws_follow_their_distributions():
    size = {"shape": [4000], "seed": 0.0}
    normal = run("RandomNormal", mean=3.0, scale=2.0, **size)
    assert (normal.mean(), normal.std()) == pytest.approx((3, 2), abs=0.1)
    uniform = run("RandomUniform", low=2.0, high=4.0, **size)
    assert (uniform.min(), uniform.max()) == pytest.approx((2, 4), abs=0.01)
    assert run("Bernoulli", np.full(4000, 0.2), seed=0.0).mean() == pytest.approx(0.2, abs=0.03)
    classes = run("Multinomial", np.log(np.float32([[1, 3], [9, 1]])), sample_size=4000, seed=0.0)
    assert classes.mean(1) == pytest.approx([0.75, 0.1], abs=0.03)
    dropped = run("Dropout", np.ones(4000, "f"), np.float32(0.75), True, seed=0)
    assert {*dropped} == {0, 4} and dropped.mean() == pytest.approx(1, abs=0.1)


def test_gradients_pass_through_a_scatter_that_combines():
    text = """g (float[2] x, float[3] u) => (float[2] y) <int64[3] at = {0, 1, 0}> {
        y = ScatterElements <reduction = "mul"> (x, at, u)
    }"""
    x, u = sw.asarray([2.0, 3.0]), sw.asarray([5.0, 7.0, 11.0])
    x.requires_grad = u.requires_grad = True
    sw.onnx.load(from_text(text))(x, u).sum().backward()
    assert (x.grad.tolist(), u.grad.tolist()) == ([55, 7], [22, 3, 10])


def test_a_branch_that_is_not_taken_need_not_fit_the_constants():
    text = """g (bool c) => (int64[1] y) <int64[2] pair = {4, 5}, int64[1] one = {1}> {
        y = If(c) <
            then_branch = taken () => (int64[1] a) { a = Gather(pair, one) },
            else_branch = wrong () => (int64[1] b) { b = Reshape(pair, one) }
        >
    }"""
    model = sw.onnx.load(from_text(text))
    assert model(True).tolist() == [5]
    with pytest.raises(sw.ShapeError, match="Reshape node"):
        model(False)
