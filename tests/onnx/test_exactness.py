"""What stays exact when 16 bits stand in for a model's float, and what is never trained."""

import numpy as np
import pytest

import stridewise as sw
from tests.onnx.support import assert_same, by_reference, from_text

DYNAMIC = """net (float[1, 4] x) => (float[1, 2] y)
<int8[4, 2] w = {127, 90, 127, -3, 127, 50, 100, 7}, float[2] w_scale = {1e-4, 3e-4}> {
    codes, x_scale, zero = DynamicQuantizeLinear(x)
    scale = Mul(x_scale, w_scale)
    sums = MatMulInteger(codes, w, zero)
    floats = Cast<to = 1>(sums)
    y = Mul(floats, scale)
}"""
BIASED = """net (float[2] x) => (float[2] y)
<int32[2] codes = {50000000, -9000000}, float[2] scale = {1e-8, 2e-8}> {
    bias = DequantizeLinear<axis = 0>(codes, scale)
    y = Add(x, bias)
}"""
ROTARY = """net (int64[2, 1] positions) => (float[2, 2] y) <float[2] rates = {1, 0.3162}> {
    floats = Cast<to = 1>(positions)
    angles = Mul(floats, rates)
    y = Cos(angles)
}"""
BUCKETS = """net (int64[2] distances) => (int64[2] y) <float width = {3}> {
    floats = Cast<to = 1>(distances)
    steps = Div(floats, width)
    y = Cast<to = 7>(steps)
}"""


@pytest.mark.parametrize("dtype", [sw.float16, sw.bfloat16])
@pytest.mark.parametrize(
    ("text", "feed"),
    [
        (DYNAMIC, {"x": np.float32([[0.25, 0.25, 0.125, 0.25]])}),
        (BIASED, {"x": np.float32([1, 2])}),
        (ROTARY, {"positions": np.int64([[3001], [70001]])}),
        (BUCKETS, {"distances": np.int64([3001, 70001])}),
    ],
    ids=["integer sums", "small scales", "angles", "indices"],
)
def test_only_the_result_is_rounded_to_16_bits(text, feed, dtype):
    proto = from_text(text)
    (expected,) = by_reference(proto, feed)
    expected = expected.astype(dtype) if expected.dtype.kind == "f" else expected
    model = sw.onnx.load(proto, dtype=dtype)
    for _ in range(2):
        assert_same(np.asarray(model(**feed)), expected, rtol=2**-7, atol=0)


@pytest.mark.parametrize("text", [DYNAMIC, ROTARY], ids=["scales", "rates"])
def test_scales_and_the_rates_of_positions_are_not_trained(text):
    assert not [*sw.onnx.load(from_text(text)).parameters()]


def test_the_weights_of_a_periodic_layer_are_trained():
    snake = """net (float[2] x, int64[1, 2] places) => (float[2] y, float[1, 2] z)
    <float[2] alpha = {1, 2}, float[2, 2] w = {1, 2, 3, 4}> {
        floats = Cast<to = 1>(x)
        angles = Mul(floats, alpha)
        y = Sin(angles)
        coordinates = Cast<to = 1>(places)
        features = MatMul(coordinates, w)
        z = Sin(features)
    }"""
    assert [*dict(sw.onnx.load(from_text(snake)).named_parameters())] == ["alpha", "w"]


def test_attentions_scale_is_not_trained_though_it_has_an_axis():
    scores = """net (float[2, 2] q, float[2, 2] k) => (float[2, 2] y)
    <float[1] root = {0.5}, float[1] gain = {2}> {
        queries = Mul(q, root)
        keys = Mul(k, root)
        scores = MatMul(queries, keys)
        y = Mul(scores, gain)
    }"""
    assert [*dict(sw.onnx.load(from_text(scores)).named_parameters())] == ["gain"]


BLOCK = """net (float[2, 4] x) => (float[2, 4] y)
<float[4, 4] w = {{1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1}},
 float[4] gain = {{1001, 1, 2, 3}},
 float[4] shift = {{1000, 0, 0, 0}}, float[1, 4] far = {{4096, 4096, 4096, 4096}},
 float two = {{2}}, float eps = {{1e-5}}, int64[1] last = {{-1}}> {{
    branch = MatMul(x, w)
    stream = Add(branch, far)
    {}
}}"""
SPELLED = """mean = ReduceMean(stream, last)
    centred = Sub(stream, mean)
    squares = Pow(centred, two)
    variance = ReduceMean(squares, last)
    padded = Add(variance, eps)
    root = Sqrt(padded)
    standard = Div(centred, root)
    weighted = Mul(standard, gain)
    y = Add(weighted, shift)"""


@pytest.mark.parametrize("norm", ["y = LayerNormalization(stream, gain, shift)", SPELLED])
def test_residuals_and_normalisations_keep_their_float_and_so_do_their_weights(norm):
    model, x = sw.onnx.load(from_text(BLOCK.format(norm))), [[-1, 1, -1, 1], [-2, -2, 2, 2]]
    sw.nn.Sequential(model).to(dtype=sw.bfloat16)
    assert [name for name, p in model.named_parameters() if p.dtype == sw.float32] == [
        "gain", "shift",
    ]  # fmt: skip
    for _ in range(2):
        y = model(x)
        assert y.dtype == sw.bfloat16
        np.testing.assert_allclose(y.tolist(), [[-1, 1, -2, 3], [-1, -1, 2, 3]], rtol=2**-7)
