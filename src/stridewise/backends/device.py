"""`Device`: where tensors live and kernels run."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Protocol

from stridewise.backends.buffer import Buffer
from stridewise.backends.choices import all_choices, chosen
from stridewise.backends.pool import Block, CachingPool
from stridewise.core.dtypes import NDArray
from stridewise.ir.target import Target
from stridewise.plans.plan import Plan


class TargetLowered(Exception):
    """A device could not load a plan, and its target now asks less of it. So plan again."""


class Program(Protocol):
    """A plan whose kernels are ready to run."""

    def run(self, buffers: Sequence[Buffer], offsets: Sequence[int]) -> None:
        """Run it with each argument slot at a byte offset into a buffer."""


class Device(ABC):
    """A processor and its memory. It compares equal to its name, such as "cpu"."""

    is_gpu = False
    _never_changes = True  # in what it computes, so `compile` need not look inside

    def __init__(self, name: str, cached_bytes: int) -> None:
        self._name = name
        self.pool = CachingPool(cached_bytes, self.request_block)

    def __str__(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f"Device({self._name!r})"

    def __eq__(self, other: object) -> bool:
        return self._name == str(other) if isinstance(other, (Device, str)) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._name)

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        # The name serves wherever a device does, and means the right thing in another process.
        return str, (self._name,)

    @property
    @abstractmethod
    def target(self) -> Target:
        """What generators may know of this device."""

    def synchronize(self) -> None:
        """Wait until all work queued on this device is done."""
        return

    def allocate(self, nbytes: int) -> Buffer:
        """Return uninitialised memory, from the pool that this thread has chosen if it has."""
        pool, scopes = chosen(self) if all_choices else (None, [])
        return self._allocate_by_default(nbytes) if pool is None else pool.allocate(nbytes, scopes)

    def _allocate_by_default(self, nbytes: int) -> Buffer:
        """Do `allocate`, where no pool has been chosen."""
        return self.pool.allocate(nbytes)

    @abstractmethod
    def request_block(self, size: int) -> Block:
        """Return memory from the system, or raise MemoryError."""

    @abstractmethod
    def upload(self, buffer: Buffer, offset: int, source: NDArray) -> None:
        """Queue a write of the host's bytes, which may change as soon as this returns."""

    @abstractmethod
    def download(self, buffer: Buffer, offset: int, nbytes: int) -> NDArray:
        """Return some bytes once queued work has produced them. They may be the buffer's own."""

    @abstractmethod
    def load(self, plan: Plan) -> Program:
        """Compile a plan's kernels, or find them compiled."""
