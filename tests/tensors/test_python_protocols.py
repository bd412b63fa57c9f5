"""A tensor as a Python object: its name, repr, numbers, pickles and copies."""

import copy
import operator
import pickle

import numpy as np
import pytest

import stridewise as sw
from tests.tensors.support import EXTENDED, STANDARD, assert_same, counting, stored

DUPLICATORS = {
    "pickle 2": lambda x: pickle.loads(pickle.dumps(x, 2)),
    "pickle 5": lambda x: pickle.loads(pickle.dumps(x, 5)),
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
}


def test_a_name_belongs_to_one_tensor():
    x = sw.zeros(3)
    named = sw.asarray(x, name="bias")
    assert (x.name, named.name, (named + 1).name) == (None, "bias", None)
    assert np.shares_memory(x.numpy(), named.numpy())


def test_repr_shows_values_shape_dtype_layout_device_and_name():
    x = sw.asarray([1, 2], sw.int8, name="steps")
    assert repr(x) == "Tensor([1, 2], shape=(2,), dtype=int8, layout=W, device=cpu, name='steps')"


def test_repr_shows_values_in_logical_order():
    first, last = (repr(stored(counting(1, 2, 3, 4), name)) for name in ("NCHW", "NHWC"))
    assert last == first.replace("NCHW", "NHWC") != first


@pytest.mark.parametrize("name", STANDARD + EXTENDED)
def test_repr_handles_every_dtype_and_rank(name):
    for shape in [(), (0, 3), (1,) * 8]:
        assert f"shape={shape}, dtype={name}," in repr(sw.ones(shape, dtype=name))


def test_repr_of_a_huge_tensor_is_short():
    text = repr(sw.broadcast_to(sw.asarray(1.5), (2**20, 2**20)))
    assert "..." in text
    assert len(text) < 600


def test_one_element_converts_to_python_numbers():
    x = sw.asarray(2.5, sw.bfloat16)
    assert (x.item(), float(x), int(x), complex(x), bool(x)) == (2.5, 2.5, 2, 2.5, True)
    assert type(x.item()) is float
    assert (f"{x:.2f}", f"{x}") == ("2.50", "2.5")
    assert operator.index(sw.asarray(3, sw.uint8)) == 3


def test_comparison_with_unrelated_objects_is_false_and_hashing_is_by_identity():
    x = sw.zeros(3)
    assert operator.eq(x, None) is False
    assert len({x, x, x[...]}) == 2


@pytest.mark.parametrize("how", DUPLICATORS)
@pytest.mark.parametrize(
    ("shape", "layout"),
    [
        ((2, 3, 4, 5), "NHWC"),
        ((2, 1, 1, 5), "HWIO"),
        ((2, 0, 4, 5), "CHWN"),
        ((2, 3, 40, 50), "NHWC"),
        ((2, 1, 3, 1, 2, 2), (5, 0, 3, 1, 2, 4)),
        ((), ()),
    ],
)
def test_a_duplicate_keeps_values_layout_and_name_in_memory_of_its_own(how, shape, layout):
    x = sw.empty(shape, layout=layout).copy_from(counting(*shape))
    x.name = "weights"
    twin = DUPLICATORS[how](x)
    x.fill(0)
    assert_same(twin, counting(*shape))
    assert (str(twin.layout), twin.name, twin.device) == (str(layout), "weights", "cpu")


@pytest.mark.parametrize("name", STANDARD + EXTENDED)
def test_every_dtype_pickles_even_as_a_reversed_view(name):
    array = counting(3, 4, dtype=getattr(sw, name))
    assert_same(pickle.loads(pickle.dumps(sw.asarray(array)[::-1, ::2])), array[::-1, ::2])


def test_a_pickled_view_holds_only_its_own_elements_and_no_internal_names():
    data = pickle.dumps(sw.empty(100_000)[:3])
    assert len(data) < 1000
    assert b"stridewise." not in data


def test_deepcopy_keeps_one_tensor_as_one():
    x = sw.ones(2)
    first, second = copy.deepcopy([x, x])
    assert first is second is not x


def test_errors_survive_pickling():
    with pytest.raises(sw.ShapeError) as caught:
        sw.zeros(2) + sw.zeros(3)
    twin = pickle.loads(pickle.dumps(caught.value))
    assert (type(twin), str(twin)) == (sw.ShapeError, str(caught.value))
