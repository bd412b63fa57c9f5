"""What `ls`, `show` and `convert` share in reading a file: specs, names and tensors."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from math import prod

from stridewise.cli.options import SPEC_EXAMPLE
from stridewise.core.errors import ArgumentError, FormatError
from stridewise.core.spec import Spec
from stridewise.io.input_file import Hints
from stridewise.io.listing import TensorFile
from stridewise.io.records import Record, Stored
from stridewise.tensors.conversion import relabel
from stridewise.tensors.tensor import Tensor


def parse_specs(texts: Sequence[str] | None) -> Spec | dict[str, Spec] | None:
    """Read one spec, or several that each start with NAME=."""
    if not texts:
        return None
    named = {}
    for text in texts:
        if "=" not in text.strip().partition(" ")[0]:
            if len(texts) == 1:
                return Spec.parse(text)
            raise ArgumentError(f"several specs each need a name, as in 'weight={text}'.")
        name, _, spec = text.strip().partition("=")
        if name in named:
            raise ArgumentError(f"there are two specs for {name!r}.")
        named[name] = Spec.parse(spec)
    return named


def open_described(path: str, format: str | None, hints: Hints) -> TensorFile:
    """Open a file whose values are needed, so that it must have a header or a spec."""
    file = TensorFile(path, format, hints)
    if file.headerless:
        file.close()
        raise FormatError(
            f"the {file.size:,} bytes of {path!r} have no header that we know. "
            f"If they are raw values, say what they are, as in --spec {SPEC_EXAMPLE}."
        )
    return file


def select(file: TensorFile, patterns: Sequence[str] | None) -> list[str]:
    """Return the names that are given or that wildcards match, or all of them if none is given."""
    names = file.names
    if not patterns:
        return names or [file.choose(None)]  # which says that the file has no tensors
    chosen = []
    for pattern in patterns:
        matches = [] if pattern in names else [n for n in names if fnmatchcase(n, pattern)]
        chosen += matches or [file.choose(pattern)]
    return list(dict.fromkeys(chosen))


def fetch(file: TensorFile, name: str) -> Stored:
    """Return what the file has of a tensor, mapped if possible, in the layout that it declares."""
    x, record = file.fetch(name, mmap=True, partial=True), file.describe(name)
    if isinstance(x, Tensor) and record.layout is not None and record.held is None:
        x = relabel(x, record.layout)
        x.name = name
    return x


def shortfall(record: Record) -> str | None:
    """Say what a partial dump lacks, or return None for a whole tensor."""
    if record.held is None:
        return None
    if record.nnz is not None:
        return f"partial: {record.held:,} of at least {record.nnz:,} stored entries"
    return f"partial: {record.held:,} of the {prod(record.shape):,} values of {record.shape}"
