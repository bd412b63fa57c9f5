"""Products of dequantised tensors, which become products of their codes."""

import re

import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F
from stridewise.transforms.compiler import pipeline
from stridewise.transforms.compiler.passes.integers import compute_on_codes
from tests.compiler.support import assert_near, explanation


@pytest.fixture
def primitives(monkeypatch):
    """The names of the classes of the primitives that the pass leaves."""
    names = set()

    def spy(graph):
        compute_on_codes(graph)
        names.update(type(step.primitive).__name__ for step in graph.steps)

    monkeypatch.setattr(pipeline, "compute_on_codes", spy)
    return names


def codes(rng, dtype, *shape):
    return sw.asarray(rng.integers(256, size=shape).astype(dtype))


def test_a_convolution_of_codes_with_a_residual(rng, primitives):
    weight, scales = codes(rng, np.int8, 8, 8, 3, 3), sw.linspace(0.001, 0.002, 8)

    def block(q, bias):
        x = sw.dequantize(q, 0.1, 100)
        y = F.conv2d(x, sw.dequantize(weight, scales, 0, axis=0), bias, padding=1)
        return F.relu(y + x)

    inputs = codes(rng, np.uint8, 1, 8, 5, 6), sw.linspace(-1, 1, 8)
    assert_near(sw.compile(block)(*inputs), block(*inputs))
    assert primitives & {"Conv2d", "IntegerConv2d"} == {"IntegerConv2d"}


@pytest.mark.parametrize(("scale", "dtype"), [(0.5, "int8"), (-0.5, "float32")])
def test_codes_are_pooled_if_their_scale_keeps_their_order(rng, scale, dtype):
    def pool(q):
        return F.max_pool2d(sw.dequantize(q, scale, 3), 3, 2, 1)

    q, fast = codes(rng, np.int8, 1, 8, 5, 6).to(layout="NHWC"), sw.compile(pool)
    assert_near(fast(q), pool(q), tolerance=0)
    assert re.search(rf"pool +{dtype}", explanation(fast, q))


def overwritten(a, b, zeros):
    kept = a + 0
    x = sw.dequantize(kept, 0.5, 1)
    kept[0] = 0
    return x @ sw.dequantize(b, 0.5, 0) + kept


PRODUCTS = {
    "zero points by column": (
        lambda a, b, zeros: F.linear(
            sw.dequantize(a, zeros * 0.1, 0, axis=0), sw.dequantize(b, 0.5, zeros, axis=0)
        ),
        True,
    ),
    "scales along the depth": (
        lambda a, b, zeros: sw.dequantize(a, zeros * 0.1, 0, axis=1) @ sw.dequantize(b, 0.5, 0),
        False,
    ),
    "a zero point that is no code": (
        lambda a, b, zeros: sw.dequantize(a, 0.1, 0.5) @ sw.dequantize(b, 0.5, 0),
        False,
    ),
    "codes that have changed": (overwritten, False),
}


@pytest.mark.parametrize("case", PRODUCTS)
def test_only_what_is_a_product_of_codes_becomes_one(rng, primitives, case):
    function, is_integer = PRODUCTS[case]
    inputs = codes(rng, np.int8, 8, 8), codes(rng, np.uint8, 8, 8), codes(rng, np.uint8, 8)
    assert_near(sw.compile(function)(*inputs), function(*inputs))
    assert ("IntegerMatMul" in primitives) == is_integer


BY_WEIGHT = {
    "a layer": (lambda x, w, s, z: F.linear(x, sw.dequantize(w, s, 0, axis=0), s), True),
    "zero points": (lambda x, w, s, z: x @ sw.dequantize(w, s, z, axis=1), True),
    "on the left": (lambda x, w, s, z: sw.dequantize(w, s, 3, axis=0) @ x.T, True),
    "scales along the depth": (lambda x, w, s, z: x @ sw.dequantize(w, s, 0, axis=0), False),
}


@pytest.mark.parametrize(
    ("case", "rows", "dtype"),
    [
        *((case, 2, sw.float32) for case in BY_WEIGHT),
        ("a layer", 2, sw.bfloat16),
        ("zero points", 200, sw.float32),
    ],
)
def test_floats_are_multiplied_by_a_weights_codes(rng, primitives, case, rows, dtype):
    function, keeps_codes = BY_WEIGHT[case]
    x, scales = sw.asarray(rng.normal(size=(rows, 20)), dtype=dtype), sw.linspace(0.1, 0.2, 20)
    inputs = x, codes(rng, np.int8, 20, 20), scales.astype(dtype), codes(rng, np.int8, 20)
    tolerance = 1e-5 if dtype == sw.float32 else 1e-2
    assert_near(sw.compile(function)(*inputs), function(*inputs), tolerance)
    assert ("MatMulByCodes" in primitives) == keeps_codes


def test_a_sum_that_would_wrap_stays_in_floats():
    square = sw.compile(lambda q: sw.dequantize(q, 1, 0) @ sw.dequantize(q, 1, 0).T)
    assert square(sw.full((1, 40_000), 255, dtype=sw.uint8)).item() == pytest.approx(2.601e9, 1e-4)
