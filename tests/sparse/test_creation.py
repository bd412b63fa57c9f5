"""Making sparse tensors, and handing them on."""

import copy
import pickle
import sys

import numpy as np
import pytest
import scipy.sparse

import stridewise as sw
from tests.sparse.support import assert_sparse, holed, twins

DTYPES = ["bool", "uint8", "int64", "float16", "bfloat16", "float8_e4m3fn", "float64", "complex64"]


def test_coordinates_in_any_order_give_sorted_keys():
    x = sw.sparse.coo([[2, 0, 1], [3, 1, 0]], [0.125, 3.0, -5.5], (3, 4))
    assert (x.shape, x.ndim, x.size, x.nnz, x.density) == ((3, 4), 2, 12, 3, 0.25)
    assert (x.dtype, x.keys.dtype, x.device, x.name) == (sw.float32, sw.int64, "cpu", None)
    assert x.keys.tolist() == [1, 4, 11]
    assert x.values.tolist() == [3.0, -5.5, 0.125]
    assert x.coords.tolist() == [[0, 1, 2], [1, 0, 3]]


def test_no_result_depends_on_duplicates_being_merged():
    x = sw.sparse.coo([[0, 0], [1, 1]], [5.0, -2.0], (2, 3))
    assert (x.nnz, x.to_dense()[0, 1], abs(x)[0, 1], (x**2)[0, 1], x.max()) == (1, 3, 3, 9, 3)
    assert (x.T @ sw.asarray([2.0, 7.0])).tolist() == [0, 6, 0]


def test_many_duplicates_are_summed_accurately():
    assert sw.sparse.from_keys([3] * 4000, np.ones(4000, np.float16), 5)[3] == 4000


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_can_be_stored_and_moved(rng, dtype):
    array = np.abs(holed(rng, (3, 4, 5))).astype(sw.zeros((), dtype=dtype).dtype)
    x = sw.sparse.from_dense(sw.asarray(array, layout="HWC"))
    assert (x.dtype, x.nnz) == (array.dtype, np.count_nonzero(array))
    x[0, 0, 0] = array[0, 0, 0] = x[2, 3, 4] = array[2, 3, 4] = 1
    assert x.T.to_dense().numpy().tobytes() == array.T.tobytes()
    assert x[[0, 1], 0, 0].numpy().tobytes() == array[:2, 0, 0].tobytes()


@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (0, 3, 2), (1, 1)])
def test_degenerate_shapes(shape):
    x = sw.sparse.from_dense(np.ones(shape))
    assert_sparse(x.T + x.T, 2 * np.ones(shape).T)
    assert_sparse(sw.sparse.coo([], [], shape), np.zeros(shape))
    assert x.sum() == x.nnz == x.density


def test_nan_is_stored_and_minus_zero_is_not():
    assert sw.sparse.from_dense([0.0, np.nan, -0.0, np.inf]).keys.tolist() == [1, 3]


def test_the_largest_shapes_work_and_larger_ones_are_refused():
    rows, columns = 2**32 - 1, 2**31
    x = sw.sparse.coo(np.uint32([[rows - 1, 0], [columns - 1, 5]]), [2.0, 3.0], (rows, columns))
    assert x.keys.tolist() == [5, rows * columns - 1]
    assert (x[-1, -1], x.T[5, 0], x.sum(0)[5], x[::-1][0, -1], (x * x).max()) == (2, 3, 3, 2, 9)
    assert (x.T @ x).coords.tolist() == [[5, columns - 1]] * 2
    with pytest.raises(sw.ShapeError, match="too large for 64-bit keys"):
        sw.sparse.zeros((2**32, 2**31))
    with pytest.raises(sw.ShapeError, match="too large for 64-bit keys"):
        x @ x.T


@pytest.mark.parametrize(
    ("coords", "values", "error", "words"),
    [
        ([[2], [0]], [1], sw.BoundsError, "coordinate 2 .* axis 0"),
        ([[1], [-1]], [1], sw.BoundsError, "coordinate -1 .* axis 1"),
        (np.uint64([[2**63], [0]]), [1], sw.BoundsError, str(2**63)),
        ([[0.5], [0]], [1], sw.DTypeError, "must be integers"),
        ([[0, 1]] * 3, [1, 2, 3], sw.ShapeError, r"\(2, nnz\), not \(3, 2\)"),
        ([[0], [0]], [1, 2], sw.ShapeError, r"\(1,\) and \(2,\)"),
    ],
)
def test_bad_entries_are_refused(coords, values, error, words):
    with pytest.raises(error, match=words):
        sw.sparse.coo(coords, values, (2, 3))


def test_a_key_beyond_the_shape_is_refused():
    with pytest.raises(sw.BoundsError, match="key 6"):
        sw.sparse.from_keys([6], [1], (2, 3))


def test_nothing_that_users_hold_can_change_the_structure(kernels):
    keys, values = np.array([1, 2]), np.float32([5, 7])
    x = sw.sparse.from_keys(keys, values, (2, 2))
    keys[:] = values[:] = 10**9
    for exposed in (x.keys, x.coords):
        with pytest.raises(sw.ReadOnlyError):
            exposed[0] = 10**9
        exposed._array[...] = 10**9  # as a library might that ignores read-only memory
    assert (x @ sw.ones(2)).tolist() == [5, 7]
    x.values.resize(1)
    with pytest.raises(sw.ShapeError, match="resized"):
        x @ sw.ones(2)


@pytest.mark.parametrize("format", ["coo", "csr", "csc", "bsr", "dia", "dok", "lil"])
def test_from_every_scipy_format(rng, format):
    array = holed(rng, (4, 6))
    assert_sparse(sw.sparse.from_scipy(scipy.sparse.coo_matrix(array).asformat(format)), array)


@pytest.mark.parametrize("shape", [(5,), (4, 6), (2, 3, 4)])
def test_to_scipy_and_back(rng, shape):
    x, array = twins(rng, shape, dtype=np.int16)
    theirs = x.to_scipy()
    np.testing.assert_array_equal(theirs.toarray(), array, strict=True)
    back = sw.sparse.from_scipy(theirs)
    theirs.data[:] = 0
    assert_sparse(x, array)
    assert_sparse(back, array)


def test_what_scipy_cannot_take_is_refused(monkeypatch):
    x = sw.sparse.from_dense([1.0])
    with pytest.raises(sw.DTypeError, match="float16"):
        x.astype(sw.float16).to_scipy()
    with pytest.raises(sw.DTypeError, match="from_dense"):
        sw.sparse.from_scipy(np.ones(2))
    x.requires_grad = True
    with pytest.raises(sw.GradientError, match="detach"):
        x.to_scipy()
    monkeypatch.setitem(sys.modules, "scipy.sparse", None)
    with pytest.raises(ImportError, match=r"\.\[scipy\]"):
        x.to_scipy()


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x, 5))]
)
def test_copies_and_pickles_keep_everything_and_share_nothing(duplicate):
    x = sw.sparse.from_dense([0.0, 2.0, 0.0])
    x[2] = 4
    x.name, x.requires_grad = "edges", True
    y = duplicate(x)
    assert (y.name, y.requires_grad, y.values.is_leaf) == ("edges", True, True)
    x.detach().values.fill(9)
    assert_sparse(y, [0, 2, 4])


@pytest.mark.parametrize("damage", [{"version": 2}, {"keys": [1, 0]}, {"keys": [0, 2]}])
def test_a_pickle_that_we_cannot_trust_is_refused(damage):
    x = sw.sparse.from_dense([1, 2])
    with pytest.raises(sw.FormatError):
        x.__setstate__(x.__getstate__() | damage)


def test_repr_lists_the_entries():
    x = sw.sparse.coo([[0, 10], [1, 2]], [3.0, -0.1], (11, 4))
    x.name = "a\x1b"
    assert repr(x).splitlines() == [
        r"SparseTensor(shape=(11, 4), nnz=2, dtype=float32, device=cpu, name='a\x1b')",
        "  [0, 1]   3.0",
        "  [10, 2]  -0.1",
    ]
    assert "2 stored" in x._repr_html_()
    lines = str(sw.sparse.from_keys(sw.arange(1000), sw.arange(1000), 10**15)).splitlines()
    assert (len(lines), lines[4], lines[-1]) == (8, "  ...", "  [999]  999")


@pytest.mark.parametrize(
    "function",
    [
        np.asarray,
        np.exp,
        np.sum,
        np.add.reduce,
        sw.asarray,
        sw.exp,
        sw.sum,
        sw.ones(2).copy_from,
    ],
)
def test_dense_functions_refuse_and_name_the_way_out(function):
    with pytest.raises(sw.Error, match=r"to_dense\(\)"):
        function(sw.sparse.from_dense([0.0, 1.0]))


def test_safetensors_keeps_a_sparse_tensor_among_dense_ones(tmp_path):
    x = sw.sparse.zeros((10**9, 10**9), dtype=sw.bfloat16)
    x[-1, 5] = 3
    sw.save(tmp_path / "x.safetensors", {"links": x, "bias": sw.ones(2)})
    y = sw.load_all(tmp_path / "x.safetensors")["links"]
    assert (y.shape, y.dtype, y.nnz, y[-1, 5]) == (x.shape, x.dtype, 1, 3)
