"""Gradients use the values that the forward pass saw, whoever shares the memory."""

import pickle

import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F
from tests.gradients.support import leaf


@sw.custom_gradient(lambda grad, out, w, a: (grad * a, None))
def custom(w, a):
    return w * a


@sw.custom_gradient(lambda grad, out, w, held: grad * held["a"])
def by_keyword(w, held):
    return w * held["a"]


PRODUCTS = {
    "array": lambda w, a: w * a,
    "compiled": sw.compile(lambda w, a: w * a),
    "custom": custom,
    "custom, of a tensor": lambda w, a: custom(w, sw.asarray(a)),
    "custom, by keyword": lambda w, a: by_keyword(w, held={"a": a}),
    "custom, compiled": sw.compile(lambda w, a: by_keyword(w, held={"a": a})),
    "sparse": lambda w, a: sw.sparse.from_dense(np.ones_like(a)).with_values(a) * w,
}


@pytest.mark.parametrize("size", [2, 20_000])
@pytest.mark.parametrize("product", PRODUCTS)
def test_an_array_that_is_filled_anew_for_each_term(product, size):
    w, a, loss = leaf(np.ones(size), sw.float32), np.empty(size, np.float32), 0
    for i in (1, 2, 3):
        a[:] = i
        loss = loss + PRODUCTS[product](w, a).sum()
    loss.backward()
    assert set(w.grad.tolist()) == {6}


def through_pickle(x):
    buffers = []
    pickle.dumps(x, protocol=5, buffer_callback=buffers.append)
    return np.frombuffer(buffers[0], x.dtype)


EXPORTS = [sw.Tensor.numpy, np.asarray, np.from_dlpack, through_pickle]


@pytest.mark.parametrize("run", [lambda f: f, sw.compile], ids=["eager", "compiled"])
@pytest.mark.parametrize("early", [True, False])
@pytest.mark.parametrize("export", EXPORTS)
def test_memory_that_is_handed_out_before_or_after(export, early, run):
    w = leaf([0.0, 2.0], sw.float64)
    view = export(w.detach()) if early else None
    out = run(lambda w: sw.exp(w * w))(w)
    loss = out.sum()
    (export(w.detach()) if view is None else view)[:] = 10
    export(out.detach())[:] = 10
    loss.backward()
    np.testing.assert_allclose(w.grad.numpy(), [0, 4 * np.exp(4)])


def test_indices_conditions_and_mapped_files(tmp_path):
    np.save(tmp_path / "a.npy", np.array([2.0, 3.0]))
    w, rows, chosen = leaf([1.0, 1.0], sw.float64), np.array([0, 0]), np.array([True, False])
    loss = (w[rows] + sw.where(chosen, 0, w) + w * sw.load(tmp_path / "a.npy", mmap=True)).sum()
    rows[:], chosen[:], np.load(tmp_path / "a.npy", mmap_mode="r+")[:] = 1, True, 9
    loss.backward()
    assert w.grad.tolist() == [4, 4]


def test_second_derivatives_pass_through_a_copy():
    array = np.array([2.0])

    def cube(x):
        result = (x * x * x).sum()
        array[:] = 5
        return result

    assert sw.grad(lambda x: sw.grad(cube)(x).sum())(array).tolist() == [12]


def test_random_views_and_writes(rng):
    for _ in range(40):
        owner = rng.normal(size=(4, 4))
        x = sw.asarray(owner, copy=bool(rng.integers(2)))
        w, loss, expected = leaf(np.ones(4), sw.float64), 0, 0
        for _ in range(6):
            i = rng.integers(4)
            view = [x[i], x[::-1, i], sw.broadcast_to(x[i, :1], (4,))][rng.integers(3)]
            loss, expected = loss + (w * view).sum(), expected + np.array(view.tolist())
            if rng.random() < 0.5:
                x.numpy()[rng.integers(4)] = rng.normal()
        loss.backward()
        np.testing.assert_allclose(w.grad.numpy(), expected, atol=1e-12)


@pytest.mark.parametrize(("shared", "copies"), [(False, 0), (True, 1)])
def test_a_weight_used_many_times_is_copied_once_and_only_if_shared(shared, copies):
    weight = sw.asarray(np.eye(300, dtype=np.float32), copy=not shared)
    h = leaf(np.ones((1, 300)), sw.float32)
    F.linear(h.detach(), weight)
    with sw.Pool("cpu") as pool:
        for _ in range(20):
            h = F.linear(h, weight)
        assert pool.stats().live // weight.nbytes == copies
