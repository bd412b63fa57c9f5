"""Misuse gives one of our errors, with the way out."""

import math

import numpy as np
import pytest

import stridewise as sw


def escapes_a_loop(k, x):
    seen = []
    k.fold(2, 0, lambda i, total: seen.append(i) or total)
    return seen[0]


def writes(k, x):
    x[0] = 1


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (lambda k, x: 1 if x[0] > 0 else 2, "k.where"),
        (lambda k, x: x[0] and x[1], "&"),
        (lambda k, x: min(x[0], 1), "k.minimum"),
        (lambda k, x: sum(range(x.shape[0])), "k.fold"),
        (lambda k, x: (1, 2)[k.offset], "tensor argument"),
        (lambda k, x: math.exp(x[0]), "k.exp"),
        (lambda k, x: np.exp(x[0]), "k.exp"),
        (lambda k, x: sw.exp(x[0]), "k.exp"),
    ],
)
def test_python_cannot_see_a_traced_value(function, advice):
    with pytest.raises(sw.TraceError) as caught:
        sw.kernel(function)(sw.ones(3))
    assert f"{__file__}:{function.__code__.co_firstlineno} " in str(caught.value)
    assert advice in str(caught.value)


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda k, x: x[0, 0], sw.BoundsError, "takes 1 integers"),
        (lambda k, x: x[1:], sw.BoundsError, "one element at a time"),
        (lambda k, x: x[k.offset / 2], sw.DTypeError, "must be an integer, not float32"),
        (lambda k, x: x * 2, sw.DTypeError, "whole tensor"),
        (lambda k, x: sum(x), sw.DTypeError, "whole tensor"),
        (lambda k, x: x, sw.DTypeError, "whole tensor"),
        (lambda k, x: x[0] * sw.ones(1), sw.DTypeError, "positional arguments"),
        (lambda k, x: None, sw.DTypeError, "must return one value"),
        (lambda k: 0, sw.DTypeError, "takes k, and then"),
        (lambda k, x: x[0] & 1, sw.DTypeError, "bitwise_and: it is not defined for float32"),
        (lambda k, x: x[0] * 1j, sw.DTypeError, "complex64"),
        (lambda k, x: 2**k.offset, sw.DTypeError, "k.astype"),
        (lambda k, x: k.minimum(x[0]), sw.DTypeError, "takes 2 values"),
        (lambda k, x: k.fold(1.5, 0, max), sw.DTypeError, "count must be an integer"),
        (lambda k, x: k.fold(2, (0, 0), lambda i, c: i), sw.ArgumentError, "a tuple of 2"),
        (escapes_a_loop, sw.TraceError, "outside the kernel or loop"),
        (writes, sw.ReadOnlyError, "Return the element"),
    ],
)
def test_misuse_inside(function, error, message):
    with pytest.raises(error, match=message):
        sw.kernel(function)(sw.ones(3))


def test_misuse_in_the_call():
    zero, x = sw.kernel(lambda k, *args, **options: 0), sw.ones(3)
    for args, options, error in [
        ([], {}, sw.ArgumentError),
        ([x], {"shape": -1}, sw.ShapeError),
        ([x], {"layout": "NHWC"}, sw.LayoutError),
        ([x], {"dtype": sw.complex64}, sw.DTypeError),
        ([x], {"taps": [1, 2]}, sw.DTypeError),
        ([x], {"weights": (x,)}, sw.DTypeError),
        (["text"], {}, sw.DTypeError),
        ([x], {"shape": 4, "out": x}, sw.ShapeError),
        ([x], {"out": sw.broadcast_to(x, (2, 3))}, sw.ReadOnlyError),
    ]:
        with pytest.raises(error):
            zero(*args, **options)
    with pytest.raises(sw.DTypeError, match="expected a function"):
        sw.kernel(3)


def test_a_value_cannot_outlive_its_kernel():
    kept = []
    sw.kernel(lambda k: kept.append(k.offset) or 0)(shape=0)
    for use in (lambda: kept[0] + 1, lambda: sw.kernel(lambda k: kept[0])(shape=1)):
        with pytest.raises(sw.TraceError, match="outside the kernel"):
            use()
