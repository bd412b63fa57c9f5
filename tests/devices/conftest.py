"""The device under test: the one that STRIDEWISE_TEST_DEVICE names, or else "opencl:0"."""

import os

import pytest

import stridewise as sw
from stridewise.backends.registry import as_device

# Building kernels is most of these tests' time, and PoCL saves a third by not vectorising them.
os.environ.setdefault("POCL_WORK_GROUP_METHOD", "loops")


def missing(reason):
    """Skip for want of something, unless this is a strict run."""
    if os.environ.get("STRIDEWISE_TEST_STRICT") == "1":
        pytest.fail(f"STRIDEWISE_TEST_STRICT=1 forbids skipping: {reason}", pytrace=False)
    pytest.skip(reason)


def open_device(name):
    try:
        return as_device(name)
    except sw.DeviceError as error:
        reason = f"{name} is not available: {error}"
    return missing(reason)


@pytest.fixture(scope="session")
def device():
    """The `sw.Device` under test. It equals its name."""
    return open_device(os.environ.get("STRIDEWISE_TEST_DEVICE", "opencl:0"))
