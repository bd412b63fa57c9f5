"""DLPack, `__cuda_array_interface__` and pointers, with the stand-in as the other library."""

import ctypes
import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import stridewise as sw
from stridewise.backends.buffer import Lease
from tests.cuda.test_running import address, on_gpu

N = 8


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("dtype", ctypes.c_uint8 * 4),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


def inside(capsule):
    """Return a capsule's DLTensor, which is valid while the capsule lives."""
    versioned = "versioned" in repr(capsule)
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    read = signature(("PyCapsule_GetPointer", ctypes.pythonapi))
    return DLTensor.from_address(
        read(capsule, b"dltensor_versioned") + 32 if versioned else read(capsule, b"dltensor")
    )


class Foreign:
    """Another library's array of sevens, which its stream has yet to write."""

    def __init__(self, stand_in, device=0):
        self.stand_in, self.device, self.stream = stand_in, device, stand_in.stream(device)
        self.address = stand_in.filled(N, 7, self.stream, device)


class Producer(Foreign):
    def __dlpack_device__(self):
        return 2, self.device

    def __dlpack__(self, stream=None, max_version=None):
        event = self.stand_in.call("cuEventCreate", 0, device=self.device)
        self.stand_in.call("cuEventRecord", event, self.stream, device=self.device)
        self.stand_in.call("cuStreamWaitEvent", stream or 1, event, 0, device=self.device)
        array = np.asarray(Lease(self.address, 4 * N, self)).view(np.float32)
        capsule = array.__dlpack__(max_version=max_version)
        inside(capsule).device[:] = 2, self.device
        return capsule


class OldProducer(Producer):
    def __dlpack__(self, stream=None):
        return super().__dlpack__(stream)


def with_interface(foreign, **changes):
    foreign.__cuda_array_interface__ = {
        "version": 3,
        "shape": (N,),
        "typestr": "<f4",
        "data": (foreign.address, False),
        "stream": foreign.stream,
        **changes,
    }
    return foreign


def test_a_consumers_stream_waits_for_our_work(stand_in):
    for value, stream in enumerate([None, 0, 1, 2, stand_in.stream()]):
        for version in (None, (1, 0)):
            x = on_gpu(N, value + 1) * on_gpu(N, 7)
            capsule = x.__dlpack__(stream=stream, max_version=version)
            assert stand_in["pending"] >= 3, "the host waited"
            seen = stand_in.read(inside(capsule).data, N, stream or 1)
            assert seen.sum() == 7 * N * (value + 1)
            del capsule, x


def test_a_consumer_may_decline_to_wait(stand_in):
    x = on_gpu(N, 7)
    capsule = x.__dlpack__(stream=-1)
    assert stand_in["pending"] == 1
    assert np.isnan(stand_in.read(inside(capsule).data, N, 1)).all()
    with pytest.raises(sw.ArgumentError, match="stream"):
        x.__dlpack__(stream=-2)
    with pytest.raises(sw.DTypeError, match="stream"):
        x.__dlpack__(stream="default")


def test_a_capsule_describes_the_tensor(stand_in):
    values = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    x = sw.asarray(values).astype(sw.bfloat16).to("cuda:1")[1, :, 1:]
    capsule = x.__dlpack__(max_version=(1, 1))
    tensor = inside(capsule)
    assert x.__dlpack_device__() == tuple(tensor.device) == (2, 1)
    assert (tensor.data + tensor.byte_offset, tensor.dtype[:]) == (address(x), [4, 16, 1, 0])
    assert (tensor.shape[:2], tensor.strides[:2]) == ([3, 3], [4, 1])
    y = sw.from_dlpack(capsule)
    assert (y.device, y.dtype, y.strides, address(y)) == (x.device, x.dtype, x.strides, address(x))
    assert_array_equal(y.numpy().astype(np.float32), values[1, :, 1:])

    capsule = x[:0].__dlpack__()
    assert inside(capsule).data is None
    assert sw.from_dlpack(capsule).shape == (0, 3)


def test_a_consumer_may_ask_for_a_copy_on_the_host(stand_in):
    x = on_gpu(N, 7)
    assert_array_equal(np.from_dlpack(x, device="cpu"), 7)
    with pytest.raises(sw.ArgumentError, match="no streams"):
        x.__dlpack__(stream=1, dl_device=(1, 0))
    for options in ({"dl_device": (1, 0), "copy": False}, {"dl_device": (2, 1)}):
        with pytest.raises(BufferError):
            x.__dlpack__(**options)


def test_memory_is_not_reused_until_a_consumer_has_finished(stand_in):
    for stream in (1, 2, stand_in.stream()):
        result = int(stand_in.call("cuMemAlloc", 4 * N))
        capsule = on_gpu(N, 7).__dlpack__(stream=stream)
        data = inside(capsule).data
        other = on_gpu(N, 1)
        assert address(other) != data
        stand_in.call("cuMemcpyDtoDAsync", result, data, 4 * N, stream)
        del capsule
        reuser = on_gpu(N, 2)
        assert address(reuser) == data
        sw.synchronize()
        assert_array_equal(stand_in.read(result, N, stream), 7)


def test_our_stream_waits_for_a_producer(stand_in):
    for kind in (Producer, OldProducer):
        for device in (0, 1):
            producer = kind(stand_in, device)
            x = sw.from_dlpack(producer)
            assert (x.device, address(x)) == (f"cuda:{device}", producer.address)
            assert x.writable == (kind is Producer)
            assert_array_equal(x.numpy(), 7)
    assert_array_equal(sw.asarray(Producer(stand_in)).numpy(), 7)
    # These two are given no stream, and so order only the default one.
    assert_array_equal(sw.from_dlpack(OldProducer(stand_in), device="cpu").numpy(), 7)
    assert_array_equal(sw.from_dlpack(Producer(stand_in).__dlpack__()).numpy(), 7)


def test_a_producer_lives_until_our_work_is_done(stand_in):
    for make in (Producer, lambda stand_in: with_interface(Foreign(stand_in))):
        producer = make(stand_in)
        x, freed = sw.asarray(producer), producer.address
        finalizer = weakref.finalize(producer, stand_in.call, "cuMemFree", freed)
        del producer
        y = x * x
        assert finalizer.alive
        del x
        assert not finalizer.alive
        assert_array_equal(y.numpy(), 49)


def test_a_refused_capsule_is_left_as_it_was(stand_in):
    capsule = Producer(stand_in).__dlpack__()
    inside(capsule).dtype[2] = 4
    with pytest.raises(sw.DTypeError, match="4 lanes"):
        sw.from_dlpack(capsule)
    assert tuple(inside(capsule).device) == (2, 0)


def test_our_interface_names_a_stream_that_lasts(stand_in):
    stream = stand_in.stream()
    with sw.on_stream(stream):
        x = on_gpu(N, 7).reshape(2, 4).T
        interface = x.__cuda_array_interface__
        assert_array_equal(stand_in.read(address(x), N, interface["stream"]), 7)
    assert interface.pop("stream") not in (0, stream)
    assert interface == {
        "version": 3,
        "shape": (4, 2),
        "typestr": "<f4",
        "strides": (4, 16),
        "data": (address(x), False),
    }
    assert x[:0].__cuda_array_interface__["data"][0] == 0
    assert sw.broadcast_to(x, (3, 4, 2)).__cuda_array_interface__["data"][1] is True
    for other in (sw.ones(3), sw.ones(3, dtype=sw.bfloat16).to("cuda:0")):
        assert not hasattr(other, "__cuda_array_interface__")


def test_an_interface_is_shared_once_its_stream_has_run(stand_in):
    foreign = with_interface(Foreign(stand_in, 1))
    x = sw.asarray(foreign)
    assert (x.device, address(x), x.writable) == ("cuda:1", foreign.address, True)
    assert_array_equal(x.numpy(), 7)
    assert stand_in["retained"] == 0b10

    for stream, writer in [(None, 1), (0, 1), (1, 1), (2, 2), (stand_in.stream(1),) * 2]:
        foreign.address = int(stand_in.call("cuMemAlloc", 4 * N))
        stand_in.call("cuMemsetD32Async", foreign.address, 5, N, writer, device=int(writer > 2))
        assert_array_equal(sw.asarray(with_interface(foreign, stream=stream, typestr="<i4")), 5)

    foreign.address = address(source := sw.arange(8.0).to("cuda:0"))
    last = {"data": (foreign.address + 28, True), "strides": (-4,), "stream": None}
    backwards = sw.asarray(with_interface(foreign, **last))
    assert not backwards.writable
    assert_array_equal(backwards.numpy(), source.numpy()[::-1])
    assert sw.asarray(with_interface(foreign, shape=(0,), data=(0, False), stream=None)).size == 0


def test_an_interface_that_cannot_be_shared_is_refused(stand_in):
    foreign = Foreign(stand_in)
    for changes, message in [
        ({"mask": foreign}, "mask"),
        ({"typestr": ">f4"}, "byte order"),
        ({"strides": (2,)}, "not aligned"),
        ({"data": (foreign.address + 1, False)}, "not aligned"),
        ({"data": (4096, False)}, "not in CUDA's memory"),
    ]:
        with pytest.raises(sw.Error, match=message):
            sw.asarray(with_interface(foreign, **changes))


def test_a_pointer_is_borrowed_or_copied(stand_in):
    foreign = Foreign(stand_in)
    arguments = (foreign.address, (2, 4), sw.float32)
    with sw.on_stream(foreign.stream):
        borrowed = sw.from_pointer(*arguments, owner=foreign, device="cuda:0")
        copied = sw.from_pointer(*arguments, owner=None, device="cuda:0", copy=True)
        assert stand_in["pending"] == 0, "the source is still needed"
    borrowed *= borrowed
    sw.synchronize()
    assert_array_equal(stand_in.read(foreign.address, N, foreign.stream), 49)
    assert_array_equal(copied.numpy(), 7)
    assert not sw.from_pointer(*arguments, owner=None, device="cuda:0", writable=False).writable

    with pytest.raises(sw.DeviceError, match="is on cuda:0, not cuda:1"):
        sw.from_pointer(*arguments, owner=None, device="cuda:1")
    host = np.zeros(N, np.float32)
    with pytest.raises(sw.DeviceError, match="not in CUDA's memory"):
        sw.from_pointer(host.ctypes.data, (N,), sw.float32, owner=host, device="cuda:0")


def test_an_owner_outlives_our_work_on_a_tensor_in_a_cycle(stand_in):
    class Owner(Foreign):
        def __del__(self):
            stand_in.call("cuMemFree", self.address)

    gc.disable()  # so that the owner stays the oldest, and is finalised first
    cycle = [sw.asarray(with_interface(Owner(stand_in)))]
    cycle.append(cycle)
    y, used = cycle[0] * cycle[0], stand_in.used()
    del cycle
    gc.collect()
    assert_array_equal(y.numpy(), 49)
    assert stand_in.used() == used - 4 * N
