"""Errors name the user's line and the way out, and change nothing."""

import traceback

import numpy as np
import pytest

import stridewise as sw
from tests.compiler.support import leaf, vector

NEED_VALUES = {
    "branch": lambda x: x if x.sum() > 0 else -x,
    "item": lambda x: x.max().item(),
    "tolist": lambda x: x.tolist(),
    "mask": lambda x: x[x > 0],
    "numpy": lambda x: x.numpy(),
    "asarray": lambda x: np.asarray(x * 2),
    "dlpack": lambda x: np.from_dlpack(x * 2),
    "size": lambda x: sw.zeros(x.argmax()),
    "slice": lambda x: x[: x.argmax()],
    "written constant": lambda x: sw.empty(2).copy_from(x).tolist(),
}


def line_of(function):
    return f"{__file__}:{function.__code__.co_firstlineno}"


@pytest.mark.parametrize("case", NEED_VALUES)
def test_wanting_values_names_the_line_and_the_way_out(case):
    function, x = NEED_VALUES[case], vector(1, 2)
    fast = sw.compile(function)
    with pytest.raises(sw.TraceError, match=r"(?s)sw\.where.*sw\.no_compile") as caught:
        fast(x)
    assert line_of(function) in str(caught.value)
    with sw.no_compile():
        np.testing.assert_array_equal(fast(x), function(x))


def test_a_captured_tensors_value_cannot_be_branched_on_either():
    flag, array = sw.asarray(True), np.ones(1)
    for function in (lambda x: x if flag else -x, lambda x: x if sw.asarray(array) else -x):
        with pytest.raises(sw.TraceError, match=line_of(function)):
            sw.compile(function)(vector(1))


def test_constants_can_be_read_and_traced_tensors_printed(capsys):
    @sw.compile
    def masked(x):
        print(x * 2, f"{x.sum():.3f}")
        return x[sw.asarray([True, False])] * sw.asarray(3.0).item()

    assert masked(vector(1, 2)).tolist() == [3]
    assert "<traced>" in capsys.readouterr().out


def test_a_shape_mistake_is_raised_on_its_line_with_both_shapes():
    def add(x, y):
        return x + y

    with pytest.raises(sw.ShapeError, match=r"(?s)\(2, 3\).*\(4,\)") as caught:
        sw.compile(add)(sw.ones((2, 3)), sw.ones(4))
    assert "return x + y" in [frame.line for frame in traceback.extract_tb(caught.tb)]


def test_an_index_out_of_bounds_is_caught_at_each_call():
    fast, x = sw.compile(lambda x, rows: x[rows] * 2), vector(1, 2)
    assert fast(x, sw.asarray([1])).tolist() == [4]
    with pytest.raises(sw.BoundsError, match="index 2 is out of bounds"):
        fast(x, sw.asarray([2]))
    assert fast(x, sw.asarray([0])).tolist() == [2]


@pytest.mark.parametrize("make", [lambda x: x * 2, lambda x: sw.empty(1).copy_from(x)])
def test_an_escaped_tensor_says_so_wherever_it_is_used(make):
    @sw.compile
    def fails(x):
        raise KeyboardInterrupt(make(x))

    with pytest.raises(KeyboardInterrupt) as caught:
        fails(vector(1))
    (escaped,), fast = caught.value.args, sw.compile(lambda x: sw.sort(x))
    fast(vector(1))
    uses = [
        lambda: escaped.tolist(),
        lambda: escaped.numpy(),
        lambda: escaped + 1,
        lambda: fast(escaped),
        lambda: sw.compile(lambda: escaped + 1)(),
    ]
    for use in uses:
        with pytest.raises(sw.TraceError, match="Return it from that function") as caught:
            use()
        assert line_of(use) in str(caught.value)


def test_a_function_that_raises_leaves_what_it_had_done():
    @sw.compile
    def step(x):
        x += 1
        raise StopIteration(x * 2)

    with pytest.raises(StopIteration) as caught:
        step(x := vector(1))
    assert (x.item(), caught.value.value.item()) == (2, 4)


@pytest.mark.parametrize("error", [sw.TraceError, KeyboardInterrupt])
def test_a_failed_trace_leaves_all_state_intact(error):
    w, x, total, history = leaf(3), vector(2), vector(0), []
    pending = (w * x).sum()  # its gradient needs `x` as it is
    before, generator = total, sw.random.Generator(0)

    @sw.compile
    def step(x, fails):
        nonlocal total
        (w * x).sum().backward()
        x += generator.uniform(size=1)
        total = total + x
        history.append(total)
        with sw.no_grad():
            if fails:
                raise error

    with pytest.raises(error):
        step(x, True)
    assert (x.tolist(), w.grad, history, generator.state.tolist()) == ([2], None, [], [0, 0])
    assert total is before
    pending.backward()
    with pytest.warns(UserWarning, match="changes `history`"):
        step(x, False)
    assert w.grad.tolist() == [4]
    assert total.tolist() == x.tolist() == history[0].tolist()


def test_an_error_for_wanting_values_cannot_be_swallowed():
    @sw.compile
    def scale(x):
        try:
            return x * float(x)
        except TypeError:
            return x

    with pytest.raises(sw.TraceError):
        scale(vector(3))
