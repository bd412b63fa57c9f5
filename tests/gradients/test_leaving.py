"""A gradient is never lost silently on the way to another library, or into a new tensor."""

import operator

import numpy as np
import pytest

import stridewise as sw
from tests.gradients.support import leaf

EXITS = {
    "numpy()": lambda x: x.numpy(),
    "np.asarray": np.asarray,
    "np.array of a list": lambda x: np.array([x, x]),
    "np.from_dlpack": np.from_dlpack,
    "a copy through DLPack": lambda x: np.from_dlpack(x, copy=True),
    "an unversioned capsule": lambda x: x.__dlpack__(),
    "a ufunc that we lack": np.spacing,
    "a NumPy function": lambda x: np.convolve(x, x),
    "array += x": lambda x: operator.iadd(np.zeros(2), x),
    "array[:] = x": lambda x: operator.setitem(np.zeros(2), slice(None), x),
}


@pytest.mark.parametrize("name", EXITS)
def test_handing_over_a_recorded_tensor_is_an_error_that_names_detach(name):
    x = leaf([1, 2])
    for recorded in (x, x[:], x * 2):
        with pytest.raises(sw.GradientError, match=r"detach\(\)"):
            EXITS[name](recorded)
        EXITS[name](recorded.detach())


def test_pytorch_is_refused_too(torch):
    x = leaf([1, 2])
    with pytest.raises(sw.GradientError, match=r"detach\(\)"):
        torch.from_dlpack(x)
    assert torch.from_dlpack(x.detach()).tolist() == [1, 2]


def test_python_numbers_and_text_need_no_detach():
    x = leaf([1.5])
    assert (x.item(), float(x), x.tolist(), f"{x:.2f}") == (1.5, 1.5, [1.5], "1.50")
    assert "1.5" in repr(x)


ENTRANCES = {
    "np.multiply": lambda x: np.multiply(x, 2),
    "array * x": lambda x: np.ones(2) * x,
    "asarray": lambda x: sw.asarray(x, copy=True) * 2,
    "asarray with a name": lambda x: sw.asarray(x, name="x") * 2,
    "from_dlpack": lambda x: sw.from_dlpack(x) * 2,
    "full": lambda x: sw.full(2, x),
    "full_like": lambda x: sw.full_like(sw.zeros(2), x),
    "fill": lambda x: sw.zeros(2).fill(x),
}


@pytest.mark.parametrize("name", ENTRANCES)
def test_a_tensor_made_from_a_recorded_one_keeps_the_gradient(name):
    x = leaf(1, sw.float32)
    ENTRANCES[name](x).sum().backward()
    assert x.grad.item() == 2


@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda x: sw.asarray([x, x]), sw.GradientError),
        (lambda x: sw.asarray([0.0, x]), sw.GradientError),
        (lambda x: sw.add(sw.zeros(2), [x, x]), sw.GradientError),
        (lambda x: sw.linspace(x, 3.0, 2), sw.DTypeError),
        (lambda x: sw.arange(x, 3.0), sw.DTypeError),
    ],
)
def test_a_way_of_making_tensors_that_would_lose_the_gradient_refuses(make, error):
    with pytest.raises(error):
        make(leaf(1))
