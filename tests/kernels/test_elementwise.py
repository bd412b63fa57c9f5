"""Every elementwise function in every dtype, and the loops that they share in every layout."""

import importlib
import pkgutil
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest
import scipy.special

import stridewise as sw
import stridewise.nn.functional as F
from stridewise.tensors import primitives
from stridewise.tensors.dispatch import apply
from stridewise.tensors.primitives import arithmetic
from stridewise.tensors.primitives.elementwise import Elementwise
from tests.support import (
    FLOATS,
    REAL_DTYPES,
    SIGNED,
    assert_close,
    assert_same,
    dense,
    floating,
    kind,
    pick,
    place,
    random_layout,
    random_operand,
    random_shape,
    random_values,
    random_window,
    special_values,
    wide,
)


class Case(NamedTuple):
    """How to check a function. The oracle gets floats as float64, and others as they are."""

    oracle: Callable
    arity: int = 1
    kinds: str = "biuf"
    in_floats: bool = False  # whether integers become float32 first
    ulps: float = 0
    signs_zero: bool = True  # whether the sign of a zero result is specified
    domain: Callable = lambda *operands: operands
    least_scale: float = 0  # smaller results may have the absolute error of one of this size
    options: dict | None = None  # keyword arguments
    dtypes: tuple = ()  # the only ones for which the oracle holds


def valid_divisors(x, y):
    return x, np.where(y == 0, 1, y) if kind(y.dtype) in "iu" else y


def natural_exponents(base, exponent):
    return base, np.maximum(exponent, 0) if kind(exponent.dtype) == "i" else exponent


def finite(*operands):
    """Leave out the ends of the range, where a step of float64 is no oracle for a narrower one."""
    return [np.where(np.abs(x.astype(float)) < 1000, x, np.ones_like(x)) for x in operands]


def whole(*operands):
    """Keep to products that are exact, since not every processor fuses them with an addition."""
    return [np.trunc(x) for x in finite(*operands)]


def floor_divide(a, b):
    """The standard's: beside an infinity it is the plain quotient."""
    return np.where(np.isinf(a) | np.isinf(b), a / b, a // b) if a.dtype.kind == "f" else a // b


def gelu(x):
    return x * scipy.special.ndtr(x)


def tanh_gelu(x):
    return x * (0.5 + 0.5 * np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def hardsigmoid(x):
    return np.clip(x + 3, 0, 6) / 6


def binary_entropy(x, y):
    return y * np.logaddexp(-x, 0) + (1 - y) * np.logaddexp(x, 0)


def logits_and_chances(x, y):
    x, y = finite(x, y)
    return x, np.minimum(np.abs(y), np.ones_like(y))


Activation = partial(Case, in_floats=True, ulps=4, signs_zero=False, least_scale=1e-30)
Loss = partial(Activation, arity=2, options={"reduction": "none"}, dtypes=(sw.float32,))

# One line to a primitive. A key is its name in `sw` or in `F`, and a second word for a variant.
CASES = {
    "abs": Case(np.abs),
    "acos": Case(np.arccos, in_floats=True, ulps=4),
    "acosh": Case(np.arccosh, in_floats=True, ulps=4),
    "add": Case(np.add, 2),
    "asin": Case(np.arcsin, in_floats=True, ulps=4),
    "asinh": Case(np.arcsinh, in_floats=True, ulps=4),
    "atan": Case(np.arctan, in_floats=True, ulps=4),
    "atan2": Case(np.arctan2, 2, in_floats=True, ulps=4),
    "atanh": Case(np.arctanh, in_floats=True, ulps=4),
    "bitwise_and": Case(np.bitwise_and, 2, "biu"),
    "bitwise_invert": Case(np.invert, 1, "biu"),
    "bitwise_left_shift": Case(np.left_shift, 2, "iu"),
    "bitwise_or": Case(np.bitwise_or, 2, "biu"),
    "bitwise_right_shift": Case(np.right_shift, 2, "iu"),
    "bitwise_xor": Case(np.bitwise_xor, 2, "biu"),
    "ceil": Case(np.ceil),
    "clip": Case(np.clip, 3, "iuf", signs_zero=False),
    "conj": Case(lambda x: x),
    "copysign": Case(np.copysign, 2, in_floats=True),
    "cos": Case(np.cos, in_floats=True, ulps=4),
    "cosh": Case(np.cosh, in_floats=True, ulps=4),
    "cube": Case(lambda x: x * x * x, 1, "iuf", ulps=2),
    "divide": Case(np.divide, 2, in_floats=True),
    "equal": Case(np.equal, 2),
    "erf": Case(scipy.special.erf, in_floats=True, ulps=4),
    "exp": Case(np.exp, in_floats=True, ulps=4),
    "expm1": Case(np.expm1, in_floats=True, ulps=4),
    "floor": Case(np.floor),
    "floor_divide": Case(floor_divide, 2, "iuf", ulps=2, domain=valid_divisors),
    "gelu": Activation(gelu, least_scale=1),
    "gelu tanh": Activation(tanh_gelu, least_scale=1, options={"approximate": "tanh"}),
    "greater": Case(np.greater, 2),
    "greater_equal": Case(np.greater_equal, 2),
    "hypot": Case(np.hypot, 2, in_floats=True, ulps=2),
    "imag": Case(np.zeros_like),
    "isfinite": Case(np.isfinite),
    "isinf": Case(np.isinf),
    "isnan": Case(np.isnan),
    "less": Case(np.less, 2),
    "less_equal": Case(np.less_equal, 2),
    "log": Case(np.log, in_floats=True, ulps=4),
    "log10": Case(np.log10, in_floats=True, ulps=4),
    "log1p": Case(np.log1p, in_floats=True, ulps=4),
    "log2": Case(np.log2, in_floats=True, ulps=4),
    "logaddexp": Activation(np.logaddexp, 2, least_scale=1),
    "logical_and": Case(np.logical_and, 2),
    "logical_not": Case(np.logical_not),
    "logical_or": Case(np.logical_or, 2),
    "logical_xor": Case(np.logical_xor, 2),
    "maximum": Case(np.maximum, 2, signs_zero=False),
    "minimum": Case(np.minimum, 2, signs_zero=False),
    "multiply": Case(np.multiply, 2),
    "multiply_add": Case(lambda x, y, z: x * y + z, 3, domain=whole, dtypes=FLOATS),
    "negative": Case(np.negative, 1, "iuf"),
    "nextafter": Case(
        np.nextafter,
        2,
        in_floats=True,
        ulps=4,
        signs_zero=False,
        domain=finite,
        dtypes=(sw.float32, sw.float64),
    ),
    "not_equal": Case(np.not_equal, 2),
    "positive": Case(np.positive, 1, "iuf"),
    "pow": Case(np.power, 2, "iuf", ulps=4, domain=natural_exponents),
    "real": Case(lambda x: x),
    "reciprocal": Case(np.reciprocal, in_floats=True),
    "relu": Case(lambda x: np.maximum(x, 0), 1, "iuf", signs_zero=False),
    "remainder": Case(np.remainder, 2, "iuf", domain=valid_divisors),
    "round": Case(np.round, 1, "iuf"),
    "sigmoid": Activation(scipy.special.expit),
    "sign": Case(np.sign, 1, "iuf", signs_zero=False),
    "signbit": Case(np.signbit),
    "silu": Activation(lambda x: x * scipy.special.expit(x)),
    "sin": Case(np.sin, in_floats=True, ulps=4),
    "sinh": Case(np.sinh, in_floats=True, ulps=4),
    "sqrt": Case(np.sqrt, in_floats=True),
    "square": Case(np.square, 1, "iuf"),
    "subtract": Case(np.subtract, 2, "iuf"),
    "tan": Case(np.tan, in_floats=True, ulps=4),
    "tanh": Case(np.tanh, in_floats=True, ulps=4),
    "trunc": Case(np.trunc),
    "where": Case(np.where, 3),
    # The relatives of ReLU, and losses
    "elu": Activation(lambda x: np.where(x > 0, x, np.expm1(x)), dtypes=FLOATS),
    "hardsigmoid": Activation(hardsigmoid, dtypes=FLOATS),
    "hardswish": Activation(lambda x: x * hardsigmoid(x), dtypes=FLOATS),
    "hardtanh": Activation(lambda x: np.clip(x, -1, 1), dtypes=FLOATS),
    "leaky_relu": Activation(lambda x: np.where(x > 0, x, x * 0.01), dtypes=FLOATS),
    "mish": Activation(lambda x: x * np.tanh(np.logaddexp(x, 0)), ulps=6, dtypes=FLOATS),
    "softplus": Activation(lambda x: np.where(x > 20, x, np.logaddexp(x, 0)), dtypes=FLOATS),
    "smooth_l1_loss": Loss(lambda x, y: scipy.special.huber(1, x - y)),
    "binary_cross_entropy_with_logits": Loss(binary_entropy, domain=logits_and_chances),
}


def public(key):
    name = key.split()[0]
    if name in ("cube", "multiply_add"):
        return partial(apply, getattr(arithmetic, name))
    return partial(getattr(sw, name, None) or getattr(F, name), **CASES[key].options or {})


def check(name, result, operands, dtype):
    """Compare a function's result with its oracle's, for operands that meet in `dtype`."""
    case = CASES[name]
    dtype = floating(dtype) if case.in_floats else dtype
    operands = [x.astype(dtype) for x in operands]
    with np.errstate(all="ignore"):
        expected = np.asarray(case.oracle(*map(wide, operands) if dtype in FLOATS else operands))
    if expected.dtype != np.float64:
        assert_same(result, expected)
        return
    # A 16-bit result is rounded from float32, and float64 has rounded the oracle's too.
    ulps = case.ulps + (0.5 if dtype.itemsize == 2 else 1e-6)
    assert_close(result, expected, dtype, ulps, np.maximum(np.abs(expected), case.least_scale))
    if case.signs_zero:
        zeros = expected == 0
        assert_same(wide(result)[zeros], expected[zeros])


def test_every_elementwise_primitive_has_a_case():
    modules = pkgutil.walk_packages(primitives.__path__, f"{primitives.__name__}.")
    members = [x for module in modules for x in vars(importlib.import_module(module.name)).values()]
    table = {x for x in members if isinstance(x, Elementwise)}
    assert sorted(x.name for x in table) == sorted(key.split()[0] for key in CASES)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_nextafter_steps_by_one_in_the_bits_of_its_own_dtype(engine, dtype):
    x = np.array([0, 0.5, 1, 3, 1000]).astype(dtype)
    bits = x.view(f"u{dtype.itemsize}")
    assert_same(sw.nextafter(dense(x), np.inf), (bits + 1).view(dtype))
    assert_same(sw.nextafter(dense(x[1:]), 0), (bits[1:] - 1).view(dtype))


def dtypes_of(case):
    """Return all the dtypes of a function, but a sample of those that are only cast to float32."""
    tried = (sw.bool, sw.uint8, sw.int64, *FLOATS) if case.in_floats else REAL_DTYPES
    return [dtype for dtype in case.dtypes or tried if kind(dtype) in case.kinds]


@pytest.mark.parametrize(
    ("name", "dtype"),
    [(name, dtype) for name in CASES for dtype in dtypes_of(CASES[name])],
    ids=str,
)
def test_each_function_on_special_and_random_values(engine, rng, name, dtype):
    case = CASES[name]
    grids = np.meshgrid(*[special_values(dtype)] * case.arity)
    operands = [np.concatenate([grid.ravel(), random_values(rng, 203, dtype)]) for grid in grids]
    operands = case.domain(*operands)
    check(name, public(name)(*map(dense, operands)), operands, dtype)


@pytest.mark.parametrize("name", [name for name in CASES if CASES[name].kinds != "biuf"])
def test_a_function_refuses_the_kinds_that_it_is_not_defined_for(name):
    case = CASES[name]
    dtype = next(dtype for dtype in REAL_DTYPES if kind(dtype) not in case.kinds)
    with pytest.raises(sw.DTypeError, match=name.split()[0]):
        public(name)(*[sw.ones((3,), dtype=dtype)] * case.arity)


def broadcastable(rng, shape):
    """Return a shape that broadcasts to `shape`."""
    if rng.random() < 0.5:
        return shape
    return tuple(pick(rng, (size, size, 1)) for size in shape[rng.integers(len(shape) + 1) :])


@pytest.mark.parametrize("rank", range(9))
def test_operands_may_have_any_layouts_and_strides_and_broadcast(engine, rng, rank):
    for _ in range(4):
        name = pick(rng, ("subtract", "subtract", "less", "negative", "where"))
        dtype = pick(rng, (sw.uint8, sw.int16, sw.int64, *FLOATS))
        shape = random_shape(rng, rank)
        shapes = [shape, *(broadcastable(rng, shape) for _ in range(CASES[name].arity - 1))]
        rng.shuffle(shapes)
        values, tensors = zip(*(random_operand(rng, each, dtype) for each in shapes), strict=True)
        result = public(name)(*tensors)
        check(name, result, values, dtype)
        assert result.layout == tensors[shapes.index(shape)].layout


@pytest.mark.parametrize("channels", [2, 3, 4, 5, 17])
@pytest.mark.parametrize("layouts", ["NCHW NHWC", "NHWC NCHW", "NHWC NHWC"])
def test_images_of_few_channels_mix_layouts_and_take_per_channel_operands(
    engine, rng, channels, layouts
):
    a, b = (random_values(rng, (2, channels, 29, 37)) for _ in range(2))
    per_channel = random_values(rng, (channels, 1, 1))
    x, y = map(dense, (a, b), layouts.split())
    assert_same(x - y, a - b)
    assert_same(x - dense(per_channel), a - per_channel)


@pytest.mark.parametrize("shape", [(4097,), (300_007,), (3, 4097), (4097, 5), (517, 259)], ids=str)
def test_sizes_that_take_several_blocks(engine, rng, shape):
    (a, x), (b, y) = random_operand(rng, shape), random_operand(rng, shape)
    assert_same(x - y, a - b)


def test_every_length_up_to_two_of_the_widest_vectors(engine, rng):
    for dtype in (sw.uint8, sw.float32):
        for length in range(131):
            a, b = random_values(rng, (2, length), dtype)
            assert_same(dense(a) - dense(b), a - b)


@pytest.mark.parametrize("shape", [(0,), (0, 3), (3, 0), (2, 0, 5, 1)], ids=str)
def test_empty_operands_give_an_empty_result(engine, rng, shape):
    (a, x), (b, y) = random_operand(rng, shape), random_operand(rng, shape[-1:])
    assert_same(x + y, a + b)


@pytest.mark.parametrize("rank", range(1, 6))
def test_out_is_written_and_the_gaps_between_its_elements_are_not(engine, rng, rank):
    for _ in range(3):
        shape, dtype = random_shape(rng, rank), pick(rng, (sw.uint8, sw.float32))
        (a, x), (b, y) = (random_operand(rng, shape, dtype) for _ in range(2))
        sizes, key = random_window(rng, shape)
        expected = random_values(rng, sizes, dtype)
        whole = dense(expected, random_layout(rng, rank))
        sw.subtract(x, y, out=whole[key])
        expected[key] = a - b
        assert_same(whole, expected)


@pytest.mark.parametrize(
    ("first", "second", "promoted"),
    [
        (sw.bool, sw.int8, sw.int8),
        (sw.uint8, sw.int8, sw.int16),
        (sw.uint32, sw.int32, sw.int64),
        (sw.uint8, sw.float32, sw.float32),
        (sw.int64, sw.float32, sw.float32),
        (sw.int8, sw.float16, sw.float16),
        (sw.uint8, sw.bfloat16, sw.bfloat16),
        (sw.bfloat16, sw.float16, sw.float32),
        (sw.float16, sw.float64, sw.float64),
    ],
    ids=str,
)
def test_mixed_dtypes_are_promoted(engine, rng, first, second, promoted):
    (a, x), (b, y) = (random_operand(rng, (5, 67), dtype) for dtype in (first, second))
    check("add", x + y, [a, b], promoted)


@pytest.mark.parametrize("dtype", [sw.int16, sw.float16, sw.float32], ids=str)
def test_a_number_on_either_side_takes_the_dtype_of_the_tensor(engine, rng, dtype):
    a, x = random_operand(rng, (7, 33), dtype)
    check("subtract", x - 3, [a, np.array(3)], dtype)
    check("subtract", 3 - x, [np.array(3), a], dtype)


def test_signed_and_unsigned_integers_compare_exactly(engine):
    a, b = np.int64([-1, 2**63 - 1, 2**53 + 1]), np.uint64([2**64 - 1, 2**63, 2**53])
    assert (dense(a) < dense(b)).tolist() == [True, True, False]
    assert (dense(a) == dense(b)).tolist() == [False, False, False]


def test_complex_numbers_work_at_every_size(engine, rng):
    (a, x), (b, y) = (random_operand(rng, (5, 67), sw.complex64) for _ in range(2))
    assert_same(x - y, a - b)


@pytest.mark.parametrize("dtype", SIGNED, ids=str)
@pytest.mark.parametrize("repeats", [1, 67])
def test_integer_division_that_overflows_gives_numpys_answers(engine, dtype, repeats):
    lowest = np.iinfo(dtype).min
    x, y = (dense(np.array(row * repeats, dtype)) for row in ([-7, lowest], [2, -1]))
    assert (x // y).tolist() == [-4, lowest] * repeats
    assert (x % y).tolist() == [1, 0] * repeats


def test_infinity_times_zero_and_less_itself_is_nan(engine):
    x = dense(np.full(37, np.inf, np.float32))
    assert np.isnan((x * 0).numpy()).all()
    assert np.isnan((x - x).numpy()).all()


def test_relu_in_place_changes_its_input(engine, rng):
    values = random_values(rng, (3, 5, 17))
    x = place(rng, values)
    F.relu(x, inplace=True)
    assert_same(x, np.maximum(values, 0))
