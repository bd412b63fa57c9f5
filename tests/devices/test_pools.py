"""`sw.Pool` on a device: all that holds on the CPU, and what needs two devices."""

import pytest

import stridewise as sw
from tests.runtime.test_user_pool import TestPool  # noqa: F401


def test_a_pool_serves_only_its_own_device(device):
    with sw.Pool() as host, sw.Pool(device) as pool:
        here, there = sw.ones(2), sw.ones(4, device=device)
        assert (host.stats().live, pool.stats().live) == (here.nbytes, there.nbytes)
    with pytest.raises(sw.DeviceError, match=f"on cpu cannot come from a pool on {device}"):
        sw.ones(2, pool=pool)


def test_a_transfer_lands_in_the_pool_that_it_is_given(device):
    host, pool = sw.Pool(), sw.Pool(device)
    there = sw.ones(4).to(device, pool=pool)
    back = there.to("cpu", pool=host)
    assert (pool.stats().live, host.stats().live, back.tolist()) == (16, 16, [1] * 4)
