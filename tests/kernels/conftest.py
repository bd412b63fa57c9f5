import pytest

from stridewise.backends.choices import DEFAULT_POOLS, choosing
from stridewise.backends.cpu.device import CPU
from stridewise.kernels.cpu.winograd import forward
from stridewise.kernels.cpu.winograd.matrices import SIDES
from tests.support import GuardedAllocator


@pytest.fixture(autouse=True)
def guard_bytes():
    """Surround every input, result and temporary with bytes that must outlast the test."""
    allocator = GuardedAllocator(CPU.allocate)
    # Unless pools are chosen, small results take a shorter way than `allocate`.
    with pytest.MonkeyPatch.context() as patch, choosing(DEFAULT_POOLS):
        patch.setattr(CPU, "allocate", allocator)
        yield allocator
    allocator.check()


@pytest.fixture(params=SIDES, ids="F({0}x{0})".format)
def side(request, kernels, monkeypatch):
    """Winograd's tiles of one size for every convolution, however small."""
    monkeypatch.setattr(forward, "choose_side", lambda *arguments: request.param)
    return request.param
