"""Each family of kernels: on the device, and under Oclgrind, which sees races and overruns."""

import importlib.util
import inspect
import os
import pkgutil
import shutil
import subprocess
import sys

import pytest

from stridewise.kernels import gpu
from tests.devices.conftest import missing
from tests.devices.families import FAMILIES
from tests.devices.support import assert_like_the_cpus


@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_gives_the_cpus_results(device, name):
    assert_like_the_cpus(FAMILIES[name](device), FAMILIES[name]("cpu"), device)


CHILD = """
import sys
from stridewise.backends.registry import as_device
from tests.devices.families import FAMILIES
from tests.devices.support import assert_like_the_cpus

device = as_device("opencl:0")
assert "Oclgrind" in device.target.cpu
for name in sys.argv[1:]:
    assert_like_the_cpus(FAMILIES[name](device), FAMILIES[name]("cpu"), device)
print(*(kernel.function_name.removeprefix("sw_") for kernel, _ in device._kernels.values()))
"""


@pytest.fixture
def under_oclgrind(pytestconfig, tmp_path):
    """Run families with work-groups of some size; return the log, and the kernels' names."""
    if not (shutil.which("oclgrind") and importlib.util.find_spec("pyopencl")):
        missing("this needs oclgrind and pyopencl")

    def run(names, group_size):
        log = tmp_path / "oclgrind.log"
        checks = ["--data-races", "--uninitialized", "--log", log]
        # Oclgrind cannot follow what its optimiser writes, such as `freeze` and rotations.
        options = ["--build-options", "-cl-opt-disable", "--max-wgsize", str(group_size)]
        child = subprocess.run(
            ["oclgrind", *checks, *options, sys.executable, "-c", CHILD, *names],
            env={**os.environ, "PYOPENCL_NO_CACHE": "1"},  # its binaries would be optimised
            cwd=pytestconfig.rootpath,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert (child.returncode, child.stderr) == (0, "")
        return log.read_text(), set(child.stdout.split())  # it exits with 0 whatever it has found

    return run


def generators():
    """Return the names of the functions that emit GPU kernels."""
    return {
        name
        for found in pkgutil.walk_packages(gpu.__path__, f"{gpu.__name__}.")
        for name, x in vars(importlib.import_module(found.name)).items()
        if inspect.isfunction(x) and x.__module__ == found.name
        if x.__code__.co_varnames[0] == "k" and not name.startswith("_")
        if x.__annotations__["return"] is None
    }


def test_oclgrind_finds_no_fault_in_any_generator(under_oclgrind):
    log, kernels = under_oclgrind(FAMILIES, 64)
    assert log == ""
    assert kernels == {*generators(), "count_steps", "update"}  # these two serve CPUs too


def test_oclgrind_finds_no_fault_in_the_smallest_groups(under_oclgrind):
    log, kernels = under_oclgrind(["contraction"], 4)
    assert log == ""
    assert "tiled_product" in kernels
