"""Matrix products, through NumPy and through the generated kernels."""

import numpy as np
import pytest

import stridewise as sw
from tests.sparse.support import assert_dense, assert_sparse, holed, twins

SHAPES = [
    ((5, 7), (7, 3)), ((5, 7), (7,)), ((7,), (7, 3)), ((7,), (7,)), ((2, 5, 7), (7, 3)),
    ((5, 7), (2, 7, 3)), ((2, 5, 7), (2, 7, 3)), ((4, 1, 2, 5, 7), (3, 2, 7, 3)),
    ((3, 2, 5, 7), (4, 1, 2, 7, 1)), ((7,), (2, 7, 3)), ((2, 5, 7), (7,)), ((0, 7), (7, 3)),
    ((5, 0), (0, 3)), ((5, 7), (7, 0)), ((0, 5, 7), (1, 7, 3)),
]  # fmt: skip


@pytest.mark.parametrize("shapes", SHAPES, ids=str)
def test_shapes_are_those_of_dense_products(rng, engine, shapes):
    (x, a), (y, b) = (twins(rng, shape) for shape in shapes)
    for product in (x @ b, x @ sw.asarray(b), a @ y, sw.asarray(a) @ y):
        assert_dense(product, a @ b)
        assert product.layout.order == tuple(range(product.ndim))
    if max(a.ndim, b.ndim) <= 2:
        (assert_sparse if a.ndim + b.ndim > 2 else assert_dense)(x @ y, a @ b)


@pytest.mark.parametrize(
    ("left", "right"),
    [("int8", "int8"), ("int32", "float32"), ("bfloat16",) * 2, ("bool",) * 2, ("complex64", "f8")],
)
def test_dtypes_are_those_of_dense_products(rng, engine, left, right):
    a, b = sw.asarray(holed(rng, (6, 9)), left), sw.asarray(holed(rng, (9, 35), 0.8), right)
    product, expected = sw.sparse.from_dense(a) @ b, a.astype("c16") @ b.astype("c16")
    assert product.dtype == sw.result_type(a, b)
    assert product.tolist() == (expected != 0 if left == "bool" else expected).tolist()


def uneven(rng, rows=700, columns=1300):
    """Return a matrix with runs of empty rows, and rows too long for one run of additions."""
    array = holed(rng, (rows, columns), 0.01, np.float32)
    array[:20] = array[100:650] = array[-3:] = 0
    array[[30, 31, 660]] = holed(rng, (3, columns), 0.9)
    return array


def test_every_strip_and_piece_of_the_kernels(rng):
    a, b = uneven(rng), holed(rng, (1300, 255), 1, np.float32)
    x, dense, weights = sw.sparse.from_dense(a), sw.asarray(b), holed(rng, (700, 255), 1, "f4")
    for view in (np.s_[:, ::-1], np.s_[::-1, 3:200]):
        assert_dense(x @ dense[view], a @ b[view])
    x.requires_grad = dense.requires_grad = True
    product = x @ dense
    product.backward(weights)
    assert_dense(product, a @ b)
    assert_dense(dense.grad, a.T @ weights)
    assert_sparse(x.grad, np.where(a, weights @ b.T, 0))


def test_bits_do_not_depend_on_the_thread_count(rng):
    x = sw.sparse.from_dense(uneven(rng) * rng.random((700, 1300), np.float32))
    dense, before, results = rng.random((1300, 70), np.float32), sw.get_num_threads(), set()
    gradient = sw.grad(lambda values: sw.square(x.with_values(values) @ dense).sum())
    try:
        for threads in (1, 2, 5):
            sw.set_num_threads(threads)
            results.add((x @ dense).numpy().tobytes() + gradient(x.values).numpy().tobytes())
    finally:
        sw.set_num_threads(before)
    assert len(results) == 1


def test_long_sums_stay_accurate():
    count, tenth = 300_000, float(np.float32(0.1))
    row = sw.sparse.from_dense(sw.full((1, count), tenth))
    assert (row @ sw.ones(count)).item() == pytest.approx(count * tenth, rel=1e-5)
    one = sw.sparse.from_dense([[1.0]])
    one.requires_grad = True
    (one @ sw.full((1, count), tenth)).backward(sw.ones((1, count)))
    assert one.values.grad.item() == pytest.approx(count * tenth, rel=1e-5)


@pytest.mark.parametrize("shape", [(), (2,), (2, 3), (3, 3, 1)])
def test_shapes_that_do_not_fit_are_refused(shape):
    with pytest.raises(sw.ShapeError):
        sw.sparse.zeros((2, 2, 3)) @ sw.ones(shape)


def test_two_sparse_stacks_are_refused():
    with pytest.raises(sw.ShapeError, match="matrices or vectors"):
        sw.sparse.zeros((2, 3, 3)) @ sw.sparse.zeros((3, 3))
