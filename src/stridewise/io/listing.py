"""`TensorFile`: what a file holds, and its tensors one at a time."""

import errno
import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cached_property
from math import prod
from pathlib import Path
from typing import TypeAlias

from stridewise.core.dtypes import DTypeLike, NDArray, as_dtype
from stridewise.core.errors import ArgumentError, DTypeError, FormatError, ShapeError
from stridewise.core.spec import Spec, SpecLike, as_spec
from stridewise.io import table
from stridewise.io.input_file import NO_HINTS, Dialect, Hints, InputFile, abridged, located, quote
from stridewise.io.records import Catalog, ModelCatalog, NotATensor, Port, Record, Stored
from stridewise.io.spec_encoding import interpreted
from stridewise.io.table import Format, PathLike
from stridewise.tensors.making import read_only
from stridewise.tensors.tensor import Tensor

Specs: TypeAlias = SpecLike | Mapping[str, SpecLike] | None

_MOST_NAMES_LISTED = 20


class Contents:
    """The records of a source in one format. Errors name the path, the format and the tensor."""

    def __init__(self, source: InputFile, format: Format, catalog: Catalog) -> None:
        self._source, self._format, self._catalog = source, format, catalog

    @property
    def names(self) -> list[str]:
        """The names of the tensors, in file order."""
        return [name for name in self._catalog if name not in self.skipped]

    @cached_property
    def skipped(self) -> dict[str, str]:
        """The names of whatever else the file holds, each with why it is no tensor."""
        reasons = {}
        for name, describe in self._catalog.items() if self._format.holds_others else ():
            try:
                describe()
            except NotATensor as error:
                reasons[name] = str(error)
            except (FormatError, ShapeError):
                continue  # a damaged tensor, which raises when it is asked for
        return reasons

    @property
    def ports(self) -> list[Port]:
        """The inputs and outputs, if the file is a model."""
        return self._catalog.ports if isinstance(self._catalog, ModelCatalog) else []

    def choose(self, name: str | None) -> str:
        """Return a name that the file has. None will do if it has only one."""
        if name is None and len(names := self.names or list(self._catalog)) == 1:
            (name,) = names
        if not isinstance(name, str) or name not in self._catalog:
            raise ArgumentError(_explain_choice(self._source.path, name, self.names))
        return name

    def describe(self, name: str) -> Record:
        """Return what is known of a tensor without reading its values."""
        hints = self._source.hints
        with self._errors_of(name):
            record = self._catalog[self.choose(name)]()
            if self._format.is_headerless:
                return record
            if hints.dtype is not None and hints.dtype != record.dtype:
                raise FormatError(f"it holds {record.dtype}, not {hints.dtype}. Cast it later.")
            spec = hints.spec_for(name)
            return record if spec is None else interpreted(record, spec)

    def fetch(self, name: str, *, mmap: bool = False, partial: bool = False) -> Stored:
        """Return one tensor, which outlives the file. With `mmap`, it is read-only."""
        record = self.describe(name)
        with self._errors_of(name):
            if record.held is not None and not partial:
                raise FormatError(_explain_partial(record))
            tensor = record.fetch(mmap)
        if mmap and isinstance(tensor, Tensor):
            tensor = read_only(tensor)
        tensor.name = name
        return tensor

    @contextmanager
    def _errors_of(self, name: str) -> Iterator[None]:
        with loading_errors(self._source, self._format), located(f"tensor {quote(name)}"):
            try:
                yield
            except ShapeError as error:  # an empty shape can still overflow its strides
                raise FormatError(str(error)) from None


class TensorFile(Contents, AbstractContextManager["TensorFile"]):
    """An open file, to be used in a `with` block. A damaged one raises `FormatError`.

    One that has no header, and no spec to explain it, is `headerless`: it has `bytes` but no names.
    """

    def __init__(self, path: PathLike, format: str | None = None, hints: Hints = NO_HINTS) -> None:
        self.path = table.as_path(path)
        named = None if format is None else table.by_name(format)
        mode = os.stat(self.path).st_mode
        if stat.S_ISDIR(mode):  # Windows would say that permission is denied
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), self.path)
        if not stat.S_ISREG(mode):
            raise ArgumentError(f"cannot load {self.path!r}: it is not a regular file.")
        self._files = ExitStack()
        try:
            file = self._files.enter_context(open(self.path, "rb"))  # noqa: SIM115
            source = InputFile(self.path, file, hints, Path(self.path))
            self._files.push(source.parts)
            chosen = named or table.detect(source)
            self.format, self.size = chosen.name, source.size
            self.headerless = chosen.is_headerless and hints.is_empty
            with loading_errors(source, chosen):
                super().__init__(source, chosen, {} if self.headerless else chosen.scan(source))
            for name in hints.spec if isinstance(hints.spec, dict) else ():
                self.choose(name)
        except BaseException:
            self.close()
            raise

    @property
    def bytes(self) -> NDArray:
        """The whole file, mapped as a read-only uint8 array."""
        return self._source.mapped

    def close(self) -> None:
        """Close the file. Tensors that were fetched stay valid."""
        self._files.close()

    def __exit__(self, *error: object) -> None:
        self.close()


def as_specs(spec: Specs) -> Spec | dict[str, Spec] | None:
    """Return the user's spec, or dict of them, with any text parsed."""
    if not isinstance(spec, Mapping):
        return None if spec is None else as_spec(spec)
    if not all(isinstance(name, str) for name in spec):
        raise DTypeError(f"the names of specs must be str, not {quote(list(spec))}.")
    return {name: as_spec(one) for name, one in spec.items()}


def as_hints(spec: Specs, dtype: DTypeLike | None, dialect: Dialect) -> Hints:
    """Return the options of `load` that say what a file holds."""
    if spec is not None and dtype is not None:
        raise ArgumentError("give spec= or dtype=, not both: a spec has a dtype of its own.")
    if dtype is not None and Spec((), dtype=dtype).byte_order == "big":
        return Hints(Spec(-1, dtype=dtype), None, dialect)
    return Hints(as_specs(spec), None if dtype is None else as_dtype(dtype), dialect)


def loading_errors(source: InputFile, format: Format) -> AbstractContextManager[None]:
    """Put the path and the format on any `FormatError`."""
    return located(f"cannot load {source.path!r} as {format.name}")


def _explain_partial(record: Record) -> str:
    if record.nnz is not None:
        return (
            f"it is a partial dump, or cut short: it has {record.held} of at least {record.nnz} "
            "entries. sw.load with partial=True gives those."
        )
    return (
        f"it is a partial dump, or cut short: it has {record.held} of the {prod(record.shape)} "
        f"values of shape {record.shape}, and where they start is not recorded. "
        "sw.load with partial=True gives them, flat."
    )


def _explain_choice(path: str, name: object, names: list[str]) -> str:
    if not names:
        return f"{path!r} holds no tensors."
    listed = abridged([quote(name) for name in names], _MOST_NAMES_LISTED)
    if name is None:
        return f"{path!r} holds {len(names)} tensors: {listed}. Name one, or use sw.load_all."
    import difflib  # needed only for this message

    closest = difflib.get_close_matches(str(name), names, 1)
    advice = f" Did you mean {quote(closest[0])}?" if closest else ""
    return f"{path!r} has no tensor named {name!r}. It holds {listed}.{advice}"
