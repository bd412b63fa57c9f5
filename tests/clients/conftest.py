"""Starting MPI ranks that only this machine can reach."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.devices.conftest import device, missing  # noqa: F401 (a fixture)

ROOT = Path(__file__).parents[2]

# A launcher listens on every interface, whatever it is told. Here there is no other than loopback.
ON_LOOPBACK = [
    "unshare",
    "--map-root-user",
    "--net",
    "sh",
    "-c",
    'ip link set lo up && exec "$@"',
    "-",
]
MPI_SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_btl": "self,vader",  # shared memory
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_plm": "isolated",  # no other hosts
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "HWLOC_COMPONENTS": "-gl",  # which would look for X servers
    "STRIDEWISE_NUM_THREADS": "1",
}


@pytest.fixture(scope="session")
def mpiexec():
    """Run Python on local ranks, which must succeed in time, and return what they print."""
    if not (find_spec("mpi4py") and shutil.which("mpiexec")):
        missing("mpi4py or mpiexec is not installed")
    if not shutil.which("unshare") or subprocess.call([*ON_LOOPBACK, "true"]):
        missing("`unshare` and `ip` cannot give MPI a network with only loopback")

    def run(ranks, *arguments):
        command = ["mpiexec", "-n", ranks, sys.executable, "-m", "mpi4py", *arguments]
        with subprocess.Popen(
            [*ON_LOOPBACK, *map(str, command)],
            cwd=ROOT,
            env=os.environ | MPI_SETTINGS,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as launcher:
            try:
                output, errors = launcher.communicate(timeout=120)
            finally:
                launcher.terminate()  # unlike a kill, this lets it end the ranks
        assert launcher.returncode == 0, output + errors
        return output

    return run
