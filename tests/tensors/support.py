"""Arrays to test with, and exact comparison with NumPy."""

import math

import numpy as np

import stridewise as sw

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
STANDARD = ["bool", *INTEGERS, "float16", "float32", "float64", "complex64", "complex128"]
FLOAT8 = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"]
EXTENDED = ["bfloat16", *FLOAT8]


def counting(*shape, dtype=np.float32):
    """Return an array in which every element differs, and none is zero."""
    return np.arange(1, math.prod(shape) + 1).astype(dtype).reshape(shape)


def stored(array, layout=None):
    """Return a tensor with memory of its own and the values of `array`."""
    return sw.asarray(array, layout=layout, copy=True)


def assert_same(tensor, expected):
    """Check shape, dtype and every value."""
    assert isinstance(tensor, sw.Tensor)
    np.testing.assert_array_equal(tensor.numpy(), np.asarray(expected), strict=True)


def memory_order(array):
    """Return the axes that have more than one element, from the largest stride down."""
    moving = [axis for axis, size in enumerate(array.shape) if size > 1 and array.strides[axis]]
    return sorted(moving, key=lambda axis: -abs(array.strides[axis]))


def random_slice(rng, size):
    """Return a slice that is often whole, and may be reversed, empty or out of range."""
    start, stop = (
        None if rng.random() < 0.7 else int(rng.integers(-size - 2, size + 3)) for _ in range(2)
    )
    return slice(start, stop, [None, 1, -1, -1, 2, -2, 3][rng.integers(7)])


def random_basic_key(rng, shape):
    """Return a valid key of integers, slices, new axes and perhaps an ellipsis."""
    key = [
        int(rng.integers(-size, size)) if size and rng.random() < 0.2 else random_slice(rng, size)
        for size in shape
    ]
    start, stop = sorted(rng.integers(len(key) + 1, size=2))
    if rng.random() < 0.4:
        key[start:stop] = [...]
    if rng.random() < 0.3:
        key.insert(rng.integers(len(key) + 1), None)
    return tuple(key)
