"""Sharing memory with NumPy, with buffers and through pointers."""

import array as stdlib_array
import contextlib
import ctypes
import gc
import mmap
import operator
import weakref

import numpy as np
import pytest

import stridewise as sw
from tests.runtime.children import run_python
from tests.tensors.support import EXTENDED, STANDARD, assert_same, counting, stored

WRITES = {
    "operator": lambda x: operator.iadd(x, 1),
    "out": lambda x: sw.negative(x, out=x),
    "reduction out": lambda x: sw.max(x, 0, out=x[0]),
    "element": lambda x: operator.setitem(x, (0, 0), 9),
    "view": lambda x: operator.setitem(x.T[::-1], 0, 9),
    "index array": lambda x: operator.setitem(x, [0], 9),
    "flat": lambda x: operator.setitem(x.T.flat, 1, 9),
    "as_strided": lambda x: sw.as_strided(x, (1,), (0,)).fill(9),
    "copy_from": lambda x: x.copy_from([7, 8, 9]),
    "resize": lambda x: x.resize(2),
    "export": lambda x: sw.asarray(x.numpy()).fill(9),
}


@pytest.mark.parametrize("name", STANDARD + EXTENDED)
def test_every_dtype_crosses_both_ways_without_a_copy(name):
    array = counting(3, 4, dtype=getattr(sw, name))[::-1, ::2].T
    x = sw.asarray(array, copy=False)
    assert_same(x, array)
    for exported in (x.numpy(), np.asarray(x), np.asarray(x, copy=False)):
        assert (exported.ctypes.data, exported.strides) == (array.ctypes.data, array.strides)


def test_writes_on_either_side_show_on_the_other():
    array, own = np.zeros(3), sw.zeros(3)
    for x, other in [(sw.asarray(array), array), (own, own.numpy())]:
        x[0], other[1] = 1, 2
        assert x.tolist() == other.tolist() == [1, 2, 0]


def test_a_copy_that_is_asked_for_shares_nothing():
    array = counting(3)
    x = sw.asarray(array)
    for copied in (sw.asarray(array, copy=True), sw.asarray(x, copy=True), np.array(x)):
        assert not np.shares_memory(np.asarray(copied), array)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ([1, 2], {}),
        (1.0, {}),
        (np.zeros(2), {"dtype": sw.float32}),
        (np.zeros((2, 3)), {"layout": (1, 0)}),
        (np.zeros(2, ">f4"), {}),
        (np.zeros(2, "u1,f4")["f1"], {}),
    ],
)
def test_a_copy_that_is_forbidden_raises(data, options):
    with pytest.raises(sw.SharingError, match="copy"):
        sw.asarray(data, copy=False, **options)


def test_foreign_byte_order_and_packed_records_are_converted():
    records = np.zeros(3, "u1,f4")
    records["f1"] = values = np.float32([1, 2.5, -4])
    for array in (values.astype(">f4"), records["f1"]):
        assert_same(sw.asarray(array), values)
        assert sw.asarray(array).sum().item() == -0.5


def test_misaligned_memory_is_read_and_written_by_large_kernels():
    code = """
        source = np.arange(1 << 23, dtype=np.float32).reshape(2, 64, 256, 256) % 100
        for shift in (1, 4):
            memory = np.zeros(source.nbytes + shift, np.uint8)[shift:].view(np.float32)
            x = sw.from_physical(memory.reshape(2, 256, 256, 64), "NHWC")
            x.copy_from(source)
            x += 1
            print(np.array_equal(x.to(layout="NCHW"), source + 1), int(x.max()))
    """
    assert run_python(code).splitlines() == ["True 100"] * 2


def test_reshaping_an_array_in_place_does_not_affect_the_tensor():
    array = counting(6).copy()
    x = sw.asarray(array)
    array.resize((2, 3))
    x.numpy().resize((3, 2))
    assert_same(x + 0, counting(6))


def test_a_view_keeps_an_imported_array_alive_and_no_longer():
    array = np.arange(4.0)
    alive = weakref.ref(array)
    exported = sw.asarray(array)[1:].numpy()
    del array
    assert alive() is not None
    del exported
    assert alive() is None


@pytest.mark.parametrize("name", ["transpose", "sum", "mean", "var", "std", "max", "sqrt", "ravel"])
def test_numpys_functions_accept_tensors(name):
    array, function = counting(2, 3), getattr(np, name)
    np.testing.assert_allclose(np.asarray(function(stored(array))), function(array), rtol=1e-6)


def test_an_array_with_a_tensor_gives_a_tensor():
    assert_same(counting(3) - sw.ones(3), counting(3) - 1)


def test_updating_an_array_with_a_tensor_never_silently_leaves_it_unchanged():
    array = alias = np.zeros(3, np.float32)
    with contextlib.suppress(TypeError):
        array += sw.ones(3)
        assert alias.tolist() == [1, 1, 1]
    assert array is alias


def test_bytes_are_read_only_and_a_bytearray_is_shared():
    assert_same(sw.asarray(b"\x01\xff", copy=False), np.uint8([1, 255]))
    assert not sw.asarray(b"\x01").writable
    data = bytearray(b"abc")
    sw.asarray(data)[1:] -= 32
    assert data == b"aBC"


@pytest.mark.parametrize("code", "bBhHiIlLqQfd")
def test_a_typed_buffer_keeps_its_type(code):
    data = stdlib_array.array(code, [1, 2, 3])
    x = sw.asarray(data, copy=False)
    x *= 2
    assert (x.dtype, data.tolist()) == (np.dtype(code), [2, 4, 6])


def test_shaped_and_strided_buffers_are_shared():
    data = bytearray(range(6))
    assert sw.asarray(memoryview(data).cast("B", (2, 3))).tolist() == [[0, 1, 2], [3, 4, 5]]
    assert sw.asarray(memoryview(data)[::-2], copy=False).tolist() == [5, 3, 1]


def test_a_buffer_cannot_be_freed_under_a_tensor():
    data, mapped = bytearray(8), mmap.mmap(-1, 8)
    views = [sw.asarray(data)[2:], sw.asarray(mapped)[2:]]
    for free in (data.clear, mapped.close):
        with pytest.raises(BufferError):
            free()
    views.clear()
    mapped.close()


def test_a_mapped_file_is_written_only_if_its_mapping_allows(tmp_path):
    path = tmp_path / "mapped"
    path.write_bytes(b"abc")
    with path.open("r+b") as file:
        with mmap.mmap(file.fileno(), 0) as mapped:
            sw.asarray(mapped)[0] = ord("x")
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
            assert not sw.asarray(mapped).writable
    assert path.read_bytes() == b"xbc"


def test_from_pointer_reads_a_layout_or_strides():
    memory = counting(2, 4, 5, 3)
    address = memory.ctypes.data
    x = sw.from_pointer(address, (2, 3, 4, 5), sw.float32, owner=memory, layout="NHWC")
    assert_same(x, memory.transpose(0, 3, 1, 2))
    assert x.layout == "NHWC"
    backwards = sw.from_pointer(address + 16, (3,), sw.float32, owner=memory, strides=(-8,))
    assert backwards.tolist() == [5, 3, 1]
    backwards.fill(0)
    assert memory.ravel()[:6].tolist() == [0, 2, 0, 4, 0, 6]


def test_from_pointer_keeps_its_owner_as_long_as_any_view():
    owner = (ctypes.c_int32 * 4)(1, 2, 3, 4)
    alive = weakref.ref(owner)
    x = sw.from_pointer(ctypes.addressof(owner), 4, sw.int32, owner=owner)
    copied = sw.from_pointer(ctypes.addressof(owner), 4, sw.int32, owner=owner, copy=True)
    exported = np.from_dlpack(x[2:])
    del owner, x
    gc.collect()
    assert alive() is not None
    assert exported.tolist() == [3, 4]
    del exported
    assert alive() is None
    assert copied.tolist() == [1, 2, 3, 4]


def test_a_null_pointer_is_only_for_an_empty_tensor():
    assert sw.from_pointer(0, (0, 3), sw.float32, owner=None).shape == (0, 3)
    with pytest.raises(sw.ArgumentError, match="0x0"):
        sw.from_pointer(0, (2, 3), sw.float32, owner=None)


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("source", ["array", "pointer", "dlpack", "broadcast"])
def test_read_only_stays_read_only(source, write):
    array = counting(2, 3)
    frozen = array.view()
    frozen.flags.writeable = False
    x = {
        "array": sw.asarray(frozen),
        "pointer": sw.from_pointer(array.ctypes.data, (2, 3), "f4", owner=array, writable=False),
        "dlpack": sw.from_dlpack(frozen),
        "broadcast": sw.broadcast_to(array, (2, 3)),
    }[source]
    with pytest.raises(sw.ReadOnlyError):
        WRITES[write](x)
    np.testing.assert_array_equal(array, counting(2, 3))
    assert np.shares_memory(x.numpy(), array)
    assert x.copy().writable


def test_an_imported_array_whose_elements_overlap_is_read_only():
    windows = np.lib.stride_tricks.as_strided(np.arange(4), (3, 2), (8, 8))
    assert not sw.asarray(windows).writable
