"""In-place operators, `out=`, `fill`, `copy_from` and `resize`, with and without overlap."""

import operator

import numpy as np
import pytest

import stridewise as sw
from tests.tensors.support import assert_same, counting, stored

# The view that is written, and the view of the same square that is read.
OVERLAPS = {
    "same": (lambda a: a, lambda a: a),
    "transposed": (lambda a: a, lambda a: a.T),
    "reversed": (lambda a: a, lambda a: a[::-1, ::-1]),
    "row behind": (lambda a: a[1:], lambda a: a[:-1]),
    "element behind": (lambda a: a[:, 1:], lambda a: a[:, :-1]),
    "element ahead": (lambda a: a[:, :-1], lambda a: a[:, 1:]),
    "first row": (lambda a: a, lambda a: a[0]),
    "first element": (lambda a: a, lambda a: a[0, 0]),
    "spread": (lambda a: a[::2], lambda a: a[: len(a) // 2]),
}


@pytest.mark.parametrize(
    "name",
    [
        "add",
        "sub",
        "mul",
        "floordiv",
        "mod",
        "pow",
        "and",
        "or",
        "xor",
        "lshift",
        "rshift",
        "matmul",
    ],
)
def test_in_place_operators_write_to_the_same_memory(name):
    update = getattr(operator, f"i{name}")
    array, other = counting(3, 3, dtype=np.int32), np.int32([[1, 2, 3]] * 3)
    expected = update(array.copy(), other)
    x = sw.asarray(array)
    assert update(x, sw.asarray(other)) is x
    np.testing.assert_array_equal(array, expected)


def test_in_place_operators_read_before_they_write(engine):
    a, v = sw.asarray([[1, 5], [7, 2]]), sw.asarray([1, 2, 3, 4])
    a += a.T
    v[1:] += v[:-1]
    assert (a.tolist(), v.tolist()) == ([[2, 12], [12, 4]], [1, 3, 5, 7])


@pytest.mark.parametrize("side", [6, 400], ids=["small", "threaded"])
@pytest.mark.parametrize("overlap", OVERLAPS)
@pytest.mark.parametrize("route", ["one tensor", "two imports", "export"])
def test_overlap_is_safe(side, overlap, route):
    written, read = OVERLAPS[overlap]
    for update in (operator.iadd, lambda out, source: operator.setitem(out, ..., source)):
        array, expected = counting(side, side), counting(side, side)
        update(written(expected), np.copy(read(expected)))
        x = sw.asarray(array) if route == "two imports" else stored(array)
        twin = {"one tensor": x, "two imports": sw.asarray(array), "export": sw.asarray(x.numpy())}
        update(written(x), read(twin[route]))
        assert_same(x, expected)


def test_overlap_between_dtypes_of_different_widths_is_safe(engine):
    memory = np.zeros(256, np.int32)
    narrow = memory.view(np.uint8)[:256]
    narrow[:] = range(256)
    sw.asarray(memory).copy_from(narrow)
    assert memory.tolist() == list(range(256))


def test_products_and_reductions_may_write_over_their_input(engine):
    array = counting(20, 20) % 5
    x = stored(array)
    sw.matmul(x, x, out=x)
    assert_same(x, array @ array)
    x = stored(array)
    sw.sum(x, 1, out=x[0])
    assert_same(x[0], array.sum(1))


def test_scattering_reads_its_values_and_indices_before_it_writes():
    x = sw.asarray([2, 0, 3, 1])
    x[x] = x[::-1]
    assert x.tolist() == [3, 2, 1, 0]


def test_out_keeps_its_layout_dtype_and_neighbours(engine):
    array = counting(2, 3, 4, 5)
    frame = sw.zeros((2, 3, 6, 10), dtype=sw.float64, layout="NHWC")
    out = frame[:, :, 1:5, ::-2]
    assert sw.multiply(stored(array), 2, out=out) is out
    expected = np.zeros(frame.shape)
    expected[:, :, 1:5, ::-2] = 2 * array
    assert_same(frame, expected)
    assert out.layout == "NHWC"


@pytest.mark.parametrize(
    ("other", "error"), [(0.5, sw.DTypeError), ([[1], [2]], sw.ShapeError), ("a", sw.DTypeError)]
)
def test_an_update_that_does_not_fit_changes_nothing(other, error):
    x = sw.arange(3)
    with pytest.raises(error):
        x += other
    assert_same(x, np.arange(3))


def test_fill_sets_a_view_and_nothing_else(engine):
    x, expected = stored(counting(4, 6)), counting(4, 6)
    view = x[::-2, 1::2]
    assert view.fill(x[3, 1]) is view
    expected[::-2, 1::2] = expected[3, 1]
    assert_same(x, expected)
    with pytest.raises(sw.ShapeError, match="copy_from"):
        x.fill([1, 2, 3, 4, 5, 6])


def test_copy_from_broadcasts_casts_and_keeps_the_layout(engine):
    x = sw.zeros((2, 3, 4, 5), dtype=sw.uint8, layout="NHWC")
    assert x.copy_from(np.float32([-1, 2.9, 300]).reshape(3, 1, 1)) is x
    assert_same(x, np.broadcast_to(np.uint8([0, 2, 255]).reshape(3, 1, 1), x.shape))
    assert x.layout == "NHWC"


@pytest.mark.parametrize("shape", [(3, 2, 5, 4), (1, 2, 2, 2), (3, 3, 4, 5), (7,), (), (0, 2)])
def test_resize_keeps_leading_elements_and_adds_zeros(shape):
    x, expected = stored(counting(2, 3, 4, 5), "NHWC"), counting(2, 3, 4, 5).copy()
    x.resize(shape)
    expected.resize(shape, refcheck=False)
    assert_same(x, expected)
    assert x.layout == ("NHWC" if len(shape) == 4 else tuple(range(len(shape))))


def test_resize_leaves_earlier_views_valid_and_the_name_in_place():
    x = sw.asarray([1, 2, 3], name="counts")
    view, exported = x[1:], x.numpy()
    x.resize(2, 2)
    x += 10
    assert (x.tolist(), x.name) == ([[11, 12], [13, 10]], "counts")
    assert (view.tolist(), exported.tolist()) == ([2, 3], [1, 2, 3])


@pytest.mark.parametrize("part", [sw.real, sw.imag, np.real, np.imag])
def test_a_write_to_a_part_of_complex_numbers_is_refused_rather_than_lost(part):
    with pytest.raises(sw.ReadOnlyError, match="real parts"):
        part(sw.asarray([1 + 2j]))[0] = 5
