"""`sw.Synced` copies only when the side that is asked for is stale."""

import pytest

import stridewise as sw

# From each state, an access gives the next state and so many copies.
TABLE = {
    "read_host": {"host": ("host", 0), "device": ("synced", 1), "synced": ("synced", 0)},
    "read_device": {"host": ("synced", 1), "device": ("device", 0), "synced": ("synced", 0)},
    "write_host": {"host": ("host", 0), "device": ("host", 1), "synced": ("host", 0)},
    "write_device": {"host": ("device", 1), "device": ("device", 0), "synced": ("device", 0)},
}


@pytest.mark.parametrize("state", ["host", "device", "synced"])
@pytest.mark.parametrize("access", TABLE)
def test_the_table(device, state, access):
    twins = sw.Synced(sw.zeros((2, 3), layout="WH"), device)
    (twins.write_device() if state == "device" else twins.write_host()).fill(7)
    if state == "synced":
        twins.read_device()
    assert twins.state == state
    before = twins.copies
    side = getattr(twins, access)()
    assert (twins.state, twins.copies - before) == TABLE[access][state]
    assert side.device == ("cpu" if access.endswith("host") else device)
    assert (side.layout, side.tolist()) == ("WH", [[7] * 3] * 2)
    assert side.writable == access.startswith("write")


def test_it_starts_from_a_copy_on_the_side_that_it_is_given(device):
    for home, state in [("cpu", "host"), (device, "device")]:
        x = sw.ones(2, device=home)
        twins = sw.Synced(x, device)
        x.fill(0)
        assert (twins.state, twins.copies) == (state, 0)
        assert twins.read_host().tolist() == twins.read_device().tolist() == [1, 1]


def test_the_twin_must_be_on_a_gpu():
    with pytest.raises(sw.DeviceError, match="must be on a GPU"):
        sw.Synced([1.0], "cpu")


@pytest.mark.parametrize("keep", [sw.asarray, sw.Tensor.numpy])
def test_a_write_to_a_side_that_was_kept_is_not_lost(device, keep):
    twins = sw.Synced(sw.zeros(2), device)
    kept = keep(twins.write_host())
    twins.read_device()
    kept[0] = 1
    assert twins.read_device().tolist() == [1, 0]
    twins.write_device().fill(2)
    kept[1] = 3
    assert twins.state == "diverged"
    with pytest.raises(sw.SharingError, match="both twins"):
        twins.read_host()
