"""`Target`: what a generator may know of the processor that it writes for."""

from typing import NamedTuple

from stridewise.core.dtypes import DType, arithmetic_dtype


class Caches(NamedTuple):
    """The bytes of data that a core can count on at each level. Most processors have no less."""

    first: int = 32 << 10
    second: int = 512 << 10
    last: int = 32 << 20


class Dot(NamedTuple):
    """A widening dot product: each lane of `sums` gains `group` products of an `a` and a `b`.

    Where the sums are floats, those two are the bits of bfloat16, whose dtype is slow to import.
    """

    a: DType
    b: DType
    sums: DType
    group: int


class Target(NamedTuple):
    """A processor: LLVM's names for it, and the figures from which schedules are derived."""

    triple: str
    cpu: str
    features: str
    vector_bytes: int
    vector_registers: int
    converts_float16: bool
    group_size: int = 0  # the work-items in a GPU's work-group; 0 for a CPU
    has_float64: bool = True
    caches: Caches = Caches()
    has_fma: bool = True  # a GPU without a fused float32 multiply-add emulates one, very slowly
    has_float_atomics: bool = False
    dots: tuple[Dot, ...] = ()  # those that its vectors do well, the fastest first
    matrix_dots: tuple[Dot, ...] = ()  # those for which schedules use matrix registers
    has_matrix_unit: bool = False  # without one, such registers are expanded
    cores: int = 1  # that the process may use; neither a kernel's code nor its results depend on it

    @property
    def is_gpu(self) -> bool:
        """Whether each point of a parallel loop is a work-item, and neighbours run in step."""
        return self.group_size > 0

    def lanes(self, *dtypes: DType) -> int:
        """Return how many of the widest of `dtypes` fill a vector register in arithmetic."""
        return self.vector_bytes // max(arithmetic_dtype(dtype).itemsize for dtype in dtypes)
