"""Layouts, dtypes and sizes at which GPU kernels go wrong."""

import operator

import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F
from stridewise.backends.gpu import program
from tests.devices.families import FAMILIES
from tests.devices.support import assert_follows_the_cpu, assert_like_the_cpus
from tests.support import assert_same, random_values, special_values


def test_a_change_of_layout_moves_the_data(device):
    x = sw.arange(24, dtype=sw.float32, device=device).reshape(1, 2, 3, 4).to(layout="NHWC")
    assert x.physical().reshape(-1)[:4].tolist() == [0, 12, 1, 13]


def test_mixed_layouts_and_negative_strides(device, rng):
    def compute(a, b):
        last, turned = b.to(layout="NHWC"), a[:, ::-1, :, ::-1]
        return a + last, last + a, turned * last, turned.sum((0, 2)), a[0, 0, ::-1] @ b[0, 0].T

    assert_follows_the_cpu(compute, device, *random_values(rng, (2, 2, 35, 3, 11)))


def test_writes_that_overlap_their_source(device):
    x = sw.arange(1000, dtype=sw.float32, device=device)
    x[1:] = x[:-1]
    x[...] = x[::-1]
    assert x.tolist() == [*range(998, -1, -1), 0]


@pytest.mark.parametrize("dtype", [sw.float16, sw.bfloat16], ids=str)
def test_16_bit_floats_are_read_and_rounded_exactly(device, rng, dtype):
    every = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    anything = np.append(
        special_values(sw.float32), rng.integers(1 << 32, size=9999, dtype="u4").view("f4")
    )
    for values, goal in [(every, sw.float32), (anything, dtype)]:
        with np.errstate(all="ignore"):
            assert_same(sw.asarray(values, device=device).astype(goal), values.astype(goal))


def test_float64_is_rounded_to_float16_once(device):
    x = sw.asarray(np.full(2, 1 + 2**-11 + 2**-30), device=device)
    assert x.astype(sw.float16).tolist() == [1.0009765625] * 2


def test_float16_sums_do_not_stall(device):
    assert sw.ones((4000, 2), dtype=sw.float16, device=device).sum(0).tolist() == [4000, 4000]


def test_casts_to_integers_saturate(device):
    x = sw.asarray([np.nan, 1e30, -1e30, -1.9], device=device)
    assert x.astype(sw.int32).tolist() == [0, 2**31 - 1, -(2**31), -1]


@pytest.mark.parametrize("dtype", [sw.int8, sw.int16, sw.int32, sw.int64], ids=str)
def test_integer_division_that_overflows_wraps(device, dtype):
    least = int(np.iinfo(dtype).min)
    a, b = (sw.asarray(x, dtype, device=device) for x in ([-7, least], [2, -1]))
    assert ((a // b).tolist(), (a % b).tolist()) == ([-4, least], [1, 0])


@pytest.mark.parametrize("length", [33, 70, 300])
def test_extremes_find_a_nan_anywhere(device, rng, length):
    values = random_values(rng, (length, length))
    np.fill_diagonal(values, np.nan)
    x = sw.asarray(values, device=device)
    assert np.isnan(x.max(1).numpy()).all()
    assert np.isnan(x.min(1).numpy()).all()
    assert x.argmax(1).tolist() == list(range(length))


@pytest.mark.parametrize("shape", [(70000, 2, 2, 2), (2, 70000, 2, 2), (1, 2, 3000000, 1)], ids=str)
def test_axes_longer_than_a_grids(device, rng, shape):
    values = rng.integers(-9, 9, shape).astype(np.float32)
    x = sw.asarray(values, device=device)
    assert_same(x.to(layout="NHWC").physical(), values.transpose(0, 2, 3, 1))
    assert_same(x.sum(1), values.sum(1))
    assert x.sum().item() == values.sum(dtype=np.float64)


@pytest.mark.parametrize("name", ["map_tiles", "reduce_by_group", "contraction"])
def test_a_grid_smaller_than_the_work_does_it_all(device, monkeypatch, name):
    expected = FAMILIES[name]("cpu")
    monkeypatch.setattr(program, "_MOST_GROUPS", 1)
    with sw.Pool(device):  # so that no block still holds an earlier run's result
        assert_like_the_cpus(FAMILIES[name](device), expected, device)


def test_the_large_tile_of_a_product(device, rng):
    a, b = (rng.integers(-9, 9, shape).astype(np.float32) for shape in [(2051, 9), (9, 2050)])
    assert_same(sw.asarray(a, device=device) @ sw.asarray(b, device=device) + 0, a @ b + 0)


def test_empty_tensors(device):
    def compute(x):
        return x + 1, x.sum(0), x.T @ x, F.softmax(x, 1), x[[]], sw.concat([x, x.sum(0)[None]])

    assert_follows_the_cpu(compute, device, np.zeros((0, 3), np.float32))


def test_a_bad_index_raises_on_its_line_and_writes_nothing(device):
    x, indices = sw.ones((5, 7), device=device), sw.asarray([0, 5, 1], device=device)
    with pytest.raises(IndexError, match="index 5 is out of bounds"):
        x[indices]
    with pytest.raises(IndexError, match="index 5 is out of bounds"):
        x[indices] = sw.zeros((3, 7), device=device)
    assert_same(x, np.ones((5, 7), np.float32))


def test_a_shape_mistake_raises_on_its_line(device):
    with pytest.raises(sw.ShapeError, match=r"(?s)\(2, 3\).*\(4,\)"):
        sw.ones((2, 3), device=device) + sw.ones(4, device=device)


def test_python_numbers_keep_their_precision(device):
    time, small = 1700000001.5, sw.full(3, 2.0**-10, dtype=sw.float16, device=device)
    assert (sw.zeros(1, dtype=sw.float64, device=device) - [time]).tolist() == [-time]
    assert (small * 65536.0).tolist() == [64] * 3


@pytest.mark.parametrize("dtype", ["bool", "int8", "int64"])
def test_an_integer_divided_by_zero_is_an_error(device, dtype):
    x = sw.asarray([[7, 8, 9]], device=device)
    good, bad = (sw.asarray(y, dtype, device=device) for y in ([1, 1, 1], [1, 0, 1]))
    kernel = sw.kernel(lambda k, x, y: x[0, k.offset] // y[k.offset])
    assert kernel(x, good).tolist() == x.tolist()
    with pytest.raises(sw.DivisionError):
        kernel(x, bad, out=x)
    for function in (operator.ifloordiv, sw.compile(operator.ifloordiv)):
        function(x, good)
        for zero in (bad, sw.asarray(0)):
            with pytest.raises(sw.DivisionError):
                function(x, zero)
        assert x.tolist() == [[7, 8, 9]]


def test_the_unselected_branch_contributes_nothing(device):
    def loss(x):
        there = x.to(device)
        return sw.where(there > 0, sw.log(x).to(device)[[0, 1]] * sw.sqrt(there), 3 * there).sum()

    for gradient in (sw.grad(loss), sw.compile(sw.grad(loss))):
        assert gradient(sw.asarray([0.0, 1.0])).tolist() == [3, 1]


def test_numpy_cannot_write_to_its_copy(device):
    with pytest.raises(ValueError, match="read-only"):
        sw.ones(2, device=device).numpy()[0] = 5


@pytest.mark.parametrize(("dtype", "scale"), [("float32", 1e30), ("float64", 1e200)])
def test_a_norm_does_not_overflow(device, dtype, scale):
    x = sw.asarray([3 * scale, 4 * scale], dtype, device=device)
    assert sw.linalg.vector_norm(x).item() == pytest.approx(5 * scale)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "bfloat16", "float64", "complex64"])
def test_a_number_from_the_host_keeps_its_bits(device, rng, dtype):
    values = sw.asarray(random_values(rng, 4, getattr(sw, dtype)))
    x = sw.empty((4, 5), dtype=values.dtype, device=device)
    for row, value in zip(x, values, strict=True):
        row.copy_from(value)
    assert_same(x.to("cpu"), sw.broadcast_to(values[:, None], x.shape).copy())
