"""Leaves, and derivatives by finite differences."""

import numpy as np

import stridewise as sw

STEP = 1e-6


def leaf(values, dtype=sw.float64, layout=None):
    """Return a tensor with memory of its own that requires gradients."""
    x = sw.asarray(values, dtype, copy=True, layout=layout)
    x.requires_grad = True
    return x


def slope(function, arrays, position, direction):
    """Return the central difference of a function of tensors, moving one of them."""

    def at(step):
        moved = [x + step * direction if i == position else x for i, x in enumerate(arrays)]
        return function(*(sw.asarray(np.array(x)) for x in moved)).item()

    return (at(STEP) - at(-STEP)) / (2 * STEP)


def assert_gradients(rng, function, arrays, gradients):
    """Assert that each gradient predicts how the function changes along a random direction."""
    for position, (array, gradient) in enumerate(zip(arrays, gradients, strict=True)):
        assert (gradient.shape, gradient.dtype) == (array.shape, array.dtype)
        direction = rng.standard_normal(array.shape)
        terms = gradient.numpy() * direction
        np.testing.assert_allclose(
            terms.sum(),
            slope(function, arrays, position, direction),
            rtol=0,
            atol=1e-6 * (1 + np.abs(terms).sum()),
            equal_nan=False,
            err_msg=f"by argument {position}",
        )
