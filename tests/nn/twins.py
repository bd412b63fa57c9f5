"""Running the same call here and in PyTorch."""

import numpy as np

import stridewise as sw

CHANNELS_LAST = {3: "NWC", 4: "NHWC", 5: "NDHWC"}


def leaf(array):
    """Return a tensor that has its channels last if it can, and wants a gradient if it can."""
    x = sw.asarray(array, layout=CHANNELS_LAST.get(array.ndim), copy=True)
    x.requires_grad = array.dtype.kind == "f"
    return x


def assert_near(ours, theirs, tolerance=1e-10):
    np.testing.assert_allclose(
        ours.detach().numpy(), theirs.detach().numpy(), tolerance, tolerance, strict=True
    )


def assert_twins(torch, ours, theirs, *arrays, tolerance=1e-10):
    """Compare two functions' values and gradients, and check that layouts are kept."""
    inputs = [leaf(array) for array in arrays]
    twins = [torch.tensor(array, requires_grad=array.dtype.kind == "f") for array in arrays]
    result, expected = ours(*inputs), theirs(*twins)
    assert_near(result, expected, tolerance)
    if result.ndim == inputs[0].ndim:
        assert result.layout == inputs[0].layout
    weights = np.random.default_rng(0).standard_normal(result.shape).astype(result.dtype)
    result.backward(weights)
    expected.backward(torch.tensor(weights))
    for x, twin in zip(inputs, twins, strict=True):
        if twin.requires_grad:
            assert_near(x.grad, twin.grad, tolerance)
            assert x.grad.layout == x.layout


def copy_of_state(model):
    """Return a module's or an optimiser's state as arrays of their own."""
    return {name: x.numpy().copy() for name, x in model.state_dict().items()}


def assert_state(model, expected):
    np.testing.assert_equal(copy_of_state(model), expected)
