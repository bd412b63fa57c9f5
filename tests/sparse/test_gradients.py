"""Gradients of the stored values and of the dense side, eager and compiled."""

import tracemalloc

import numpy as np
import pytest

import stridewise as sw
from tests.gradients.support import assert_gradients
from tests.gradients.test_finite_differences import along_random_direction, gradients_of
from tests.sparse.support import assert_dense, assert_sparse, twins

KEYS = [7, 0, 1, 2, 3, 5, 7, 14, 23]  # out of order, with a duplicate and a full row
CASES = {
    "sparse @ dense": lambda x, y: x @ y.mT,
    "dense @ sparse": lambda x, y: y[0].T @ x,
    "sparse @ sparse": lambda x, y: x[0] @ (x * y)[0].T,
    "complex products": lambda x, y: abs((x * (y + 1j)) @ (y.mT - 2j) + 1),
    "scaling": lambda x, y: x * y[0] / (y[1, 0] ** 2 + 1),
    "sums": lambda x, y: x + x[::-1] * x.sum(0) - y,
    "from_dense": lambda x, y: sw.sparse.from_dense(y) * x.permute(0, 2, 1).reshape(2, 3, 4),
    "elements": lambda x, y: x[[0, 1, 1], [1, 0, 1], [3, 2, 0]] * x[0, 0, 1] * y[0, 0, 0],
    "reductions": lambda x, y: (x * y).max(2) + x.min(2) + x.prod(2) + x.mean(2) + x.std(2),
}


@pytest.mark.parametrize("name", CASES)
def test_first_and_second_derivatives(rng, name):
    def loss(values, dense):
        result = CASES[name](sw.sparse.from_keys(KEYS, values, (2, 3, 4)), dense)
        return sw.sin(result if isinstance(result, sw.Tensor) else result.to_dense()).sum()

    arrays = [rng.normal(size=len(KEYS)), rng.normal(size=(2, 3, 4))]
    for function in (loss, along_random_direction(rng, loss, arrays)):
        assert_gradients(rng, function, arrays, gradients_of(function)(*map(sw.asarray, arrays)))


def test_the_backward_pass_never_builds_the_matrix():
    size, coords = 200_000, np.arange(20).reshape(2, 10) * 9999
    tracemalloc.start()
    try:
        with sw.Pool(limit=100_000_000):
            values, dense = sw.ones(10), sw.ones((size, 4))
            values.requires_grad = dense.requires_grad = True
            (sw.sparse.coo(coords, values, (size, size)) @ dense).sum().backward()
        assert tracemalloc.get_traced_memory()[1] < 100_000_000
    finally:
        tracemalloc.stop()
    assert values.grad.tolist() == [4] * 10
    assert dense.grad.sum() == dense.grad[coords[1]].sum() == 40


def test_an_optimizer_trains_the_stored_values(rng):
    x, goal = twins(rng, (5, 4))
    x.values, x.requires_grad = 0, True
    optimizer = sw.optim.SGD([x.values], lr=0.25)
    for _ in range(40):
        optimizer.zero_grad()
        sw.square(x @ np.eye(4) - goal).sum().backward()
        optimizer.step()
    assert_sparse(x, goal)
    x.grad = x.detach()
    assert_sparse(x.grad, goal)
    x.grad = None
    assert x.values.grad is None


def test_no_write_loses_a_gradient():
    x, number = sw.sparse.from_dense([1.0, 0.0]), sw.asarray(3.0)
    number.requires_grad = True
    with pytest.raises(sw.GradientError, match="lose its gradient"):
        x[1] = number
    x[0] = number
    (x * x).sum().backward()
    assert number.grad == 6
    for change in (x.clear, lambda: x.__setitem__(1, 2), lambda: x.__iadd__(x[::-1])):
        with pytest.raises(sw.GradientError, match="require gradients"):
            change()
    assert_sparse(x, [3, 0])


def test_a_compiled_step_has_the_eager_gradients(rng):
    x, array = twins(rng, (30, 20), dtype=np.float32)
    step = sw.compile(sw.grad(lambda values, y: sw.square(x.with_values(values) @ y).sum(), (0, 1)))
    for scale in (1, 2):
        a, b = scale * array, rng.integers(-2, 3, (20, 9)).astype(np.float32)
        of_values, of_dense = step(scale * x.values, b)
        assert_dense(of_values, (2 * a @ b @ b.T)[a != 0])
        assert_dense(of_dense, 2 * a.T @ a @ b)
    assert_dense(x @ b, array @ b)  # with the index that was made during the trace


def test_a_compiled_function_sees_every_change():
    x = sw.sparse.from_dense(sw.eye(2))
    row_sums = sw.compile(lambda ones: x @ ones)
    x[1, 0] = 2
    for index, expected in [((0, 0), [5, 3]), ((1, 1), [5, 7]), ((0, 1), [10, 7])]:
        x[index] = 5
        assert row_sums(sw.ones(2)).tolist() == expected
    x.clear()
    assert row_sums(sw.ones(2)).tolist() == [0, 0]
