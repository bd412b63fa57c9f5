import os
from contextlib import nullcontext

import pytest

import stridewise as sw
from stridewise.backends.cpu import compiler
from stridewise.backends.cpu.device import CPU
from stridewise.backends.cpu.render import render_kernel
from tests.kernels.conftest import guard_bytes  # noqa: F401 (new memory is full of NaN)
from tests.platforms.host_llvm import translator


@pytest.fixture(autouse=True)
def three_threads():
    before = sw.get_num_threads()
    sw.set_num_threads(3)
    yield
    sw.set_num_threads(before)


@pytest.fixture(scope="session")
def quickest_translate():
    python = os.environ.get("STRIDEWISE_TEST_HOST_PYTHON")
    with translator(python) if python else nullcontext(compiler.translate) as translate:
        yield translate


@pytest.fixture
def host_llvm(quickest_translate, monkeypatch):
    """Under QEMU, leave compiling to the host. Tests without this use the guest's own LLVM."""
    monkeypatch.setattr(compiler, "translate", quickest_translate)


@pytest.fixture
def loaded(kernels, monkeypatch):
    """A function that returns the text of the kernels that have been made ready to run."""
    specs, load = [], CPU.compiler.kernel

    def noting(spec, target):
        specs.append(spec)
        return load(spec, target)

    monkeypatch.setattr(CPU.compiler, "kernel", noting)
    return lambda: "\n".join(render_kernel(spec.build(CPU.target)) for spec in specs)
