import pytest

from stridewise.backends.cpu.device import CPU
from tests.support import GuardedAllocator


@pytest.fixture(autouse=True)
def guard_bytes():
    """Surround every input, result and temporary with bytes that must outlast the test."""
    allocator = GuardedAllocator(CPU.allocate)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(CPU, "allocate", allocator)
        yield allocator
    allocator.check()
