"""Helpers for the compiler's tests."""

import contextlib
import functools
import io
import re

import numpy as np

import stridewise as sw
from tests.support import wide

UNTIL_BOUND = 3  # calls, the last of which runs from kept addresses


def vector(*values):
    return sw.asarray([float(value) for value in values])


def leaf(*values):
    x = vector(*values)
    x.requires_grad = True
    return x


class Unseen(list):
    """A list that `compile` is told never changes, and so does not guard."""

    _never_changes = True


def counted(function):
    """Return `function` compiled, and a list that grows each time that Python runs it."""
    runs = Unseen()

    @functools.wraps(function)
    def counting(*args, **kwargs):
        runs.append(None)
        return function(*args, **kwargs)

    return sw.compile(counting), runs


def explanation(fast, *args):
    with contextlib.redirect_stdout(io.StringIO()) as text:
        fast.explain(*args)
    return text.getvalue()


def figure(text, label):
    """Return the number after a label in an explanation."""
    return int(re.search(rf"{label}: ([\d,]+)", text)[1].replace(",", ""))


def assert_near(actual, expected, tolerance=1e-5):
    """Assert the same form, and values that differ little beside the largest."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert actual.layout == expected.layout
    actual, expected = wide(actual.detach()), wide(expected.detach())
    scale = np.abs(expected).max(initial=1)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale)
