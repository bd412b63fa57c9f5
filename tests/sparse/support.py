"""Sparse tensors with their dense twins."""

import numpy as np

import stridewise as sw


def holed(rng, shape, density=0.4, dtype=np.float64):
    """Return an array of small whole numbers, most of them zero. Their sums are exact."""
    numbers = rng.choice([-3, -2, -1, 1, 2, 3], shape)
    return np.asarray(numbers * (rng.random(shape) < density)).astype(dtype)


def twins(rng, shape, density=0.4, dtype=np.float64):
    array = holed(rng, shape, density, dtype)
    return sw.sparse.from_dense(array), array


def assert_sparse(x, expected):
    """Check the values, and that the keys are distinct and in order."""
    assert isinstance(x, sw.sparse.SparseTensor)
    keys = x.keys.numpy()
    assert (np.diff(keys) > 0).all()
    assert keys.shape == x.values.shape == (x.nnz,)
    assert_dense(x.to_dense(), expected)


def assert_dense(x, expected):
    assert isinstance(x, sw.Tensor)
    assert x.shape == np.shape(expected)
    wide = np.complex128 if x.dtype.kind == "c" else np.float64
    np.testing.assert_allclose(x.detach().numpy().astype(wide), expected, rtol=1e-6, atol=1e-12)
