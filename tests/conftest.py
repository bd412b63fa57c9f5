"""Fixtures that every part of the suite shares."""

import math
import os
import zlib
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest

from stridewise.tensors.calls import kernels_from
from tests.checked import checked_build


def pytest_addoption(parser):
    parser.addoption("--checked", action="store_true", help="check every access of CPU kernels")
    parser.addoption("--full-sweep", action="store_true", help="sweep every dtype and schedule")
    parser.addoption("--all-pairs", action="store_true", help="sweep each dtype in each schedule")


def pytest_configure(config):
    config.addinivalue_line("markers", "sweep(dtypes): the dtypes of a test in tests/sweep")
    # Set in the environment, so that child processes also leave the user's cache alone.
    folder = config.rootpath / ".pytest_cache" / "stridewise"
    os.environ.setdefault("STRIDEWISE_CACHE_DIR", str(folder))
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime would report its sessions


@pytest.fixture(scope="session", autouse=True)
def whole_run_checked(request):
    with checked_build() if request.config.getoption("checked") else nullcontext():
        yield


@pytest.fixture(scope="session")
def torch():
    """PyTorch, as an oracle. Strict runs refuse to go without it."""
    try:
        import torch
    except ImportError:
        if os.environ.get("STRIDEWISE_TEST_STRICT") == "1":
            pytest.fail("PyTorch is not installed, and STRIDEWISE_TEST_STRICT=1 forbids skipping")
        pytest.skip("PyTorch is not installed")
    return torch


@pytest.fixture(scope="session")
def samples():
    """The folder of sample files written by other libraries."""
    folder = os.environ.get("STRIDEWISE_SAMPLES")
    if not folder:
        pytest.skip("STRIDEWISE_SAMPLES does not name a folder of sample files")
    return Path(folder)


@pytest.fixture
def rng(request):
    """A generator that gives each test its own numbers, the same in every process."""
    return np.random.default_rng(zlib.crc32(request.node.nodeid.encode()))


@pytest.fixture(params=["numpy", "kernels"])
def engine(request):
    """Run the test once through NumPy and once through generated kernels, at every size."""
    with kernels_from(math.inf if request.param == "numpy" else 0):
        yield request.param


@pytest.fixture
def kernels():
    """Use generated kernels at every size."""
    with kernels_from(0):
        yield


@pytest.fixture
def checked(kernels):
    """Use generated kernels at every size, and check their every access."""
    with checked_build():
        yield
