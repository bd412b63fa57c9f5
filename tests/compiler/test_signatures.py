"""Which calls share a trace, and what arguments and results may be."""

import copy
import pickle
import warnings
from collections import Counter, OrderedDict, defaultdict, namedtuple
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np
import pytest

import stridewise as sw
from stridewise import nn
from tests.compiler.support import assert_near, counted, leaf, vector
from tests.support import assert_same

Pair = namedtuple("Pair", "first second")


@dataclass(frozen=True)
class Batch:
    x: object
    unset: int = field(init=False, compare=False, repr=False)

    def __post_init__(self):
        object.__setattr__(self, "rows", len(self.x))


@sw.compile
def double(x):
    """Twice x."""
    return x * 2


def test_each_form_of_tensor_gets_one_trace():
    fast, runs = counted(lambda x: x * 2)
    x = sw.arange(12.0).reshape(3, 4)
    recorded = x.copy()
    recorded.requires_grad = True
    forms = [x, x[:2], x[::-1], x.to(dtype=sw.int32), x.to(layout=sw.Layout([1, 0])), recorded]
    for argument in forms * 2:
        assert_near(fast(argument), argument * 2, 0)
        assert fast(argument).requires_grad == argument.requires_grad
    assert len(runs) == len(forms)
    with sw.no_grad():
        assert not fast(recorded).requires_grad


def test_slices_at_other_offsets_share_a_trace():
    fast, runs = counted(lambda x: x[::-1] * 2)
    data = sw.arange(6.0)
    assert [fast(data[i : i + 2]).tolist() for i in (0, 3)] == [[2, 0], [8, 6]]
    assert len(runs) == 1


def test_equal_values_of_other_types_or_signs_get_their_own_traces():
    fast, runs = counted(lambda x, k: x * k)
    x, values = sw.asarray([True]), [1, 1.0, True, 0.0, -0.0]
    for k in values * 2:
        assert_same(fast(x, k), x * k)
    for _ in range(2):
        assert np.isnan(fast(x, float("nan")).item())
    assert len(runs) == len(values) + 1


@pytest.mark.parametrize("imported", [False, True])
def test_arguments_that_alias_see_each_others_writes(imported):
    def shift(a, b):
        a += 1
        return a + b

    fast = sw.compile(shift)
    for start in (4, 0, 1, 4, 0):
        ours, theirs = np.arange(8, dtype=np.float32), np.arange(8, dtype=np.float32)
        memory = ours if imported else sw.asarray(ours)
        assert_same(fast(memory[:3], memory[start:][:3]), shift(theirs[:3], theirs[start:][:3]))
        assert_same(ours, theirs)


def test_an_argument_may_be_a_captured_tensor_in_one_call_only():
    k = vector(2)
    fast = sw.compile(lambda x: x * k)
    assert [fast(x).item() for x in (k, vector(5), k)] == [4, 10, 4]


def test_containers_keep_their_types():
    def rearrange(tree, *, scale):
        x = tree["pair"].first * scale
        lists = defaultdict(list, x=[x])
        return Pair(OrderedDict(b=x, a=None), [Batch(x), "text", lists, Counter(n=tree["n"])])

    fast = sw.compile(rearrange)
    for value in (1, 3):
        result = fast({"pair": Pair(vector(value), 0), "n": 7}, scale=2)
        (batch, text, lists, counts), x = result.second, result.first["b"]
        assert x.tolist() == [2 * value]
        assert (type(result.first), list(result.first)) == (OrderedDict, ["b", "a"])
        assert batch.x is x is lists["x"][0]
        assert (batch.rows, text, lists["absent"], counts) == (1, "text", [], Counter(n=7))


def test_a_dataclass_arrives_with_all_its_attributes():
    assert sw.compile(lambda batch: batch.x * batch.rows)(Batch(vector(1, 2))).tolist() == [2, 4]


def test_another_object_is_known_by_identity_and_its_attributes_are_guarded():
    fast, options = sw.compile(lambda x, options: x * options.k), SimpleNamespace()
    for options.k in (2, 5, vector(7), vector(8)):
        assert fast(vector(1), options).item() == float(options.k)


def test_arrays_become_tensors_whether_or_not_the_call_is_compiled():
    x = np.ones(2, np.float32)
    with sw.no_compile():
        eager = double(x)
    assert type(eager) is type(double(x)) is sw.Tensor


def test_a_function_that_keeps_retracing_gives_up_but_for_the_traces_that_it_has():
    fast, runs = counted(lambda x, k: x * k)
    with pytest.warns(UserWarning, match="traced 10 times.*Python values") as caught:
        for k in range(30):
            assert fast(vector(1), k).item() == k
    assert len(caught) == 1
    runs.clear()
    assert [fast(vector(1), k).item() for k in (3, 20, 20)] == [3, 20, 20]
    assert len(runs) == 2


def test_traces_that_pay_make_room_for_more_and_the_least_recently_used_go():
    (fast, runs), x = counted(lambda x, k: x * k), vector(1)
    for k in range(40):
        for _ in range(101):
            fast(x, k)
    assert len(runs) == 40
    assert (fast(x, 8).item(), len(runs)) == (8, 40)
    assert (fast(x, 7).item(), len(runs)) == (7, 41)


def test_the_retracing_warning_names_the_variable_and_the_users_line():
    class Layer(nn.Module):
        @sw.compile
        def forward(self, x):
            return x * self.epoch

    layer = Layer()
    with pytest.warns(UserWarning, match="forward has been traced.*`epoch` had changed") as caught:
        for layer.epoch in range(10):
            assert layer(vector(1)).item() == layer.epoch
    assert [warning.filename for warning in caught] == [__file__]


def test_a_few_signatures_never_warn():
    fast = sw.compile(lambda x: x * 2)
    with warnings.catch_warnings(record=True) as caught:
        for size in [*range(9)] * 3:
            assert fast(sw.ones(size)).tolist() == [2] * size
    assert not caught


def test_a_compiled_function_inside_another_is_traced_with_it():
    fast, runs = counted(lambda x: double(double(x)) + sw.grad(lambda x: double(x).sum())(x))
    assert [fast(vector(x)).item() for x in (1, 2)] == [6, 10]
    assert len(runs) == 1
    assert sw.grad(lambda x: double(x * x).sum())(leaf(3)).tolist() == [12]


def test_it_keeps_its_name_and_can_be_copied_and_pickled():
    assert (double.__name__, double.__doc__) == ("double", "Twice x.")
    assert pickle.loads(pickle.dumps(double)) is double
    fast = sw.compile(nn.ReLU())
    for twin in (copy.deepcopy(fast), pickle.loads(pickle.dumps(fast))):
        assert twin(vector(-1, 2)).tolist() == [0, 2]


def test_only_callables_compile():
    with pytest.raises(sw.DTypeError, match="not a Tensor"):
        sw.compile(vector(1))


def test_an_array_of_names_stays_an_array():
    fast = sw.compile(lambda batch: batch["x"] * len(batch["names"]))
    assert fast({"x": np.ones(1), "names": np.array(["a", "b"])}).tolist() == [2]
