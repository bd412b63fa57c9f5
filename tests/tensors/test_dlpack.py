"""DLPack in both directions, with NumPy, with PyTorch and with ourselves."""

import ctypes
import weakref

import numpy as np
import pytest

import stridewise as sw
from tests.runtime.children import run_python
from tests.tensors.support import EXTENDED, STANDARD, assert_same, counting, stored

# DLDataTypeCode, from dlpack.h.
TYPE_CODES = dict(zip(EXTENDED, [4, 10, 11, 12, 13], strict=True))


class Foreign:
    """Shows nothing of its source but the protocol."""

    def __init__(self, source):
        self.__dlpack__ = source.__dlpack__
        self.__dlpack_device__ = source.__dlpack_device__


class Legacy:
    """A producer from before DLPack 1.0."""

    def __init__(self, source):
        self.source = source

    def __dlpack__(self, stream=None):
        return self.source.__dlpack__()


def dl_tensor(capsule):
    """Return the bytes of an unversioned capsule's DLTensor, as far as its dtype."""
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    return (ctypes.c_uint8 * 24).from_address(address)


def every_bit_pattern(name):
    width = getattr(sw, name).itemsize
    return np.arange(256**width).astype(f"u{width}")


@pytest.mark.parametrize("name", STANDARD)
def test_numpy_and_we_share_memory_both_ways(name):
    array = counting(2, 4, 5, 3, dtype=name).transpose(0, 3, 1, 2)[:, :, 1::2]
    x = sw.from_dlpack(array)
    assert_same(x, array)
    assert (x.layout, x.writable, x.__dlpack_device__()) == ("NHWC", True, (1, 0))
    back = np.from_dlpack(x)
    assert (back.ctypes.data, back.strides, back.dtype) == (array.ctypes.data, array.strides, name)


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (1, 2) * 4])
def test_any_rank_and_empty_tensors_cross(shape):
    assert_same(sw.from_dlpack(Foreign(stored(counting(*shape)))), counting(*shape))


@pytest.mark.parametrize("name", EXTENDED)
@pytest.mark.parametrize("producer", [Foreign, Legacy])
def test_extended_floats_cross_bit_for_bit(name, producer):
    bits = every_bit_pattern(name)
    x = sw.from_dlpack(producer(sw.asarray(bits.view(getattr(sw, name)))))
    assert (x.dtype.name, x.shape, x.numpy().ctypes.data) == (name, bits.shape, bits.ctypes.data)


@pytest.mark.parametrize("name", EXTENDED)
def test_extended_floats_carry_the_standards_type_code(name):
    x = sw.ones(3, dtype=name)
    capsule = x.__dlpack__()
    assert dl_tensor(capsule)[20:22] == [TYPE_CODES[name], 8 * x.itemsize]


def test_negative_strides_are_imported_without_a_copy():
    array = np.arange(6).reshape(2, 3)
    x = sw.from_dlpack(array[:, ::-1])
    assert x.tolist() == [[2, 1, 0], [5, 4, 3]]
    assert np.shares_memory(x.numpy(), array)


def test_negative_strides_are_exported_as_a_copy_unless_that_is_forbidden():
    x = sw.arange(6).reshape(2, 3)[:, ::-1]
    exported = np.from_dlpack(x)
    assert exported.tolist() == [[2, 1, 0], [5, 4, 3]]
    assert min(exported.strides) > 0
    with pytest.raises(BufferError, match="negative strides"):
        np.from_dlpack(x, copy=False)


def test_a_reversed_axis_of_one_element_needs_no_copy():
    x = sw.arange(6).reshape(2, 3)
    assert np.shares_memory(np.from_dlpack(x[::-1][:1]), x.numpy())


def test_read_only_memory_is_never_exported_as_writable():
    x = sw.asarray(b"abc")
    versioned = np.from_dlpack(x)
    assert np.shares_memory(versioned, x.numpy())
    assert not versioned.flags.writeable
    assert not np.shares_memory(np.from_dlpack(Legacy(x)), x.numpy())
    with pytest.raises(BufferError, match="read-only"):
        x.__dlpack__(copy=False)


def test_copy_is_honoured_in_both_directions():
    array = counting(3)
    assert not np.shares_memory(sw.from_dlpack(array, copy=True).numpy(), array)
    assert not np.shares_memory(np.from_dlpack(sw.asarray(array), copy=True), array)
    assert np.shares_memory(sw.from_dlpack(array, device="cpu", copy=False).numpy(), array)


def test_a_capsule_is_consumed_once():
    capsule = sw.arange(3).__dlpack__(max_version=(1, 0))
    assert sw.from_dlpack(capsule).tolist() == [0, 1, 2]
    with pytest.raises(sw.SharingError, match="unused"):
        sw.from_dlpack(capsule)


@pytest.mark.parametrize(
    ("byte", "value", "error"),
    [(8, 8, sw.SharingError), (20, 3, sw.DTypeError), (22, 4, sw.DTypeError)],
    ids=["device", "type code", "lanes"],
)
def test_a_capsule_that_we_cannot_read_is_refused_and_still_freed(byte, value, error):
    array = np.zeros(4, np.float32)
    alive, capsule = weakref.ref(array), array.__dlpack__()
    dl_tensor(capsule)[byte] = value
    with pytest.raises(error):
        sw.from_dlpack(capsule)
    del array, capsule
    assert alive() is None


def test_streams_and_other_devices_are_refused():
    with pytest.raises(sw.ArgumentError, match="stream"):
        sw.ones(2).__dlpack__(stream=1)
    with pytest.raises(BufferError, match=r"\(2, 0\)"):
        sw.ones(2).__dlpack__(dl_device=(2, 0))


def test_a_consumer_keeps_its_values_while_the_pool_is_churned():
    exported = np.from_dlpack(sw.full(50_000, 7.0)[10:])
    for _ in range(5):
        sw.zeros(50_000)
    assert (exported == 7).all()


def test_dropped_capsules_leak_nothing():
    array = np.zeros(4, sw.bfloat16)
    alive, x = weakref.ref(array), sw.asarray(array)
    for version in [None, (1, 0)] * 5000:
        x.__dlpack__(max_version=version)
    del array, x
    assert alive() is None


@pytest.mark.parametrize("name", STANDARD + EXTENDED)
def test_torch_and_we_share_every_dtype(name, torch):
    x = stored(counting(2, 3, dtype=getattr(sw, name)), (1, 0))
    theirs = torch.from_dlpack(x)
    assert (theirs.dtype, theirs.tolist()) == (getattr(torch, name), x.tolist())
    back = sw.from_dlpack(theirs)
    assert (back.dtype, back.strides, back.writable) == (x.dtype, x.strides, True)
    assert back.numpy().ctypes.data == theirs.data_ptr() == x.numpy().ctypes.data


@pytest.mark.parametrize("name", EXTENDED)
def test_every_extended_float_means_what_it_means_to_torch(name, torch):
    theirs = torch.from_numpy(every_bit_pattern(name)).view(getattr(torch, name))
    assert_same(sw.from_dlpack(theirs).astype(sw.float32), theirs.float().numpy())


def test_torchs_channels_last_is_nhwc(torch):
    theirs = torch.zeros(2, 3, 4, 5).to(memory_format=torch.channels_last)
    x = sw.asarray(theirs)
    x[1, 2, 3, 4] = 9
    assert (x.layout, theirs[1, 2, 3, 4].item()) == ("NHWC", 9)


def test_an_unsupported_dtype_leaves_the_producer_usable(torch):
    theirs = torch.ones(2).to(torch.float8_e8m0fnu)
    with pytest.raises(sw.DTypeError):
        sw.from_dlpack(theirs)
    assert theirs.float().tolist() == [1, 1]


def test_torch_survives_reversed_views_and_an_exit_with_shared_tensors_alive(torch):
    code = """
        import torch
        kept = [
            torch.from_dlpack(sw.arange(3)[::-1]),
            torch.from_dlpack(sw.ones(50_000, dtype=sw.bfloat16)),
            sw.from_dlpack(torch.ones(3)),
            sw.ones(50_000).__dlpack__(),
        ]
        kept.append(kept)
        print(kept[0].tolist())
    """
    assert run_python(code) == "[2, 1, 0]"
