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


@pytest.mark.parametrize("protocol", range(6))
def test_a_pickled_view_holds_only_its_own_elements_and_no_internal_names(protocol):
    data = pickle.dumps(sw.ones(100_000)[:3], protocol)
    assert_same(pickle.loads(data), np.ones(3, np.float32))
    assert b"numpy" not in data
    assert len(data) < 1000
    assert b"stridewise." not in data


def out_of_band(x):
    buffers = []
    return pickle.dumps(x, 5, buffer_callback=buffers.append), buffers


@pytest.mark.parametrize("layout", ["NCHW", "NHWC", "CHWN"])
@pytest.mark.parametrize("name", STANDARD + EXTENDED)
def test_protocol_5_lends_dense_memory_in_both_directions(name, layout):
    array = counting(3, 1, 4, 5, dtype=getattr(sw, name))
    x = stored(array, layout)
    stream, (buffer,) = out_of_band(x)
    twin = pickle.loads(stream, buffers=[buffer])
    assert_same(twin, array)
    assert (twin.layout, twin.strides) == (x.layout, x.strides)
    assert twin.numpy().ctypes.data == np.asarray(buffer).ctypes.data == x.numpy().ctypes.data


@pytest.mark.parametrize(("kind", "writable"), [(bytes, False), (bytearray, True)])
def test_a_tensor_lives_on_the_buffer_that_arrives_even_unaligned(kind, writable, kernels):
    stream, (buffer,) = out_of_band(stored(counting(2, 3, 4, 5), "NHWC"))
    arrived = memoryview(kind(b"?" + bytes(buffer)))[1:]
    twin = pickle.loads(stream, buffers=[arrived])
    assert np.shares_memory(twin.numpy(), np.asarray(arrived))
    assert twin.writable == writable
    assert_same(twin + twin, 2 * counting(2, 3, 4, 5))


def test_a_write_through_a_lent_twin_is_caught_by_the_tape():
    x, weight = sw.ones(3), sw.nn.Parameter(sw.ones(3))
    loss = (x * weight).sum()
    stream, buffers = out_of_band(x)
    pickle.loads(stream, buffers=buffers).fill(2)
    with pytest.raises(sw.GradientError):
        loss.backward()


def test_a_buffer_of_the_wrong_size_is_refused():
    stream, _ = out_of_band(sw.zeros(3))
    with pytest.raises(sw.FormatError, match="needs 12 bytes, but its buffer has 8"):
        pickle.loads(stream, buffers=[bytes(8)])


def test_a_later_version_is_refused():
    make, arguments, state = sw.zeros(3).__reduce_ex__(5)
    with pytest.raises(sw.FormatError, match="version 2"):
        make(*arguments).__setstate__({**state, "version": 2})


@pytest.mark.parametrize("how", DUPLICATORS)
def test_a_duplicate_parameter_is_unshared_so_that_it_can_stay_packed(how):
    twin = DUPLICATORS[how](sw.nn.Parameter(counting(2, 3)))
    assert (type(twin), twin.requires_grad, twin._buffer.shared) == (sw.nn.Parameter, True, False)
    assert_same(twin.detach(), counting(2, 3))


def test_a_parameter_stays_on_a_lent_buffer_only_if_it_can_be_trained_there():
    x = sw.nn.Parameter(counting(2, 3))
    stream, (buffer,) = out_of_band(x)
    assert np.shares_memory(pickle.loads(stream, buffers=[buffer]).detach(), x.detach())
    assert pickle.loads(stream, buffers=[bytes(buffer)]).writable


def test_a_copy_of_a_read_only_tensor_is_writable():
    assert copy.copy(sw.asarray(b"abc")).writable


def test_deepcopy_keeps_one_tensor_as_one():
    x = sw.ones(2)
    first, second = copy.deepcopy([x, x])
    assert first is second is not x


def test_errors_survive_pickling():
    with pytest.raises(sw.ShapeError) as caught:
        sw.zeros(2) + sw.zeros(3)
    twin = pickle.loads(pickle.dumps(caught.value))
    assert (type(twin), str(twin)) == (sw.ShapeError, str(caught.value))
