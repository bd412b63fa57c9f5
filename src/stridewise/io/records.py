"""`Record`: a tensor as a file describes it, and catalogs of them."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from itertools import count
from typing import Any, NamedTuple, TypeAlias

from stridewise.core.dtypes import EXTENDED_NAMES, DType, NDArray, as_dtype
from stridewise.core.errors import DTypeError, FormatError
from stridewise.core.layout import Layout
from stridewise.core.shapes import MAX_RANK, Shape
from stridewise.io.input_file import InputFile, quote, stem
from stridewise.sparse import SparseTensor
from stridewise.tensors.interop.numpy_arrays import copy_array
from stridewise.tensors.tensor import Tensor

Stored: TypeAlias = Tensor | SparseTensor


class Record(NamedTuple):
    """What is known of a tensor before its values are read. Its size fits the file."""

    element: DType | str  # a name, for the dtypes whose library is slow to import
    shape: Shape
    fetch: Callable[[bool], Stored]  # reads the values; told whether it may map them
    layout: Layout | None = None  # None if the file declares none
    nnz: int | None = None  # of a sparse tensor
    held: int | None = None  # how many values a partial dump has
    shaped: bool = True  # False if the shape is only the rows and columns of some text
    stored_as: str | None = None  # the file's own type, if no tensor holds that and it is widened

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return as_dtype(self.element)

    @property
    def dtype_name(self) -> str:
        """The name of the dtype, which imports nothing."""
        return str(self.element)

    @property
    def itemsize(self) -> int:
        """The bytes in one element, which imports nothing."""
        if self.dtype_name in EXTENDED_NAMES:
            return 2 if self.dtype_name == "bfloat16" else 1
        return self.dtype.itemsize


# A file's tensors by name, in file order. Each is described on demand, so that one which we cannot
# hold does not keep the others from loading.
Catalog: TypeAlias = dict[str, Callable[[], Record]]


class NotATensor(FormatError):
    """A file keeps something else beside its tensors, such as text, which may be passed over."""


class Port(NamedTuple):
    """An input or an output of a model. What the model leaves open is None, or a size's name."""

    role: str
    name: str
    dtype: str | None
    shape: tuple[int | str, ...] | None


class ModelCatalog(Catalog):
    """The weights of a model, which also has inputs and outputs."""

    def __init__(self, ports: Iterable[Port]) -> None:
        self.ports = list(ports)


class Step(NamedTuple):
    """One record of a format whose records follow each other."""

    label: str | None
    describe: Callable[[], Record]
    end: int


# Gives the record that starts at an offset, or None at the end of the file.
Stepper: TypeAlias = Callable[[InputFile, int], Step | None]


def walk(step_at: Stepper, source: InputFile) -> Catalog:
    """Return all records. Those without labels are numbered, and a repeated label gains "#2"."""
    steps: list[Step] = []
    while step := step_at(source, steps[-1].end if steps else 0):
        steps.append(step)
    catalog: Catalog = {}
    uses: Counter[str] = Counter()
    for index, step in enumerate(steps):
        fallback = str(index) if len(steps) > 1 else stem(source.path)
        name = label = fallback if step.label is None else step.label
        while name in catalog:
            uses[label] += 1
            name = f"{label}#{uses[label] + 1}"
        catalog[name] = step.describe
    return catalog


def unused_name(label: str, used: Container[str]) -> str:
    """Return a label as it is, or with "#2" or the next number that is free."""
    names = (f"{label}#{number}" if number > 1 else label for number in count(1))
    return next(name for name in names if name not in used)


def array_record(array: NDArray, *, shaped: bool = True) -> Record:
    """Describe values that had to be read to learn their shape."""
    dtype = checked_dtype(array.dtype)
    return Record(dtype, array.shape, lambda mmap: copy_array(array), shaped=shaped)


def is_count(value: object) -> bool:
    """Whether something found in a file can be a size or an offset."""
    return type(value) is int and 0 <= value < 1 << 63


def checked_shape(sizes: Sequence[Any]) -> Shape:
    """Return sizes found in a file as a shape."""
    if len(sizes) > MAX_RANK:
        raise FormatError(f"its shape has {len(sizes)} axes, and a tensor may have {MAX_RANK}.")
    if not all(map(is_count, sizes)):
        raise FormatError("its shape has a size that is not an integer from 0 to 2**63 - 1.")
    return tuple(sizes)


def checked_dtype(found: DType | str) -> DType:
    """Return a dtype found in a file as one of ours."""
    try:
        return as_dtype(found)
    except DTypeError:
        raise FormatError(f"a tensor cannot hold its dtype, {quote(str(found))}.") from None
