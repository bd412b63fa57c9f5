"""Making tensors from nothing, and from Python's numbers and sequences."""

import numpy as np
import pytest

import stridewise as sw
from tests.runtime.children import run_python
from tests.tensors.support import assert_same, counting


@pytest.mark.parametrize("shape", [(), 3, (0,), (2, 0, 3), [2, 3], (1, 2) * 4, (70, 300)])
def test_filled_tensors_match_numpy(shape):
    assert_same(sw.zeros(shape), np.zeros(shape, np.float32))
    assert_same(sw.ones(shape, dtype=sw.int16), np.ones(shape, np.int16))
    assert_same(sw.full(shape, -2.5), np.full(shape, -2.5, np.float32))
    assert sw.empty(shape).shape == np.empty(shape).shape


@pytest.mark.parametrize("make", [sw.empty, sw.zeros, sw.ones])
def test_a_shape_is_logical_and_strides_are_bytes(make):
    x = make((2, 3, 4, 5), dtype=sw.float16, layout="NHWC", device="cpu")
    assert (x.shape, x.strides) == ((2, 3, 4, 5), (120, 2, 30, 6))
    assert (x.ndim, x.size, x.itemsize, x.nbytes, x.device) == (4, 120, 2, 240, "cpu")
    assert x.is_dense
    assert x.writable


@pytest.mark.parametrize(
    ("make", "value"), [(sw.zeros_like, 0), (sw.ones_like, 1), (sw.empty_like, None)]
)
def test_likes_are_dense_and_writable_whatever_their_model(make, value):
    model = sw.broadcast_to(sw.ones((3, 4, 5), dtype=sw.int8, layout="HWC")[::-1], (2, 3, 4, 5))
    x = make(model)
    assert (x.dtype, x.layout, x.strides, x.writable) == (sw.int8, "NHWC", (60, 1, 15, 3), True)
    assert value is None or (x.numpy() == value).all()
    other = make(model, dtype=sw.float64, layout="NCHW")
    assert (other.dtype, other.layout) == (sw.float64, "NCHW")


def test_full_like_keeps_the_dtype_and_full_keeps_the_sign_of_zero():
    assert_same(sw.full_like(sw.zeros(2, dtype=sw.int8), 2.7), np.int8([2, 2]))
    assert np.signbit(sw.full(2, -0.0).numpy()).all()


@pytest.mark.parametrize("bounds", [(5,), (0,), (-3,), (2, 9), (9, 2), (9, -4, -3), (0, 10, 20)])
def test_arange_of_integers_matches_range(bounds):
    assert_same(sw.arange(*bounds), np.array(range(*bounds), np.int64))
    assert_same(sw.arange(*bounds, dtype=sw.float16), np.array(range(*bounds), np.float16))


def test_arange_is_exact_at_the_ends_of_a_dtype():
    assert sw.arange(2**63 - 2, 2**63).tolist() == [2**63 - 2, 2**63 - 1]
    assert sw.arange(2**64 - 2, 2**64, dtype=sw.uint64).tolist() == [2**64 - 2, 2**64 - 1]
    assert sw.arange(255, -1, -255, dtype=sw.uint8).tolist() == [255, 0]
    with pytest.raises(sw.RangeError, match="256"):
        sw.arange(257, dtype=sw.uint8)


def test_arange_of_floats_does_not_accumulate_error():
    assert_same(sw.arange(0, 1000, 0.1), (np.arange(10_000) * 0.1).astype(np.float32))


def test_linspace_reaches_its_end_unless_told_not_to():
    assert_same(sw.linspace(0, 1, 5), np.float32([0, 0.25, 0.5, 0.75, 1]))
    assert_same(sw.linspace(1, 0, 4, endpoint=False, dtype=sw.float64), [1, 0.75, 0.5, 0.25])
    assert_same(sw.linspace(0, 2j, 3), np.complex64([0, 1j, 2j]))
    assert sw.linspace(3, 4, 1).tolist() == [3]
    assert sw.linspace(3, 4, 0).shape == (0,)


@pytest.mark.parametrize("sizes", [(0,), (3,), (2, 5), (5, 2), (3, 0)])
def test_eye_matches_numpy_on_every_diagonal(sizes):
    for k in range(-6, 7):
        assert_same(sw.eye(*sizes, k=k), np.eye(*sizes, k=k, dtype=np.float32))


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ([], np.zeros(0, np.float32)),
        ([[], []], np.zeros((2, 0), np.float32)),
        (((1, 2), [3, 4]), np.int64([[1, 2], [3, 4]])),
        (range(3), np.int64([0, 1, 2])),
        ([1, 2.5, True], np.float32([1, 2.5, 1])),
        ([1j, 2**70], np.complex64([1j, 2.0**70])),
        ([np.ones(2), np.zeros(2)], np.float64([[1, 1], [0, 0]])),
    ],
)
def test_sequences_become_tensors(data, expected):
    assert_same(sw.asarray(data), expected)


def test_python_floats_reach_float64_unrounded():
    assert sw.asarray([0.1], sw.float64).tolist() == [0.1]
    assert sw.full((), 0.1, dtype=sw.float64).item() == 0.1


@pytest.mark.parametrize("name", ["bool", "int8", "float64", "bfloat16"])
@pytest.mark.parametrize("shape", [(3,), (3, 2)])
def test_a_list_of_tensors_is_stacked(name, shape):
    array = counting(*shape, dtype=getattr(sw, name))
    assert_same(sw.asarray(list(sw.asarray(array))), array)


def test_a_list_that_contains_itself_is_refused():
    code = """
        nested = []
        nested.append(nested)
        try:
            sw.asarray(nested)
        except sw.Error:
            print("refused")
    """
    assert run_python(code, limit=15) == "refused"
