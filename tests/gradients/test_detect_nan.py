"""Finding the line that made a NaN."""

import inspect
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import stridewise as sw
from tests.gradients.cases import CASES, arguments
from tests.gradients.support import leaf


def next_line():
    return f"{__file__}:{inspect.currentframe().f_back.f_lineno + 1}"


@pytest.mark.parametrize("dtype", [sw.float32, sw.float16, sw.bfloat16], ids=str)
@pytest.mark.parametrize("in_place", [False, True])
def test_the_operation_and_the_line_are_named(engine, in_place, dtype):
    x = sw.asarray([1, -1], dtype)
    with pytest.raises(sw.NaNError, match="sqrt") as caught, sw.detect_nan():
        line = next_line()
        sw.sqrt(x, out=x if in_place else None)
    assert line in str(caught.value)


def test_a_nan_in_the_backward_pass_names_the_forward_line():
    x = leaf([0, 2])
    with pytest.raises(sw.NaNError, match="gradient of log") as caught, sw.detect_nan():
        line = next_line()
        logarithm = sw.log(x)
        sw.exp(logarithm).sum().backward()
    assert line in str(caught.value)


def test_infinities_and_inherited_nans_pass():
    with sw.detect_nan():
        result = sw.log(sw.asarray([0.0, math.nan])) + 1
    np.testing.assert_array_equal(result, [-math.inf, math.nan])


def test_it_ends_with_its_block_and_holds_in_its_own_thread_only():
    x = sw.asarray(-1.0)
    with pytest.raises(FloatingPointError), sw.detect_nan(), ThreadPoolExecutor(1) as worker:
        elsewhere = worker.submit(sw.sqrt, x).exception()
        sw.sqrt(x)
    assert elsewhere is None
    assert math.isnan(sw.sqrt(x))


def test_no_gradient_rule_raises_a_false_alarm(rng):
    for name, (function, *shapes) in CASES.items():
        leaves = [leaf(x) for x in arguments(rng, shapes)]
        with sw.detect_nan():
            function(*leaves).sum().backward()
        assert all(np.isfinite(x.grad.numpy()).all() for x in leaves), name
