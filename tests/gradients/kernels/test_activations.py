"""The activations and softmax, forwards and backwards."""

import numpy as np
import pytest

import stridewise as sw
from tests.gradients.kernels.oracle import DTYPES, check_function, stored
from tests.support import place, random_values

# Each function, and how many roundings its gradient inherits by starting from the result.
ACTIVATIONS = {
    "relu": (lambda F, x: F.relu(x), 0),
    "hardtanh": (lambda F, x: F.hardtanh(x, -0.5, 2), 0),
    "sigmoid": (lambda F, x: F.sigmoid(x), 2),
    "silu": (lambda F, x: F.silu(x), 0),
    "gelu": (lambda F, x: F.gelu(x), 0),
    "gelu by tanh": (lambda F, x: F.gelu(x, approximate="tanh"), 0),
    "softmax": (lambda F, x: F.softmax(x, 1), 2),
    "log_softmax": (lambda F, x: F.log_softmax(x, -1), 2),
}
SHAPE = (2, 17, 5, 19)


def check(rng, torch, name, x, store):
    call, roundings = ACTIVATIONS[name]
    check_function(rng, torch, call, [x], store, roundings=roundings)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_each_dtype(engine, rng, torch, name, dtype):
    check(rng, torch, name, (2 * random_values(rng, SHAPE)).astype(dtype), stored("NHWC"))


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_any_views(engine, rng, torch, name):
    check(rng, torch, name, random_values(rng, SHAPE), lambda x: place(rng, x))


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_kinks_and_far_tails(engine, rng, torch, name):
    values = np.array([0, 0.5, 2, 12, 90, 200], sw.float32)
    check(rng, torch, name, rng.choice([*values, *-values], SHAPE), stored("NHWC"))
