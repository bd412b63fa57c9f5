"""Kernels, transfers, memory and streams, on the stand-in."""

import gc
import os
import threading
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import stridewise as sw
import stridewise.nn.functional as F
from tests.devices.families import FAMILIES, operands

MB = 1 << 20


def on_gpu(count, value, device="cuda:0"):
    """Return a tensor whose upload is still queued."""
    return sw.full(count, float(value)).to(device)


def address(x):
    return x._buffer.address + x._offset


@pytest.mark.parametrize("part", range(3))
def test_kernels_equal_the_cpu(stand_in, part):
    for family in list(FAMILIES)[part::3]:
        for actual, expected in zip(
            FAMILIES[family]("cuda:0"), FAMILIES[family]("cpu"), strict=True
        ):
            assert (actual.device, actual.dtype) == ("cuda:0", expected.dtype)
            wide = [x.numpy().astype(np.float64) for x in (actual, expected)]
            assert_allclose(*wide, rtol=1e-4, atol=1e-5, err_msg=family)


def test_a_bad_index_is_reported(stand_in):
    with pytest.raises(IndexError):
        on_gpu(5, 1)[sw.asarray([5]).to("cuda:0")]


def test_training_equals_the_cpu(stand_in):
    def train(device):
        x, target, weight = operands(device, (6, 5), (6, 3), (3, 5))
        weight.requires_grad = True
        optimizer = sw.optim.SGD([weight], lr=0.1)
        for _ in range(2):
            optimizer.zero_grad()
            F.mse_loss(F.relu(F.linear(x, weight)), target).backward()
            optimizer.step()
        return weight.detach().numpy()

    assert_allclose(train("cuda:1"), train("cpu"), rtol=1e-5, atol=1e-6)
    assert stand_in["retained"] == 0b10


def test_a_compiled_function_equals_the_cpu(stand_in):
    function = sw.compile(lambda x, y: sw.tanh(x * y + 1))
    for _ in range(2):
        results = [function(*operands(d, (3, 9), (9,))).numpy() for d in ("cuda:0", "cpu")]
        assert_allclose(*results, rtol=1e-5, atol=1e-6)


def test_transfers_keep_values_and_layout(stand_in):
    values = np.arange(120, dtype=np.float32).reshape(2, 3, 4, 5)
    source = sw.asarray(values, copy=True, layout="NHWC")
    x = source.to("cuda:0")
    source[...] = -1
    y = x.to("cuda:1")
    assert (y.device, y.layout) == ("cuda:1", "NHWC")
    assert_array_equal(y.numpy(), values)
    assert_array_equal(x[1, ::-1].to("cuda:1").numpy(), values[1, ::-1])
    assert sw.zeros((0, 3)).to("cuda:0").to("cuda:1").numpy().shape == (0, 3)


def test_large_transfers_pin_little_memory(stand_in):
    values = np.arange(20 * MB + 3, dtype=np.int32)  # more than may be on its way at once
    source = values.copy()
    x = sw.asarray(source).to("cuda:0")
    source[...] = 0
    assert 1 < stand_in["pending"] <= 8
    assert_array_equal(x.numpy(), values)
    assert stand_in["largest_pinned"] == 8 * MB


def test_many_small_uploads_neither_stall_nor_pile_up(stand_in):
    tensors = [on_gpu(3, i) for i in range(100)]
    assert stand_in["pending"] == 100
    tensors += [on_gpu(3, i) for i in range(100, 400)]
    assert stand_in["live_events"] <= 256
    assert [x.numpy()[0] for x in tensors] == list(range(400))
    on_gpu(3, 0)
    assert stand_in["live_events"] == 1


def test_work_is_queued_until_synchronize(stand_in):
    sw.devices()
    sw.synchronize()
    assert stand_in["retained"] == 0, "listing devices made a context"
    x, _ = on_gpu(9, 3), on_gpu(9, 4, "cuda:1")
    y = x * x
    assert stand_in["pending"] == 3
    sw.synchronize("cuda:0")
    assert stand_in["pending"] == 1
    sw.synchronize()
    assert stand_in["pending"] == 0
    assert_array_equal(stand_in.read(address(y), 9, stand_in.stream()), 9)


def test_another_thread_needs_no_context_of_its_own(stand_in):
    x, seen = on_gpu(9, 3), []
    thread = threading.Thread(target=lambda: seen.extend([(x * x).numpy()[0], stand_in.depth()]))
    thread.start()
    thread.join()
    assert seen == [9, 0]


def test_on_stream_is_ordered_at_both_ends(stand_in):
    handle = stand_in.stream()
    streams = [
        (handle, handle),
        (0, 1),
        (SimpleNamespace(cuda_stream=handle), handle),
        (SimpleNamespace(ptr=handle), handle),
        (SimpleNamespace(__cuda_stream__=lambda: (0, handle)), handle),
    ]
    for i, (stream, number) in enumerate(streams, 2):
        x = on_gpu(9, i)
        with sw.on_stream(stream):
            y = x * x
            assert_array_equal(stand_in.read(address(y), 9, number), i**2)
            z = y * y
        assert stand_in["pending"] > 0
        assert_array_equal(z.numpy(), i**4)


def test_blocks_on_streams_may_end_in_any_order(stand_in):
    streams = stand_in.stream(), stand_in.stream()
    blocks = [sw.on_stream(stream) for stream in streams]
    x = on_gpu(9, 2)
    for block in blocks:
        block.__enter__()
        x = x * x
    for block, stream in zip(blocks, streams, strict=True):
        block.__exit__(None, None, None)
        stand_in.call("cuStreamDestroy", stream)
        x = x * x
    assert_array_equal(x.numpy(), 2**16)


def test_unusable_streams_are_refused(stand_in):
    with pytest.raises(sw.DeviceError, match="primary context of cuda:0"):
        sw.on_stream(stand_in.stream(device=1)).__enter__()
    for handle in (-1, 2, 1 << 64):
        with pytest.raises(sw.ArgumentError, match="stream"):
            sw.on_stream(handle)
    with pytest.raises(sw.DeviceError, match="for CUDA devices"):
        sw.on_stream(1, "cpu")
    assert_array_equal(on_gpu(3, 7).numpy(), 7)


def test_the_cache_is_released_before_memory_runs_out(stand_in):
    stand_in["limit"] = 16 * MB

    def empty(size):
        return sw.empty(size * MB, dtype=sw.uint8, device="cuda:0")

    kept = empty(4)
    on_gpu(MB, 1)  # cached with its upload still queued, which freeing must wait for
    assert stand_in.used() == 8 * MB
    large = empty(10)
    assert stand_in.used() == kept.nbytes + large.nbytes
    empty(1)
    with pytest.raises(MemoryError, match=r"3,145,728 bytes: 14,680,064 are live and 1,048,576 ca"):
        empty(3)
    assert stand_in.used() == 14 * MB
    x = on_gpu(MB // 8, 3)
    out = sw.empty_like(x)
    empty(1)
    assert stand_in.used() == 16 * MB  # so there is no room for a kernel's code
    assert_array_equal(sw.multiply(x, x, out=out).numpy(), 9)


def test_exit_is_clean_with_tensors_and_exports_alive(stand_in):
    x = on_gpu(9, 3)
    loan = sw.from_pointer(address(x), (9,), sw.float32, owner=x, device="cuda:0")
    alive = [x * x, loan, x.__dlpack__(), x.__dlpack__(stream=stand_in.stream())]
    alive.append(alive)
    assert stand_in["pending"] > 0
    return alive


def test_a_forked_child_is_told_to_spawn(stand_in):
    x = on_gpu(9, 3)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child == 0:
        try:
            x.numpy()
        except sw.DeviceError as error:
            os._exit(0 if "spawn" in str(error) else 1)
        os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert_array_equal(x.numpy(), 3)


def test_an_old_driver_and_a_missing_device_are_named(stand_in):
    stand_in["version"] = 12080
    with pytest.raises(sw.DeviceError, match=r"CUDA 12\.8.*Install a driver for CUDA 13"):
        on_gpu(1, 0)
    assert "cuda:0" not in sw.devices()
    stand_in["version"] = 13000
    with pytest.raises(sw.DeviceError, match="cuda has 2"):
        on_gpu(1, 0, "cuda:2")


def test_memory_that_the_cycle_collector_returns_is_still_there(stand_in):
    cycle = [on_gpu(9, 3)]
    cycle.append(cycle)
    first = address(cycle[0])
    del cycle
    gc.collect()
    assert stand_in.used() == 36
    x = on_gpu(9, 4)
    assert address(x) == first
    assert_array_equal(x.numpy(), 4)


def test_a_gpu_newer_than_nvrtc_is_given_ptx(stand_in):
    from cuda.bindings import nvrtc

    stand_in["capability"] = 990
    x = on_gpu(9, 3, "cuda:1")
    assert_array_equal((x * x).numpy(), 9)
    newest = max(nvrtc.nvrtcGetSupportedArchs()[1])
    assert f".target sm_{newest}\n".encode() in stand_in.images[-1]
