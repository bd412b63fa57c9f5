"""The table of formats, and choosing one from it."""

import os
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple, TypeAlias

from stridewise.core.errors import ArgumentError, DTypeError
from stridewise.core.spec import Spec
from stridewise.core.spec_fields import UNKNOWN
from stridewise.io.foreign import refuse_foreign
from stridewise.io.formats import (
    gguf,
    images,
    iodump,
    megdnn,
    niutensor,
    nntrainer,
    npy,
    npz,
    onnx_model,
    onnx_tensor,
    plain_text,
    polygraphy,
    pytorch,
    raw,
    safetensors,
    safetensors_index,
    trtexec,
)
from stridewise.io.input_file import InputFile, located
from stridewise.io.records import Catalog, Stepper

PathLike: TypeAlias = str | os.PathLike[str]


class Format(NamedTuple):
    """What `load` and `save` need of a format. Its errors give the cause; they add the path."""

    name: str
    scan: Callable[[InputFile], Catalog]
    extensions: tuple[str, ...] = ()
    recognises: Callable[[bytes], bool] | None = None
    write: Callable[..., None] | None = None  # takes a stream, tensors by name, and `options`
    step: Stepper | None = None  # if records can follow each other in a stream
    options: tuple[str, ...] = ()  # the keywords of `save` that it heeds
    holds_many: bool = True
    holds_sparse: bool = False
    holds_others: bool = False  # whether some records may be no tensors
    is_text: bool = False

    @property
    def is_headerless(self) -> bool:
        """Whether a file says nothing of itself, so that `scan` works from the user's specs."""
        return self.step is raw.step

    @property
    def may_follow(self) -> bool:
        """Whether it can still be read when it is written after other bytes."""
        return self.step is not None or self.is_text


def _row(name: str, module: ModuleType, *extensions: str, **fields: Any) -> Format:
    """Return a format with whichever of its functions the module defines."""
    fields = {key: getattr(module, key, None) for key in ("recognises", "write", "step")} | fields
    return Format(name, module.scan, extensions, **fields)


RAW = _row("raw", raw, ".raw", ".bin", options=("spec",))
_text_row = partial(_row, options=("spec",), holds_many=False, is_text=True)

# Content is tried in this order, so formats with a true signature come first.
FORMATS = (
    _row("npy", npy, ".npy", holds_many=False),
    _row("torch", pytorch, ".pt", ".pth", holds_others=True),
    _row("npz", npz, ".npz", holds_others=True),
    _row("safetensors", safetensors, ".safetensors", holds_sparse=True),
    _row("gguf", gguf, ".gguf"),
    _row("safetensors_index", safetensors_index),
    _row("trtexec", trtexec),
    _row("polygraphy", polygraphy),
    _row("image", images, *images.EXTENSIONS),
    _row("niutensor", niutensor, options=("start", "count"), holds_sparse=True, is_text=True),
    _row("megdnn", megdnn, options=("megdnn_dtype",)),
    _row("iodump", iodump),
    _row("onnx", onnx_tensor, ".pb"),
    _row("onnx_model", onnx_model, ".onnx", holds_others=True),
    _text_row("text", plain_text, ".txt"),
    _text_row("csv", plain_text, ".csv", write=partial(plain_text.write, delimiter=",")),
    _text_row("tsv", plain_text, ".tsv", write=partial(plain_text.write, delimiter="\t")),
    RAW,
    _row("nntrainer", nntrainer, step=raw.step, options=("spec",)),
)
WRITABLE_NAMES = ", ".join(format.name for format in FORMATS if format.write)
FORMAT_NAMES = ", ".join(format.name for format in FORMATS)


def as_path(path: Any) -> str:
    """Return a path as text."""
    try:
        return os.fsdecode(path)
    except TypeError:
        raise DTypeError(f"a path must be a str or a Path, not {type(path).__name__}.") from None


def is_stream(given: object) -> bool:
    """Whether the user gave an open file in place of a path."""
    is_open = hasattr(given, "read") or hasattr(given, "write")
    return is_open and not isinstance(given, os.PathLike)


def stream_name(stream: object) -> str:
    """Return the path of an open file, or what to call one that has none."""
    name = getattr(stream, "name", None)
    return as_path(name) if name and isinstance(name, (str, os.PathLike)) else "stream"


def by_name(name: str) -> Format:
    """Return the format that the user named."""
    for format in FORMATS:
        if format.name == name:
            return format
    raise ArgumentError(f"format must be one of {FORMAT_NAMES}, not {name!r}.")


def by_extension(path: str) -> Format | None:
    """Return the format that a file's name suggests."""
    extension = os.path.splitext(path)[1].lower()
    return next((format for format in FORMATS if extension in format.extensions), None)


def detect(source: InputFile, start: int = 0) -> Format:
    """Return the format that the bytes from `start` show, or else the file's name; or else raw."""
    named, spec = by_extension(source.path), source.hints.spec
    # Raw values can look like any header. A spec that accounts for every byte is better evidence.
    exact = isinstance(spec, Spec) and UNKNOWN not in spec.shape and spec.file_size == source.size
    if named is RAW and exact:
        return RAW
    with located(f"cannot load {source.path!r}"):
        refuse_foreign(head := source.head(start))
    shown = next((row for row in FORMATS if row.recognises and row.recognises(head)), None)
    if shown is None or (named and named.scan is shown.scan):  # only the name tells CSV from text
        return named or RAW
    return shown
