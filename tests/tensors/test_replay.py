"""Functions that repeat their recorded calls, and operations that need no call."""

import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F
from stridewise.tensors.replay import replayed


def counted(function):
    """Return the function, replayed, and a list that grows whenever its body runs."""
    runs = []

    def body(*arguments, **options):
        runs.append(1)
        return function(*arguments, **options)

    return replayed(body), runs


def test_a_replay_gives_the_same_bits_for_other_values_and_offsets(engine, rng):
    def formula(x, y):
        return (sw.exp(x[1:].T) * y[0, :3] + [1.0, 2.0, 3.0]).reshape(-1)[2:]

    function, runs = counted(formula)
    for start in range(5):
        x, y = (sw.asarray(rng.random((9, 5), np.float32))[start : start + 4] for _ in range(2))
        assert function(x, y).tolist() == formula(x, y).tolist()
    assert len(runs) == 2


def test_several_results_are_replayed_in_their_container():
    function, runs = counted(lambda x: [x * 2, None, (x + 1)[1:]])
    for n in range(4):
        doubled, nothing, tail = function(sw.asarray([n, 5, n]))
        assert (doubled.tolist(), nothing, tail.tolist()) == ([2 * n, 10, 2 * n], None, [6, n + 1])
        best = sw.top_k(sw.asarray([n, 1.5, -1]), 1)
        assert (best.values.item(), best.indices.item()) == (max(n, 1.5), int(n < 1.5))
    assert len(runs) == 2


def test_a_long_loop_gives_the_same_bits_before_and_after_it_gets_kernels():
    sw.exp(sw.zeros(1 << 14))  # the cheapest operations wait until something has loaded LLVM
    array = np.array([-0.0, 0.5, -2.5, 1e-45, np.inf, 3e38, 7], np.float32)
    x, order = sw.asarray(array), sw.asarray([6, 0])
    with np.errstate(all="ignore"):
        expected = np.concat([np.where(array > 0, 1 / array, np.round(array)), array[[6, 0]] * 3])
    for _ in range(2100):
        found = sw.concat([sw.where(x > 0, 1 / x, sw.round(x)), x[order] * 3])
        assert found.numpy().tobytes() == expected.tobytes()
    order[0] = 7
    with pytest.raises(sw.BoundsError, match="7"):
        x[order]
    order[0] = 1
    assert x[order].tolist() == [0.5, 0]


def test_arguments_that_compare_equal_are_told_apart():
    function, x = replayed(lambda x, factor: x * factor), sw.asarray([True])
    for _ in range(3):
        results = [function(x, factor) for factor in (1, 1.0, True, 0.0, -0.0)]
        assert [y.dtype for y in results[:3]] == [sw.int64, sw.float32, sw.bool]
        assert [sw.signbit(y).item() for y in results[3:]] == [False, True]


def test_one_tensor_given_twice_is_not_taken_for_the_rule():
    function, x, y = replayed(lambda a, b: a - b), sw.asarray([5.0]), sw.asarray([2.0])
    assert [function(x, other).item() for other in (x, x, x, y, y, y, x)] == [0, 0, 0, 3, 3, 3, 0]


@pytest.mark.parametrize(
    "formula",
    [lambda x: x * x.max().item(), lambda x: x[1:], lambda x: (x * 2).fill(x[0])],
    ids=["reads", "is a view", "writes"],
)
def test_what_cannot_be_replayed_runs_as_written(formula):
    function, runs = counted(formula)
    for step in range(4):
        x = sw.asarray([1.0, 2.0]) + step
        assert function(x).tolist() == formula(x).tolist()
    assert len(runs) == 4


def test_values_are_checked_in_a_replay():
    function, x = replayed(lambda a, b: a // b), sw.asarray([6])
    assert [function(x, sw.asarray([3])).item() for _ in range(3)] == [2, 2, 2]
    with pytest.raises(sw.DivisionError):
        function(x, sw.asarray([0]))


def test_gradients_are_recorded_after_replays_without_them():
    x, weight = sw.asarray([1.0, 2.0]), sw.nn.Parameter([[3.0, 4.0]])
    with sw.no_grad():
        assert not any(F.linear(x, weight).requires_grad for _ in range(3))
    F.linear(x, weight).sum().backward()
    assert weight.grad.tolist() == [[1, 2]]


def test_each_result_has_memory_of_its_own_from_the_chosen_pool():
    results = [sw.zeros(3) for _ in range(4)]
    results[2] += 1
    assert [x.sum().item() for x in results] == [0, 0, 3, 0]
    with sw.Pool() as pool:
        kept = sw.zeros(3)
    assert pool.stats().live == kept.nbytes


def test_arithmetic_on_a_new_shape_gives_what_it_does_once_that_is_known(rng):
    values = rng.standard_normal((2, 37, 41, 3), np.float32)
    x = sw.asarray(values, copy=True).permute(0, 3, 1, 2)[:, ::-1]
    expected = np.maximum(values * 2, values).transpose(0, 3, 1, 2)[:, ::-1]
    for _ in range(40):
        result = sw.maximum(x * 2, x)
        assert result.layout == "NHWC"
        assert np.array_equal(result.numpy(), expected)


def test_tiny_exact_operations_give_the_same_bits_once_they_have_kernels(rng):
    x = sw.asarray(rng.standard_normal(50) * 300).astype(sw.float16)
    results = [
        (x * x, x / 3, x.astype(sw.int8), sw.random.Generator(1).uniform(size=9)) for _ in range(70)
    ]
    assert [y.tolist() for y in results[0]] == [y.tolist() for y in results[-1]]
