"""What a compiled function does to its variables."""

from collections import deque
from types import SimpleNamespace

import numpy as np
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
        totals["sum"] = totals.get("sum", 0) + x
        return totals

    fast, runs = counted(add)
    assert [fast(vector(x))["sum"].item() for x in (1, 2, 3, 4)] == [1, 3, 6, 10]
    assert fast(vector(0)) is totals
    assert len(runs) == 2


def test_a_full_window_of_tensors_slides():
    window = deque([vector(0), vector(0)], maxlen=2)

    def moving_sum(x):
        window.append(x)
        return window[0] + window[1]

    fast, runs = counted(moving_sum)
    assert [fast(vector(x)).item() for x in (1, 2, 4, 8)] == [1, 3, 6, 12]
    assert len(runs) == 1


def test_a_switch_to_eval_is_made_at_each_call():
    model = sw.nn.Sequential(sw.nn.Dropout(0.5))
    fast, runs = counted(lambda x: model.eval()(x))
    for _ in range(3):
        model.train()
        assert fast(sw.ones(8)).tolist() == [1] * 8
        assert not (model.training or model[0].training)
    assert len(runs) == 1


def test_a_counter_counts_calls():
    o = SimpleNamespace(t=0)

    @sw.compile
    def scale(x):
        o.t += 1
        return x * o.t

    with pytest.warns(UserWarning, match="changes `t`. Keep it in a tensor") as caught:
        assert [scale(vector(1)).item() for _ in range(20)] == [*range(1, 21)]
    assert len(caught) == 1


@pytest.mark.parametrize("make", [lambda x: x * 2, lambda x: sw.empty(1).copy_from(x * 2)])
def test_a_list_is_appended_to_at_each_call(make):
    history = []
    fast = sw.compile(lambda x: history.append(make(x)))
    with pytest.warns(UserWarning, match="changes `history`"):
        for value in (1, 4, 5):
            fast(vector(value))
    assert [x.tolist() for x in history] == [[2], [8], [10]]


def test_a_given_container_is_changed_and_its_arrays_stay_arrays():
    @sw.compile
    def note(batch):
        batch["sums"].append(batch["x"].to(dtype=sw.int8).sum())
        batch["seen"] = True

    batch = {"x": (array := np.ones(2)), "sums": []}
    with pytest.warns(UserWarning, match="that it was given"):
        for _ in range(3):
            note(batch)
    assert (batch["x"] is array, batch["seen"]) == (True, True)
    assert [x.item() for x in batch["sums"]] == [2] * 3


def test_explain_changes_nothing_and_spoils_no_later_call():
    state, history = SimpleNamespace(total=vector(1)), []

    @sw.compile
    def add(x, logs):
        state.total = state.total + x.sum()
        if logs:
            history.append(state.total)

    assert "kernels: " in explanation(add, vector(1), False)
    assert "runs eagerly: it changes `history`" in explanation(add, vector(1), True)
    assert (state.total.tolist(), history) == ([1], [])
    add(vector(1, 2), False)
    assert state.total.tolist() == [4]
