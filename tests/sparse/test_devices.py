"""Sparse tensors on a GPU."""

import pickle

import numpy as np
import pytest

import stridewise as sw
from tests.sparse.support import assert_dense, assert_sparse, holed, twins


def test_products_and_their_gradients(rng, device):
    (x, a), b = twins(rng, (9, 700), 0.8, np.float32), holed(rng, (700, 5), 1, np.float32)
    x, dense = x.to(device), sw.asarray(b, device=device)
    x.requires_grad = dense.requires_grad = True
    product = x @ dense
    product.backward(product.detach())
    assert {y.device for y in (x, x.keys, product, x.grad, dense.grad)} == {device}
    assert_dense(product, a @ b)
    assert_dense(dense.grad, a.T @ a @ b)
    assert_sparse(x.grad.to("cpu"), np.where(a, a @ b @ b.T, 0))


def test_other_operations_stay_on_the_device(rng, device):
    x, array = twins(rng, (4, 4), dtype=np.float32)
    x = pickle.loads(pickle.dumps(x.to(device)))
    x[0, 1] = x[3, 2] = array[0, 1] = array[3, 2] = 7
    result = (x + x.T).max(1)
    assert result.device == x[0, 0].device == device
    assert_sparse(result.to("cpu"), (array + array.T).max(1))


def test_mixing_devices_is_refused(device):
    x = sw.sparse.from_dense(sw.eye(2))
    for function in (lambda y: y @ sw.ones(2), lambda y: y * sw.ones(2), lambda y: y + x):
        with pytest.raises(sw.DeviceError, match=f"{device} and cpu"):
            function(x.to(device))
