"""Quantised operators: the standard's exactly, and ONNX Runtime's own to within one code."""

import re
from unittest.mock import Mock

import ml_dtypes
import numpy as np
import pytest
from onnx import helper, numpy_helper, parser

import stridewise as sw
from stridewise.onnx import backend, quantized, requantizing
from tests.compiler.support import explanation
from tests.onnx.support import assert_agrees, by_reference, by_runtime, one_node
from tests.onnx.test_vision import normal, windows

U8, I8 = np.uint8, np.int8


def codes(rng, dtype, *shape):
    return np.asarray(rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True))


def scales(rng, size, *shape):
    return np.asarray(rng.uniform(size / 2, size, shape), np.float32)


def linear(rng):
    dtype, x = rng.choice([U8, I8, np.int16, np.uint16]), normal(rng, 5, 70, 33) * 50
    ways = [((), {}), ((33,), {"axis": -1}), ((5, 5, 33), {"block_size": 16})]
    shape, options = ways[rng.integers(3)]
    others = scales(rng, 0.5, *shape), codes(rng, dtype, *shape)
    if rng.random() < 0.5:
        return one_node("QuantizeLinear", [x, *others], stored=(1, 2), **options)
    return one_node("DequantizeLinear", [codes(rng, dtype, *x.shape), *others], **options)


def dynamic(rng):
    x = normal(rng, 50, 99) + np.float32(rng.choice([-9, 0, 9]))
    return one_node("DynamicQuantizeLinear", [x * (rng.random() < 0.9)], outputs=3)


def matmul(rng):
    depth = rng.choice([7, 600])
    a, b = codes(rng, U8, 2, 9, depth), codes(rng, U8, depth, 20)
    zeros = codes(rng, U8), codes(rng, U8, 20)
    if rng.random() < 0.5:
        return one_node("MatMulInteger", [a, b, *zeros], stored=(1, 3))
    inputs = [a, scales(rng, 0.1), zeros[0], b, scales(rng, 0.1, 20), zeros[1]]
    return one_node("QLinearMatMul", [*inputs, scales(rng, depth / 2), codes(rng, U8)])


def conv(rng):
    (lengths, options), group = windows(rng, rng.integers(1, 3)), int(rng.integers(1, 3))
    inner = rng.choice([1, 70])
    x, w = (
        codes(rng, U8, 1, group * inner, *lengths),
        codes(rng, U8, 6, inner, *options["kernel_shape"]),
    )
    zeros, options = (codes(rng, U8), codes(rng, U8)), options | {"group": group}
    if rng.random() < 0.5:
        return one_node("ConvInteger", [x, w, *zeros], stored=(1, 3), **options)
    inputs = [x, scales(rng, 0.1), zeros[0], w, scales(rng, 0.1, 6), zeros[1]]
    inputs += [scales(rng, 3 * inner), codes(rng, U8), codes(rng, np.int16, 6).astype(np.int32)]
    return one_node("QLinearConv", inputs, stored=range(1, 9), **options)


FAMILIES = [linear, dynamic, matmul, conv]


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
def test_it_gives_the_codes_of_onnx_runtime(request, family):
    for seed in range(40 if request.config.getoption("full_sweep") else 1):
        assert_agrees(*family(np.random.default_rng(seed)), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("operator", "left", "right"),
    [
        ("MatMulInteger", (1, 1001), (1001, 1)),
        ("ConvInteger", (1, 111, 3, 3), (1, 111, 3, 3)),
        ("ConvInteger", (1, 3, 17, 17), (1, 3, 17, 17)),
    ],
)
def test_sums_that_float32_would_round_are_exact(operator, left, right):
    model, feed = one_node(operator, [np.full(left, 255, U8), np.full(right, 255, U8)])
    assert sw.onnx.load(model)(**feed).item() == 255 * 255 * np.prod(left)


def dequantised(operator, x, weight, *bias, axis=0, zeros=0, **options):
    """Return a model of one node whose operands are dequantised, and its feed."""
    model, _ = one_node(operator, [x, weight, *bias], stored=(0, 1, 2), **options)
    graph, count = model.graph, weight.shape[axis]
    by_channel = np.linspace(0.01, 0.02, count, dtype="f"), np.full(count, zeros, weight.dtype)
    for at, given in enumerate([(np.float32(0.1), x.dtype.type(9)), by_channel]):
        graph.initializer[at].name, names = f"codes{at}", [f"scale{at}", f"zero{at}"]
        graph.initializer.extend(map(numpy_helper.from_array, map(np.asarray, given), names))
        inputs = [f"codes{at}", *names]
        graph.node.insert(0, helper.make_node("DequantizeLinear", inputs, [f"x{at}"], axis=axis))
    del graph.initializer[0]
    element = helper.np_dtype_to_tensor_dtype(x.dtype)
    graph.input.append(helper.make_tensor_value_info("codes0", element, x.shape))
    return model, {"codes0": x}


@pytest.mark.parametrize(
    ("operator", "shapes", "options", "is_integer"),
    [
        ("Conv", [(1, 4, 6, 5), (8, 4, 3, 3), (8,)], {"pads": [1, 0, 2, 1]}, True),
        ("Conv", [(2, 4, 9), (4, 1, 3)], {"group": 4, "pads": [1, 1], "zeros": 3}, True),
        (
            "Gemm",
            [(8, 3), (5, 8), (5,)],
            {"transA": 1, "transB": 1, "alpha": 0.5, "beta": 2.0},
            True,
        ),
        ("MatMul", [(2, 3, 8), (8, 5)], {"axis": 1, "zeros": -3}, True),
        ("MatMul", [(2, 3, 8), (8, 8)], {"axis": 0}, False),
    ],
)
def test_dequantised_operands_are_multiplied_as_codes(
    rng, monkeypatch, operator, shapes, options, is_integer
):
    x, weight, *bias = shapes
    operands = codes(rng, I8, *x), codes(rng, I8, *weight), *(normal(rng, *n) for n in bias)
    sums = []
    for name in ("conv_integer", "matmul_integer"):
        sums.append(Mock(wraps=getattr(quantized, name)))
        monkeypatch.setattr(quantized, name, sums[-1])
    assert_agrees(*dequantised(operator, *operands, **options), oracle=by_reference, atol=1e-4)
    assert any(x.called for x in sums) == is_integer


@pytest.mark.parametrize(
    ("operator", "shapes", "options", "keeps_codes"),
    [
        ("MatMul", [(1, 2, 20), (20, 19)], {"axis": 1, "zeros": 130}, True),
        ("Gemm", [(20, 3), (5, 20), (5,)], {"transA": 1, "transB": 1, "alpha": 0.5}, True),
        ("MatMul", [(2, 8), (8, 8)], {"axis": 0}, False),
        ("MatMul", [(2, 3, 8), (2, 8, 8)], {"axis": 1}, False),
    ],
)
def test_floats_are_multiplied_by_a_weights_codes(
    rng, monkeypatch, operator, shapes, options, keeps_codes
):
    x, weight, *bias = shapes
    operands = codes(rng, I8, *x), codes(rng, U8, *weight), *(normal(rng, *n) for n in bias)
    model, feed = dequantised(operator, *operands, **options)
    model.graph.node[1].output[0] = "signed"
    model.graph.node.insert(2, helper.make_node("Abs", ["signed"], ["x0"]))
    monkeypatch.setattr(quantized, "MatMulByCodes", Mock(wraps=quantized.MatMulByCodes))
    assert_agrees(model, feed, oracle=by_reference, atol=1e-4)
    assert quantized.MatMulByCodes.called == keeps_codes


def test_a_zero_point_must_be_a_code_and_the_same_throughout_a_sum():
    a, b = np.ones((2, 3), U8), np.ones((3, 4), U8)
    for zero, error in [(np.ones((3, 1), U8), r"shape \(3, 1\)"), (I8(1), "zero point of int8")]:
        model, feed = one_node("MatMulInteger", [a, b, None, zero])
        with pytest.raises(sw.Error, match=error):
            sw.onnx.load(model)(**feed)


@pytest.mark.parametrize(("left", "right"), [(U8(255), I8(-128)), (I8(-128), U8(255))])
def test_the_deepest_sum_of_extremes_is_exact(engine, left, right):
    depth = 2**31 // (255 * 128)
    a, b = np.full((2, depth), left), np.full((depth, 3), right)
    assert sw.matmul(a, b, dtype=sw.int32).tolist() == [[-255 * 128 * depth] * 3] * 2


def test_matmul_casts_its_operands_to_a_dtype_of_no_narrower_kind():
    halves = np.float16([300, 400])
    assert sw.matmul(halves, halves, dtype=sw.float32).item() == 250_000
    assert sw.matmul(I8([100, 100]), I8([100, 100]), dtype=sw.int64).item() == 20_000
    with pytest.raises(sw.DTypeError, match="int32 cannot hold products of float16"):
        sw.matmul(halves, halves, dtype=sw.int32)


def test_new_codes_in_the_state_reach_the_product():
    model, feed = one_node("MatMulInteger", [U8([[1, 2]]), U8([[3], [4]])], stored=(1,))
    loaded = sw.onnx.load(model)
    assert loaded(**feed).item() == 11
    loaded.load_state_dict({"x1": sw.asarray(U8([[5], [6]]))})
    assert loaded(**feed).item() == 17


@pytest.mark.parametrize("name", ["int4", "uint4", "int2", "uint2", "float4_e2m1fn"])
def test_narrow_weights_are_widened_but_never_made(name):
    weights = np.arange(-6, 6).reshape(2, 6).astype(getattr(ml_dtypes, name))
    inputs = [weights, np.float32([[1, 2], [3, 4]])]
    options = {"opset": 25, "block_size": 3}
    assert_agrees(
        *one_node("DequantizeLinear", inputs, stored=(0,), **options), oracle=by_reference
    )
    inputs = [np.float32([1]), np.float32(1), weights[0, 0]]
    with pytest.raises(sw.UnsupportedError, match=name.upper().replace("_", "")[:10]):
        sw.onnx.load(one_node("QuantizeLinear", inputs, stored=(2,), opset=25)[0])


def microsoft_nodes(rng):
    x, y = ([codes(rng, U8, 2, 4, 6, 6), scales(rng, 0.05), codes(rng, U8)] for _ in range(2))
    out, share = [scales(rng, 0.2), U8(120)], [np.float32(1 / 256), U8(0)]
    a, b, by_column = codes(rng, U8, 5, 40), codes(rng, U8, 40, 6), scales(rng, 0.01, 6)
    zeros, bias, floats = codes(rng, U8, 6), normal(rng, 6), normal(rng, 5, 40)
    product = [a, *x[1:], b.T, by_column, zeros, codes(rng, np.int16, 6).astype(np.int32)]
    blocks = [floats, codes(rng, U8, 6, 3, 8), scales(rng, 0.1, 6, 3)]
    sizes = {"K": 40, "N": 6, "block_size": 16, "bits": 4}
    tokens, mask = codes(rng, U8, 2, 3, 5), np.tri(2, 3, dtype=np.int32)
    projected = [tokens, codes(rng, U8, 5, 12), normal(rng, 12), x[1], scales(rng, 0.004, 12)]
    ids, tables = rng.integers(0, 4, (2, 2, 3), np.int32), codes(rng, U8, 3, 4, 8)
    coding = [*scales(rng, 0.02, 5), *codes(rng, U8, 5)]
    return [
        ("QAttention", [*projected, mask, x[2], codes(rng, U8, 12)], {"num_heads": 2}),
        ("QAttention", [*projected, None, x[2]], {"num_heads": 2, "unidirectional": 1}),
        ("QEmbedLayerNormalization", [*ids, *tables, *codes(rng, U8, 2, 8), mask, *coding], {}),
        ("QuantizeLinear", [floats, *out], {}),
        ("DequantizeLinear", x, {}),
        ("QLinearAdd", [*x, *y, *out], {}),
        ("QLinearMul", [*x, *y, *out], {}),
        ("QLinearWhere", [x[0] > 99, *x, *y, *out], {}),
        ("QLinearSigmoid", [*x, *share], {}),
        ("QLinearLeakyRelu", [*x, *out], {"alpha": 0.3}),
        ("QLinearSoftmax", [*x, *share], {"axis": 1, "opset": 13}),
        ("QLinearSoftmax", [*x, *share], {"axis": 2, "opset": 11}),
        ("QLinearGlobalAveragePool", [*x, *out], {"channels_last": 1}),
        ("QLinearAveragePool", [*x, *out], {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1]}),
        ("QLinearConcat", [*out, *x, *y], {"axis": 1}),
        ("QGemm", product, {"transB": 1, "alpha": 0.5}),
        ("QGemm", [*product, np.float32(1), U8(99)], {"transB": 1}),
        ("MatMulIntegerToFloat", [a, b, x[1], by_column, x[2], zeros, bias], {}),
        ("DynamicQuantizeMatMul", [floats, b, by_column, zeros, bias], {}),
        ("MatMulNBits", blocks, sizes),
        ("MatMulNBits", [*blocks, codes(rng, U8, 6, 2), None, bias], sizes),
    ]


@pytest.mark.parametrize(
    ("operator", "inputs", "options"),
    microsoft_nodes(np.random.default_rng(0)),
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_onnx_runtimes_own_operators(operator, inputs, options):
    outputs = 1 + (operator == "QEmbedLayerNormalization")
    model, feed = one_node(operator, inputs, stored=range(1, 9), outputs=outputs)
    model.graph.node[0].domain = "com.microsoft"
    model.graph.node[0].attribute.extend(helper.make_attribute(*x) for x in options.items())
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    ours, theirs = backend.prepare(model).run(feed)[0], by_runtime(model, feed)[0]
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    if ours.dtype == U8:  # it arranges its float arithmetic otherwise, so near ties may differ
        errors = abs(ours.astype(int) - theirs)
        assert errors.max() <= 1
        assert errors.mean() < 0.02
    else:
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("by_gate", [(), (20,)])
def test_a_quantised_lstm_is_the_lstm_of_its_dequantised_weights(by_gate):
    rng, options = np.random.default_rng(0), {"hidden_size": 5, "direction": "bidirectional"}
    x, bias = normal(rng, 4, 3, 7), normal(rng, 2, 40)
    w, r = (
        (codes(rng, U8, 2, depth, 20), scales(rng, 0.003, 2, *by_gate), codes(rng, U8, 2, *by_gate))
        for depth in (7, 5)
    )
    floats = [
        (q.transpose(0, 2, 1) - np.float32(zero).reshape(2, -1, 1)) * scale.reshape(2, -1, 1)
        for q, scale, zero in (w, r)
    ]
    (exact,) = by_runtime(*one_node("LSTM", [x, *floats, bias], **options))
    inputs = [x, w[0], r[0], bias, *[None] * 4, *w[1:], *r[1:]]
    model, feed = one_node("DynamicQuantizeLSTM", inputs, stored=range(1, 12), **options)
    model.graph.node[0].domain = "com.microsoft"
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    np.testing.assert_allclose(backend.prepare(model).run(feed)[0], exact, atol=1e-5)


def test_quantize_rounds_halves_to_even_before_adding_the_zero_point():
    x = [-0.5, 0.5, 1.5, 2.5, -1e9, np.inf]
    assert sw.quantize(x, 1, 1, dtype=sw.int8).tolist() == [1, 1, 3, 3, -128, 127]
    assert sw.quantize([0.3, 1e9], 1, 0, dtype=sw.float8_e4m3fn).tolist() == [0.3125, 448]
    assert sw.quantize(np.float16([2049 / 4]), 0.1, 0, dtype=sw.int16).tolist() == [5120]


def test_dequantize_does_not_wrap_and_keeps_the_scales_dtype():
    result = sw.dequantize(I8([[-128, 127]]), np.float16([1, 2]), I8([127, -128]), axis=-1)
    assert (result.tolist(), result.dtype) == ([[-255, 510]], sw.float16)


def test_vectors_need_their_axis():
    with pytest.raises(sw.ShapeError, match=r"shape \(2,\), for axis=None"):
        sw.quantize([[1.0, 2.0]], [1.0, 2.0], 0, dtype=sw.int8)
    with pytest.raises(sw.DTypeError, match="not float32"):
        sw.quantize([1.0], 1, 0, dtype=sw.float32)


@pytest.mark.parametrize("dtype", [U8, I8, np.int16])
def test_fused_codes_are_those_of_the_definition(dtype):
    def there_and_back(x, zero, other):
        q = sw.quantize(x, 0.5, zero, dtype=dtype)
        return sw.dequantize(q, 0.25, other) + sw.dequantize(q.to(dtype=U8), 512, 0)

    extremes = [np.nan, np.inf, -np.inf, 3e9, -3e9, 2.0**22, -(2.0**23), -0.0]
    x = np.concatenate([np.arange(-700, 700) / 4, extremes]).astype(np.float32)
    fast, encode, limits = sw.compile(there_and_back), sw.compile(sw.quantize), np.iinfo(dtype)
    for zero in (limits.min, 3, 4, limits.max):
        q = np.nan_to_num((np.round(x * 2.0) + zero).clip(limits.min, limits.max))
        inputs = [sw.asarray(x), *(sw.asarray(np.array(n, dtype)) for n in (zero, 7))]
        np.testing.assert_array_equal(fast(*inputs), (q - 7) / 4 + q % 256 * 512)
        np.testing.assert_array_equal(encode(inputs[0], 0.5, inputs[1], dtype=dtype), q)


@pytest.mark.parametrize("scale", [4.0, -4.0])
def test_a_quantised_block_divides_only_its_scales(rng, monkeypatch, scale):
    model = parser.parse_model(f"""<ir_version: 9, opset_import: ["" : 19]>
        block (uint8[1,8,6,6] x, int8[8,8,1,1] w, float[8] b) => (uint8[1,8,3,3] y)
        <float a = {{0.5}}, float tiny = {{0.015625}}, float s = {{{scale}}}, uint8 z = {{101}}> {{
            real = DequantizeLinear(x, a, z)
            weight = DequantizeLinear(w, tiny)
            sums = Conv(real, weight, b)
            both = Add(sums, real)
            active = Relu(both)
            q = QuantizeLinear(active, s, z)
            again = DequantizeLinear(q, s, z)
            pooled = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(again)
            y = QuantizeLinear(pooled, s, z)
        }}""")
    feed = {"x": codes(rng, U8, 1, 8, 6, 6), "w": codes(rng, I8, 8, 8, 1, 1)}
    feed["b"] = np.arange(8, dtype=np.float32)
    monkeypatch.setattr(requantizing, "codes_of", rounded := Mock(wraps=requantizing.codes_of))
    assert_agrees(model, feed, oracle=by_reference, rtol=0, atol=0)
    steps = explanation(sw.compile(sw.onnx.load(model)), *map(sw.asarray, feed.values()))
    assert rounded.called == bool(re.search("pool +uint8", steps)) == (scale > 0)
