"""Loading tensors from a file of any format, or from an open stream."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOBase
from typing import IO, Any, cast

from stridewise.core.dtypes import DTypeLike
from stridewise.core.errors import ArgumentError, DTypeError, FormatError, ShapeError
from stridewise.core.spec import SpecLike
from stridewise.io import table
from stridewise.io.input_file import Dialect, Hints, InputFile, quote, stem
from stridewise.io.listing import Contents, Specs, TensorFile, as_hints, loading_errors
from stridewise.io.records import Stored
from stridewise.io.streams import FullReads
from stridewise.io.table import Format, PathLike
from stridewise.tensors.tensor import Tensor


class EndOfStream(FormatError, EOFError):
    """A stream has no more records."""


def load(
    path: PathLike | IO[bytes],
    name: str | None = None,
    spec: SpecLike | None = None,
    format: str | None = None,
    mmap: bool = False,
    *,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    partial: bool = False,
    skip_lines: int | None = None,
    comma: str | None = None,
) -> Any:
    """Return one tensor from a file, sparse if it was saved so.

    Loading never runs code, and damage raises `FormatError`. From an open binary file, the next
    record is read, and its label must be `name` if both exist. The end raises `EOFError`, and any
    failure leaves the position as it was.

    Args:
        path: A path, or a binary file that is open and can seek.
        name: Which tensor, if the file holds several.
        spec: What a raw file or plain text holds, such as "1x224x224x3 NHWC float16".
        format: "npy", "npz", "safetensors", "torch", "onnx", "onnx_model", "gguf", "image", "text",
            "csv", "tsv", "raw", "safetensors_index", "trtexec", "polygraphy", "niutensor",
            "megdnn", "iodump" or "nntrainer". By default the content decides, then the extension.
        mmap: Return a read-only tensor, which is a view of the file where that is possible.
        dtype: The type of the elements of a raw file or of plain text, in place of `spec`.
        out: Receives the values, and must have their shape and dtype. For a raw file it can stand
            in for the spec.
        partial: Accept a dump that lacks some values, and return those that it has.
        skip_lines: How many lines to pass over at the top of plain text.
        comma: What commas mark in plain text: "decimal", "thousands" or "columns". An error asks
            for this, or for `skip_lines`, where the text leaves doubt.

    Example:
        >>> np.arange(6, dtype=np.uint8).tofile("pixels.raw")
        >>> x = sw.load("pixels.raw", spec="1x1x2x3 NHWC uint8")
        >>> x.shape, x[0, :, 0, 1].tolist()
        ((1, 3, 1, 2), [3, 4, 5])
    """
    if out is not None and not isinstance(out, Tensor):
        raise DTypeError(f"out must be a Tensor, not {type(out).__name__}.")
    hints = as_hints(spec, dtype, Dialect(skip_lines, comma))
    if not table.is_stream(path):
        with _opened(path, format, hints, out) as file:
            return _deliver(file.fetch(file.choose(name), mmap=mmap, partial=partial), out)
    with _borrowed(path, mmap, hints) as (source, start):
        chosen = _format_of(source, start, format)
        if chosen.is_headerless and out is not None and source.hints.is_empty:
            source.hints = Hints(out.spec)
        contents, end = _next_record(source, start, chosen, name)
        tensor = _deliver(contents.fetch(contents.choose(name), partial=partial), out)
    source.at(end)
    return tensor


def load_all(
    path: PathLike | IO[bytes],
    spec: Specs = None,
    format: str | None = None,
    mmap: bool = False,
    *,
    dtype: DTypeLike | None = None,
    partial: bool = False,
    skip_lines: int | None = None,
    comma: str | None = None,
) -> dict[str, Any]:
    """Return every tensor in a file by name, in the file's order.

    Args:
        path: A path, or a binary file that is open at its start and can seek.
        spec: What a raw file or plain text holds. It may be a dict by name; in a file with no
            header, those tensors lie end to end.
        format: One of those of `load`. By default the content decides, and then the extension.
        mmap: Return read-only tensors, which are views of the file where that is possible.
        dtype: The type of the elements of a raw file or of plain text, in place of `spec`.
        partial: Accept dumps that lack some values, and return those that they have.
        skip_lines: How many lines to pass over at the top of plain text.
        comma: What commas mark in plain text: "decimal", "thousands" or "columns".

    Example:
        >>> np.savez("layer.npz", weight=np.ones((2, 3)), bias=np.zeros(2))
        >>> {name: x.shape for name, x in sw.load_all("layer.npz").items()}
        {'weight': (2, 3), 'bias': (2,)}
    """
    hints = as_hints(spec, dtype, Dialect(skip_lines, comma))
    if not table.is_stream(path):
        with _opened(path, format, hints) as file:
            return _all(file, mmap, partial)
    with _borrowed(path, mmap, hints) as (source, start):
        tensors = _all(_whole(source, start, _format_of(source, start, format)), False, partial)
    source.at(source.size)
    return tensors


def _all(contents: Contents, mmap: bool, partial: bool) -> dict[str, Stored]:
    # If nothing in the file is a tensor, fetching what it has instead gives the error.
    names = contents.names or list(contents.skipped)
    tensors = {name: contents.fetch(name, mmap=mmap, partial=partial) for name in names}
    for name, reason in contents.skipped.items():
        warnings.warn(f"skipped {quote(name)}: {reason}", stacklevel=3)
    return tensors


def _opened(path: Any, format: str | None, hints: Hints, out: Tensor | None = None) -> TensorFile:
    file = TensorFile(path, format, hints)
    if not file.headerless:
        return file
    with file:
        if out is not None:
            return TensorFile(path, file.format, Hints(out.spec))
        raise FormatError(
            f"cannot load {file.path!r}: its {file.size} bytes, which start with "
            f"{file.bytes[:8].tobytes()!r}, have no header that we know. If they are raw values, "
            'say what they are, as in spec="1x224x224x3 NHWC float16".'
        )


@contextmanager
def _borrowed(stream: Any, mmap: bool, hints: Hints) -> Iterator[tuple[InputFile, int]]:
    """Give the user's stream as a source, with its position, and then put it back there."""
    if isinstance(stream, TextIOBase) or stream.closed or not stream.readable():
        raise ArgumentError('to load from an open file, open it with mode "rb".')
    if not stream.seekable():
        raise ArgumentError("cannot load from a stream that cannot seek. Read it into io.BytesIO.")
    if mmap:
        raise ArgumentError("mmap=True needs a path, not an open file.")
    start = stream.tell()
    try:
        yield InputFile(table.stream_name(stream), cast(IO[bytes], FullReads(stream)), hints), start
    finally:
        stream.seek(start)


def _format_of(source: InputFile, start: int, format: str | None) -> Format:
    return table.detect(source, start) if format is None else table.by_name(format)


def _whole(source: InputFile, start: int, format: Format) -> Contents:
    with loading_errors(source, format):
        if start:
            raise FormatError(f"that reads a whole file, but the stream is at byte {start}.")
        return Contents(source, format, format.scan(source))


def _next_record(
    source: InputFile, start: int, format: Format, name: str | None
) -> tuple[Contents, int]:
    """Return what to load from at this place in a stream, and where it ends."""
    if isinstance(source.hints.spec, dict):
        raise ArgumentError("a stream is read one record at a time, so give one spec.")
    with loading_errors(source, format):
        # With nothing left, only a spec can show that one more, empty, tensor is meant.
        ended = start >= source.size and source.hints.spec is None
        step = None if ended or format.step is None else format.step(source, start)
        if step is None and (format.step or start >= source.size):
            raise EndOfStream(f"there is no record after byte {start}.")
        if step and name is not None and step.label not in (None, name):
            raise FormatError(
                f"expected the label {quote(name)} at byte {start}, found {quote(step.label)}."
            )
    if step is None:
        return _whole(source, start, format), source.size
    label = next(given for given in (name, step.label, stem(source.path)) if given is not None)
    return Contents(source, format, {label: step.describe}), step.end


def _deliver(tensor: Stored, out: Tensor | None) -> Stored:
    if out is None:
        return tensor
    if not isinstance(tensor, Tensor):
        raise DTypeError("the record is sparse, so it cannot go into out=. Use its to_dense().")
    if tensor.shape != out.shape:
        raise ShapeError(f"{quote(tensor.name)} has shape {tensor.shape}, but out has {out.shape}.")
    if tensor.dtype != out.dtype:
        raise DTypeError(f"{quote(tensor.name)} is {tensor.dtype}, but out is {out.dtype}.")
    return out.copy_from(tensor.to(out.device))
