"""The tensors of a file, a folder or a dict, in order, listed without reading their values."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from stridewise.comparison.comparands import Comparand, as_comparand
from stridewise.core.dtypes import NDArray
from stridewise.core.errors import DTypeError, Error, FormatError
from stridewise.core.layout import row_major
from stridewise.core.spec import Spec
from stridewise.io.foreign import ForeignFile
from stridewise.io.formats import polygraphy, trtexec
from stridewise.io.input_file import NO_HINTS, Dialect, Hints, InputFile, natural_order
from stridewise.io.listing import TensorFile
from stridewise.io.records import Record, Stored
from stridewise.io.table import PathLike, as_path, by_extension
from stridewise.sparse import SparseTensor
from stridewise.tensors.coercion import unrounded
from stridewise.tensors.tensor import Tensor

_NEVER_TENSORS = (".html", ".ini", ".log", ".md", ".py", ".sh", ".toml", ".yaml", ".yml")
# A model that lies in a folder beside its dumps is not one of them.
_MODELS = (".gguf", ".onnx", ".onnx.data", ".onnx_data", ".tflite")
_KEYED_FORMATS = (
    "gguf", "niutensor", "npz", "onnx_model", "polygraphy", "safetensors", "safetensors_index",
    "torch", "trtexec",
)  # fmt: skip
_GENERATED_KEY = re.compile(r"arr_0|tensor")
_DUMP_EXTENSIONS = (".dat", ".data", ".dump", ".json", ".out", ".tensor")


@dataclass(eq=False)
class Entry:
    """One tensor of a dump. `record` is None if it is a headerless file."""

    dump: "Dump"
    name: str
    path: Path
    place: str  # the file within the dump, and the key within the file
    key: str | None = None
    record: Record | None = None
    file_size: int = 0
    aliases: tuple[str, ...] = ()  # other names by which it may be paired
    is_text: bool = False

    @property
    def described(self) -> Record:
        """The record of an entry that must have one, as a reference does."""
        assert self.record is not None
        return self.record

    def values(self) -> Comparand:
        """Return the values of a file that has a header, mapped where the format allows."""
        return as_comparand(self.dump.fetch(self))

    def bytes(self) -> NDArray:
        """Return a headerless file's bytes, or else those of the elements in row-major order."""
        if self.record is not None:
            return np.ascontiguousarray(self.values()).reshape(-1).view(np.uint8)
        with TensorFile(self.path, "raw") as file:
            return file.bytes


class Dump(AbstractContextManager["Dump"]):
    """The tensors of one run. Read them in a `with` block, which closes any file afterwards."""

    def __init__(self, path: Path, *, is_folder: bool = False) -> None:
        self.path, self.is_folder = path, is_folder
        self.entries: list[Entry] = []
        self.unread: dict[Path, FormatError] = {}  # text that may be notes rather than damage
        self.skipped: list[str] = []  # the places of what is no tensor, such as strings

    @property
    def title(self) -> str:
        """What a report calls it."""
        return self.path.resolve().name + " files" * self.is_folder

    def fetch(self, entry: Entry) -> Stored:
        """Return a tensor that describes itself."""
        return entry.described.fetch(True)

    def __exit__(self, *error: object) -> None:
        pass


def open_dump(
    source: PathLike | Mapping[str, Any], role: str, dialect: Dialect, spec: Spec | None = None
) -> Dump:
    """Return the dump at a path, or that of tensors by name. `role` stands in for their path."""
    if isinstance(source, (str, os.PathLike)):
        return FileDump(Path(as_path(source)), dialect, spec)
    if not isinstance(source, Mapping):
        raise DTypeError(
            f"{role} must be a path or a dict of tensors, not {type(source).__name__}. "
            "For two single tensors, use sw.compare."
        )
    dump = Dump(Path(role))
    for name, value in source.items():
        if not isinstance(name, str):
            raise DTypeError(f"the names in {role} must be str, not {name!r}.")
        if value is None or isinstance(value, str):
            dump.skipped.append(name)
            continue
        try:
            dump.entries.append(Entry(dump, name, dump.path, name, name, _held_record(value)))
        except Error as error:
            raise type(error)(f"{role}[{name!r}]: {error}") from None
    return dump


def _held_record(value: Any) -> Record:
    if isinstance(value, SparseTensor):
        return Record(value.dtype, value.shape, lambda mmap: value, nnz=value.nnz)
    x = unrounded(value.detach() if getattr(value, "requires_grad", False) else value)
    # Only our own tensors declare a layout. Others' strides say nothing of what the axes mean.
    declared = isinstance(value, Tensor) and x.layout != row_major(x.ndim)
    return Record(x.dtype, x.shape, lambda mmap: x, x.layout if declared else None)


class FileDump(Dump):
    """A file or a folder of tensors. `spec` explains its headerless files."""

    def __init__(self, path: Path, dialect: Dialect, spec: Spec | None = None) -> None:
        super().__init__(path, is_folder=path.is_dir())
        self._spec, self._dialect = spec, dialect
        self._open: TensorFile | None = None
        try:
            files = sorted(_files_under(path), key=_natural) if self.is_folder else [path]
            self.entries = [entry for file in files for entry in self._entries_of(file)]
        except BaseException:
            self.close()
            raise
        uses = Counter(entry.name for entry in self.entries)
        for entry in self.entries:
            if uses[entry.name] > 1:
                entry.name = self._stem(entry.path) if entry.place in entry.aliases else entry.place
        uses = Counter(entry.name for entry in self.entries)
        for entry in self.entries:
            entry.name = entry.place if uses[entry.name] > 1 else entry.name

    def fetch(self, entry: Entry) -> Stored:
        """Return a tensor, mapped where the format allows."""
        assert entry.key is not None
        return self.opened(entry.path).fetch(entry.key, mmap=True)

    def opened(self, path: Path) -> TensorFile:
        """Return an open file. Only one is kept, since a folder may outnumber the descriptors."""
        if self._open is None or self._open.path != str(path):
            self.close()
            self._open = self._opened_anew(path)
        return self._open

    def close(self) -> None:
        """Close whichever file is open."""
        if self._open is not None:
            self._open.close()
            self._open = None

    def __exit__(self, *error: object) -> None:
        self.close()

    def _opened_anew(self, path: Path) -> TensorFile:
        try:
            file = TensorFile(path, hints=Hints(dialect=self._dialect))
        except FormatError as error:
            if path.suffix.lower() != ".raw" or isinstance(error, ForeignFile):
                raise
            file = TensorFile(path, "raw")  # its first values only looked like a header
        if not file.headerless or self._spec is None:
            return file
        file.close()
        return TensorFile(path, "raw", Hints(self._spec))

    def _entries_of(self, path: Path) -> Iterator[Entry]:
        stem, place = self._stem(path), self._place(path)
        if self.is_folder and path.name.lower().endswith(_MODELS):
            self.skipped.append(place)
            return
        try:
            file = self.opened(path)
            records = {key: file.describe(key) for key in file.names}
        except FormatError as error:
            may_be_other = path.suffix.lower() == ".txt" or isinstance(error, ForeignFile)
            if not (self.is_folder and may_be_other):
                raise
            self.unread[path] = error
            return
        self.skipped += [f"{place}:{key}" for key in file.skipped]
        if file.headerless:
            yield Entry(self, stem, path, place, file_size=file.size, aliases=(path.stem, place))
        for key, record in records.items():
            if len(records) > 1:
                where = f"{place}:{key}" if self.is_folder else key
                yield Entry(self, key, path, where, key, record, aliases=(f"{stem}/{key}",))
            else:
                named = file.format in _KEYED_FORMATS and not _GENERATED_KEY.fullmatch(key)
                name = key if named and key != path.stem else stem
                aliases, is_text = (stem, key, place), file.format in ("text", "csv", "tsv")
                yield Entry(self, name, path, place, key, record, aliases=aliases, is_text=is_text)

    def _place(self, path: Path) -> str:
        return path.relative_to(self.path).as_posix() if self.is_folder else path.name

    def _stem(self, path: Path) -> str:
        """Return a file's name less any extension: "layer1.0.conv1" has none."""
        known = by_extension(path.name) or path.suffix in _DUMP_EXTENSIONS
        return self._place(path).removesuffix(path.suffix if known else "")


def _files_under(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith((".", "__"))]
        for name in names:
            if _may_hold_tensors(path := Path(parent, name)):
                yield path


def _may_hold_tensors(path: Path) -> bool:
    if path.name.startswith(".") or path.suffix.lower() in _NEVER_TENSORS:
        return False
    if path.suffix.lower() != ".json":
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = InputFile(str(path), file, NO_HINTS).head()
    return trtexec.recognises(head) or polygraphy.recognises(head)


def _natural(path: Path) -> tuple[list[str | int], Path]:
    """Return a key under which "layer2" comes before "layer10", and "fc" before "fc.bias"."""
    return natural_order(path.with_suffix("").as_posix().lower()), path
