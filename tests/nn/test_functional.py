"""Padding, look-ups, dropout and attention."""

import math

import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F
from tests.nn.twins import assert_near, assert_twins, leaf


@pytest.fixture
def agree(torch):
    def check(name, arrays, *args, tolerance=1e-10, **options):
        def calling(library):
            return lambda *inputs: getattr(library, name)(*inputs, *args, **options)

        assert_twins(torch, calling(F), calling(torch.nn.functional), *arrays, tolerance=tolerance)

    return check


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
@pytest.mark.parametrize(
    ("shape", "amounts"),
    [
        ((2, 3, 4, 5), (1, 2, 3, 0)),
        ((2, 3, 4, 5), (4, 4, 0, 3)),
        ((2, 3, 4, 5), (-1, 2, 1, -2)),
        ((2, 3, 4, 5), (-1, -1, 0, 0)),
        ((2, 3, 4, 5), (0, 0, 0, 0)),
        ((2, 3, 5), (2, 1)),
        ((1, 2, 3, 3, 4), (1, 1, 2, 0, 0, 1)),
    ],
)
def test_pad(agree, rng, shape, amounts, mode):
    agree("pad", [rng.standard_normal(shape)], amounts, mode, 1.5 if mode == "constant" else None)


def test_a_mirror_sees_what_is_cropped(agree, rng):
    agree("pad", [rng.standard_normal((1, 2, 5))], (-3, 3), "reflect")


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("constant", [0, 0, 1, 2, 3, 0]),
        ("reflect", [3, 2, 1, 2, 3, 2]),
        ("replicate", [1, 1, 1, 2, 3, 3]),
        ("circular", [2, 3, 1, 2, 3, 1]),
    ],
)
def test_pad_by_example_and_in_new_memory(mode, expected):
    x = sw.asarray([1, 2, 3])
    assert F.pad(x, (2, 1), mode).tolist() == expected
    for amounts in [(0, 0), (-1, 0), ()]:
        F.pad(x, amounts, mode).fill(9)
    assert x.tolist() == [1, 2, 3]


@pytest.mark.parametrize("padding_idx", [None, 2, -1])
@pytest.mark.parametrize("indices", [4, [2, 2, 0, 4], [[1, 2, 1], [4, 0, 2]]], ids=str)
def test_embedding(agree, rng, indices, padding_idx):
    agree("embedding", [np.array(indices), rng.standard_normal((5, 3))], padding_idx)


def test_one_hot():
    assert F.one_hot([[2], [0]]).tolist() == [[[0, 0, 1]], [[1, 0, 0]]]
    wide = F.one_hot(sw.asarray([1], dtype=sw.uint8), 300)
    assert (wide.shape, wide.dtype, wide.sum().item()) == ((1, 300), sw.int64, 1)


@pytest.mark.parametrize(
    "call",
    [
        lambda indices: F.embedding(indices, sw.ones((5, 2))),
        lambda indices: F.one_hot(indices, 5),
        lambda indices: F.nll_loss(sw.ones((2, 5)), indices),
        lambda indices: F.cross_entropy(sw.ones((2, 5)), indices),
    ],
)
@pytest.mark.parametrize(("wrong", "dtype"), [(5, "int32"), (-1, "int8"), (2**64 - 100, "uint64")])
def test_an_index_out_of_range_is_named(call, wrong, dtype, engine):
    with pytest.raises(sw.BoundsError, match=f" {wrong} is out of range: there are 5"):
        call(np.array([0, wrong], dtype))


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_dropout_zeroes_a_share_and_scales_the_rest(layout):
    x = sw.nn.Parameter(sw.ones((4, 5, 10, 20), layout=layout))
    sw.random.seed(0)
    y = F.dropout(x, 0.75)
    y.sum().backward()
    assert set(y.detach().numpy().flat) == {0, 4}
    assert (y == 0).mean().item() == pytest.approx(0.75, abs=0.03)
    assert (x.grad.tolist(), y.layout, x.grad.layout) == (y.tolist(), layout, layout)
    assert F.dropout(x, 0.75).tolist() != y.tolist()
    sw.random.seed(0)
    assert F.dropout(sw.ones(x.shape), 0.75).tolist() == y.tolist()


def test_dropout_at_its_limits():
    x = sw.ones(3)
    assert F.dropout(x, 0) is x
    assert F.dropout(x, training=False) is x
    assert F.dropout(x, 1, inplace=True) is x
    assert x.tolist() == [0, 0, 0]


@pytest.mark.parametrize("p", [1, 2, 3.5, math.inf])
@pytest.mark.parametrize("dim", [1, -1, (2, 3)], ids=str)
def test_normalize_with_a_zero_vector(agree, rng, p, dim):
    x = rng.standard_normal((2, 3, 4, 5))
    x[0] = 0
    agree("normalize", [x], p, dim, 1e-3)


def test_normalize_does_not_overflow_in_half_precision():
    unit = F.normalize(sw.asarray([[3000, 4000]], dtype=sw.float16))
    np.testing.assert_array_equal(unit, np.float16([[0.6, 0.8]]), strict=True)


def test_tanh(agree, rng):
    agree("tanh", [rng.standard_normal((2, 3, 4, 5))])


@pytest.fixture
def qkv(rng):
    return [rng.standard_normal((2, 3, *sizes)) for sizes in [(4, 6), (5, 6), (5, 7)]]


@pytest.mark.parametrize("options", [{}, {"is_causal": True}, {"scale": 0.3}], ids=str)
def test_attention(agree, qkv, options):
    agree("scaled_dot_product_attention", qkv, **options)


@pytest.mark.parametrize("shape", [(4, 5), (2, 1, 4, 5)], ids=str)
@pytest.mark.parametrize("as_floats", [False, True])
def test_attention_with_a_mask_that_blinds_one_query(agree, rng, qkv, shape, as_floats):
    allowed = rng.random(shape) < 0.7
    allowed[..., 1, :] = False
    mask = np.where(allowed, rng.standard_normal(shape), -np.inf) if as_floats else allowed
    agree("scaled_dot_product_attention", [*qkv, mask])


def test_causal_attention_over_equal_keys_is_a_running_mean():
    blank, values = sw.zeros((3, 2), dtype=sw.float16), np.float16([[3], [5], [10]])
    mixed = F.scaled_dot_product_attention(blank, blank, values, is_causal=True)
    assert (mixed.tolist(), mixed.dtype) == ([[3], [4], [6]], sw.float16)


def test_attention_drops_weights():
    sw.random.seed(0)
    blank = sw.zeros((8, 2))
    weights = F.scaled_dot_product_attention(blank, blank, sw.eye(8), dropout_p=0.5)
    assert set(weights.numpy().flat) == {0, 0.25}


@pytest.mark.parametrize(
    "call",
    [
        lambda f, x: f.pad(x, (1, 2, -1, 1)),
        lambda f, x: f.pad(x, (1, 2, 0, 1), "replicate"),
        lambda f, x: f.interpolate(x, scale_factor=2),
        lambda f, x: f.scaled_dot_product_attention(x, x, x, is_causal=True),
    ],
)
def test_generated_kernels_agree_too(torch, rng, kernels, call):
    x = rng.standard_normal((2, 3, 4, 5), np.float32)
    assert_near(call(F, leaf(x)), call(torch.nn.functional, torch.tensor(x)), 1e-5)


X = np.ones((1, 2, 3, 4), np.float32)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: F.pad(X, (1, 2, 3)), "(1, 2, 3)"),
        (lambda: F.pad(X, (1, 1), "edge"), "'edge'"),
        (lambda: F.pad(X, (-3, -2)), "crops more"),
        (lambda: F.pad(X, (4, 0), "reflect"), "reflect padding of 4"),
        (lambda: F.pad(X, (0, 5), "circular"), "circular padding of 5"),
        (lambda: F.pad(X, (1, 1), "reflect", 2), "value 2"),
        (lambda: F.embedding([0.0], X[0, 0]), "float32"),
        (lambda: F.embedding([0], X), "(1, 2, 3, 4)"),
        (lambda: F.embedding([0], X[0, 0], 3), "padding_idx 3"),
        (lambda: F.one_hot([1], 0), "not 0"),
        (lambda: F.one_hot([-2]), "-2"),
        (lambda: F.dropout(X, 1.5), "1.5"),
        (lambda: F.dropout([1, 2]), "int64"),
        (lambda: F.normalize(X, 0), "not 0"),
        (lambda: F.scaled_dot_product_attention(X, X.mT, X), "(1, 2, 4, 3)"),
        (lambda: F.scaled_dot_product_attention(X, X, X, X > 0), "attn_mask (1, 2, 3, 4)"),
        (lambda: F.scaled_dot_product_attention(X, X, X, [1, 0, 1]), "int64"),
        (lambda: F.scaled_dot_product_attention(X, X, X, True, is_causal=True), "not both"),
        (lambda: F.scaled_dot_product_attention(X, X, X, key_length=4), "the 3 keys, not 4"),
        (lambda: F.scaled_dot_product_attention(X, X, X, key_length=[-1]), "keys, not -1"),
        (lambda: F.scaled_dot_product_attention(X, X, X, key_length=2.0), "integers"),
        (lambda: F.scaled_dot_product_attention(X, X, X, key_length=[1, 2]), "(2, 1) does not"),
        (lambda: F.scaled_dot_product_attention(X, X, X, key_length=[[[1]]]), "2 batch axes"),
        (lambda: F.scaled_dot_product_attention(X[:, :1], X, X, enable_gqa=True), "must divide"),
    ],
)
def test_bad_arguments_are_named(call, words):
    with pytest.raises(sw.Error) as caught:
        call()
    assert words in str(caught.value)
