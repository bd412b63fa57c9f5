"""What a compiled function does to its variables."""

from collections import deque
from types import SimpleNamespace

import pytest

import stridewise as sw
from tests.compiler.support import counted, explanation, vector
from tests.compiler.test_guards import PLACES


@pytest.mark.parametrize("place", PLACES)
def test_a_variable_rebound_to_a_tensor_is_rebound_at_each_call(place):
    scale, change = PLACES[place]()
    change(vector(1))
    fast, runs = counted(lambda x: change(scale(x)))
    for x, product in [(2, 2), (3, 6), (4, 24)]:
        fast(vector(x))
        assert scale(vector(1)).tolist() == [product]
    assert len(runs) == 1


def test_a_recurrent_state_starts_as_none_and_goes_on_as_a_tuple():
    state = None

    def advance(x):
        nonlocal state
        a, b = state or (x, x)
        state = b, a + b

    fast, runs = counted(advance)
    for _ in range(12):
        fast(vector(1))
    assert [x.tolist() for x in state] == [[233], [377]]
    assert len(runs) == 2


def test_an_entry_that_is_added_once_is_updated_afterwards():
    totals = {}

    def add(x):
        totals["calls"] = totals.get("calls", 0) + 1
        totals["sum"] = totals.get("sum", 0) + x
        return totals

    fast, runs = counted(add)
    assert [fast(vector(x))["sum"].item() for x in (1, 2, 3, 4)] == [1, 3, 6, 10]
    assert totals["sum"].item() == 10
    assert len(runs) == 2


def test_a_full_window_of_tensors_slides():
    window = deque([vector(0), vector(0)], maxlen=2)

    def moving_sum(x):
        window.append(x)
        return window[0] + window[1]

    fast, runs = counted(moving_sum)
    assert [fast(vector(x)).item() for x in (1, 2, 4, 8)] == [1, 3, 6, 12]
    assert len(runs) == 1


def test_counters_count_traces_and_cause_none():
    count, log, stats, seen = 0, [], {"k": 2}, set()

    @sw.compile
    def scale(x):
        nonlocal count
        count += 1
        log.append(count)
        seen.add(count)
        stats["traces"] = count
        return x * stats["k"]

    for _ in range(3):
        assert scale(vector(1)).tolist() == [2]
        assert scale(vector(1, 2)).tolist() == [2, 4]
    assert (count, log, seen, stats["traces"]) == (2, [1, 2], {1, 2}, 2)
    stats["k"] = 5
    assert scale(vector(1)).tolist() == [5]


@pytest.mark.parametrize("make", [lambda x: x * 2, lambda x: sw.empty(1).copy_from(x * 2)])
def test_a_tensor_appended_to_a_list_gets_the_first_calls_values(make):
    history = []
    fast = sw.compile(lambda x: history.append(make(x)))
    fast(vector(1))
    fast(vector(4))
    assert [x.tolist() for x in history] == [[2]]


def test_explain_rebinds_nothing_and_spoils_no_later_trace():
    state, history = SimpleNamespace(total=vector(1)), []

    @sw.compile
    def add(x):
        state.total = state.total + x.sum()
        history.append(state.total)

    explanation(add, vector(1))
    assert state.total.tolist() == [1]
    add(vector(1, 2))
    assert state.total.tolist() == [4]
