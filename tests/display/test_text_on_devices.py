import numpy as np
import pytest

import stridewise as sw
from tests.devices.conftest import device  # noqa: F401


@pytest.fixture
def twins(device, rng):  # noqa: F811
    x = sw.asarray(rng.random((3, 600, 701), dtype=np.float32))
    return x, x.to(device)


def test_a_device_prints_what_the_host_does(twins):
    host, remote = twins
    for style in ("channels", "summary"):
        text = sw.to_text(remote, style)
        assert text.replace(f" on {remote.device}", "") == sw.to_text(host, style) != text


def test_only_what_is_shown_is_downloaded(twins, monkeypatch):
    host, remote = twins
    download, sizes = remote.device.download, []

    def counting(buffer, offset, nbytes):
        sizes.append(nbytes)
        return download(buffer, offset, nbytes)

    monkeypatch.setattr(remote.device, "download", counting)
    assert repr(remote) == repr(host).replace("cpu", str(remote.device))
    sw.to_text(remote)
    assert 0 < sum(sizes) < 10_000
