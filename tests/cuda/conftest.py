"""A test that takes `stand_in` runs in a child process, which has the stand-in for its driver."""

import os
import shutil

import pytest

from tests.cuda.stand_in import build_driver
from tests.runtime.children import run_python


def _missing(reason):
    if os.environ.get("STRIDEWISE_TEST_STRICT") == "1":
        pytest.fail(f"{reason}, and STRIDEWISE_TEST_STRICT=1 forbids skipping")
    pytest.skip(reason)


@pytest.fixture(scope="session")
def nvrtc():
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError):
        _missing("cuda-bindings or NVRTC is not installed")


@pytest.fixture(scope="session")
def stand_in(nvrtc, tmp_path_factory):
    """Here, the folder of the stand-in and its kernels. In the child, a `StandIn`."""
    if not shutil.which("g++"):
        _missing("g++ is not installed")
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "stand-in"
    folder.mkdir(exist_ok=True)
    build_driver(folder)
    return folder


def pytest_pyfunc_call(pyfuncitem):
    if "stand_in" not in pyfuncitem.funcargs:
        return None
    parameters = pyfuncitem.callspec.params if hasattr(pyfuncitem, "callspec") else {}
    # The result outlives the test, so that a test can leave things alive at exit.
    code = f"""
        import warnings
        from tests.cuda.stand_in import StandIn
        from {pyfuncitem.module.__name__} import {pyfuncitem.originalname} as test
        warnings.simplefilter("error")
        stand_in = StandIn({str(pyfuncitem.funcargs["stand_in"])!r})
        result = test(stand_in, **{parameters!r})
        assert stand_in.depth() == 0, "a context was left current"
    """
    run_python(code, cwd=pyfuncitem.config.rootpath)
    return True
