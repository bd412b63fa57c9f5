"""Moving tensors between devices, and looking at those that are on one."""

import copy
import pickle

import numpy as np
import pytest

import stridewise as sw
from stridewise.backends.registry import as_device
from tests.support import assert_same, dense, place, random_values

SHAPE = (2, 3, 4, 5)


@pytest.fixture(scope="module")
def other(device):
    """A second device on the same hardware, with a queue and memory of its own."""
    family, index = str(device).split(":")
    if family != "opencl":
        if f"{family}:1" not in sw.devices():
            pytest.skip(f"there is only one {family} device")
        return as_device(f"{family}:{int(index == '0')}")
    from stridewise.backends.opencl.device import OpenClDevice, find_hardware

    return OpenClDevice(90, find_hardware()[int(index)])


def test_a_device_is_listed_and_equals_its_name(device):
    assert sw.devices()[0] == "cpu"
    assert sw.ones(1, device=str(device)).device is device
    assert device in sw.devices()


@pytest.mark.parametrize(
    "dtype", ["bool", "uint8", "bfloat16", "float8_e5m2", "int64", "complex128"]
)
def test_any_dtype_and_strides_come_back_in_their_layout(device, rng, dtype):
    for _ in range(10):
        values = random_values(rng, SHAPE, getattr(sw, dtype))
        x = place(rng, values)
        there = x.to(device)
        back = there.to("cpu")
        assert (there.device, there.layout, back.layout) == (device, x.layout, x.layout)
        assert_same(back, values)


@pytest.mark.parametrize("dtype", [sw.float32, sw.complex128], ids=str)
@pytest.mark.parametrize(
    "key", [np.s_[..., ::-1], np.s_[1, ::2, :, 1], np.s_[1], np.s_[1, 2, 3, 4]]
)
def test_views_come_back(device, rng, key, dtype):
    values = random_values(rng, SHAPE, dtype)
    view = dense(values, "NHWC").to(device)[key]
    assert view.to("cpu").layout == view.layout
    assert_same(view.to("cpu"), values[key])
    assert_same(view.numpy(), values[key])


def test_a_reversed_import_survives_a_round_trip(device):
    x = sw.from_dlpack(np.arange(6).reshape(2, 3)[:, ::-1])
    assert x.to(device).to("cpu").tolist() == [[2, 1, 0], [5, 4, 3]]


def test_device_dtype_and_layout_change_at_once(device, rng):
    values = random_values(rng, SHAPE, sw.uint8)
    x = sw.asarray(values).to(device, dtype=sw.float32, layout="NHWC")
    assert (x.device, x.layout) == (device, "NHWC")
    assert x.to(device) is x
    assert_same(x.to("cpu", dtype=sw.complex64, layout="NCHW"), values.astype(np.complex64))


def test_casts_without_a_kernel_are_done_by_the_host(device):
    x = sw.asarray([1.0, 2.0]).to(device, dtype=sw.complex64)
    x[0] = sw.asarray(3.0)
    assert x.tolist() == [3, 2]


def test_writes_into_strided_views_leave_the_gaps_alone(device, rng):
    values, part = random_values(rng, (6, 7)), random_values(rng, (3, 4))
    for home, origin in [(device, "cpu"), ("cpu", device)]:
        x, expected = sw.asarray(values, device=home, copy=True), values.copy()
        x[::-2, ::2], expected[::-2, ::2] = sw.asarray(part, device=origin), part
        assert_same(x, expected)


def test_the_source_may_change_as_soon_as_the_call_returns(device):
    values, copies = np.zeros(100_000, np.float32), []
    for number in range(40):
        values[...] = number
        copies.append(sw.asarray(values).to(device))
    sw.synchronize(device)
    assert [set(np.unique(x.numpy())) for x in copies] == [{number} for number in range(40)]


def test_a_number_on_the_cpu_joins_in_with_its_latest_value(device):
    x, scale = sw.ones(2, device=device), sw.asarray(2.0)
    assert (x * scale).tolist() == [2, 2]
    scale += 1
    assert (x * scale).tolist() == [3, 3]
    scale.numpy()[...] = 4
    assert (x * scale).tolist() == [4, 4]


def test_between_two_devices(device, other, rng):
    values = random_values(rng, SHAPE)
    moved = dense(values, "NHWC").to(device)[..., ::-1].to(other)
    assert (moved.device, moved.layout) == (other, "NHWC")
    assert_same(moved, values[..., ::-1])
    with pytest.raises(sw.DeviceError, match=f"{device} and {other}"):
        moved.to(device) + moved


def test_gradients_cross_devices(device):
    x, scale = sw.asarray([[1.0, 2.0], [3.0, 4.0]], layout="WH"), sw.asarray(3.0)
    x.requires_grad = scale.requires_grad = True
    (sw.square(x.to(device)) * scale).to("cpu").sum().backward()
    assert (x.grad.device, x.grad.layout, x.grad.tolist()) == ("cpu", "WH", [[6, 12], [18, 24]])
    assert (scale.grad.device, scale.grad.item()) == ("cpu", 30)


def test_gradients_follow_a_write_from_another_device(device):
    x, y = sw.asarray([1.0, 2.0]), sw.zeros(3, device=device)
    x.requires_grad = True
    y[1:] = x
    sw.square(y).sum().backward()
    assert (x.grad.device, x.grad.tolist()) == ("cpu", [2, 4])


@pytest.mark.parametrize(
    "mix", [sw.add, sw.matmul, lambda a, b: sw.concat([a, b]), lambda a, b: sw.exp(a, out=b)]
)
def test_mixing_devices_names_both(device, mix):
    here, there = sw.ones(2), sw.ones(2, device=device)
    for operands in [(here, there), (there, here)]:
        with pytest.raises(sw.DeviceError, match=f"cpu.*{device}|{device}.*cpu"):
            mix(*operands)


def test_printing(device):
    x = sw.arange(6).reshape(2, 3)
    assert repr(x.to(device)[:, ::-1]) == repr(x[:, ::-1]).replace("cpu", str(device))


@pytest.mark.parametrize("suffix", ["npy", "npz", "safetensors"])
def test_saving(device, rng, tmp_path, suffix):
    values = random_values(rng, SHAPE)
    sw.save(tmp_path / f"x.{suffix}", dense(values, "NHWC").to(device))
    assert_same(sw.load(tmp_path / f"x.{suffix}"), values)


@pytest.mark.parametrize("clone", [lambda x: pickle.loads(pickle.dumps(x)), copy.deepcopy])
def test_pickles_and_copies_stay_on_the_device(device, rng, clone):
    values = random_values(rng, SHAPE)
    x = dense(values, "NHWC").to(device)
    twin = clone(x)
    x.fill(0)
    assert (twin.device, twin.layout) == (device, "NHWC")
    assert_same(twin, values)
