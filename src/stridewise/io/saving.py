"""Saving tensors to a file of any format, or to an open stream."""

from collections.abc import Mapping
from io import BytesIO, RawIOBase, TextIOBase
from typing import IO, Any, TypeAlias

from stridewise.core.errors import ArgumentError, DTypeError, FormatError
from stridewise.core.layout import row_major
from stridewise.core.spec import Spec
from stridewise.io import table
from stridewise.io.input_file import located, quote, stem
from stridewise.io.listing import Specs, as_specs
from stridewise.io.output_file import check_at_start, writing
from stridewise.io.records import Stored
from stridewise.io.streams import write_all
from stridewise.io.table import WRITABLE_NAMES, Format, PathLike
from stridewise.sparse import SparseTensor
from stridewise.tensors.coercion import TensorLike, as_tensor
from stridewise.tensors.conversion import relabel

Savable: TypeAlias = TensorLike | SparseTensor


def save(
    path: PathLike | IO[Any],
    tensor_or_dict: Savable | Mapping[str, Savable],
    format: str | None = None,
    *,
    spec: Specs = None,
    start: int | None = None,
    count: int | None = None,
    megdnn_dtype: str | None = None,
) -> None:
    """Write a tensor, or a dict of them. A file is replaced whole or not at all.

    Elements go in logical row-major order, except in raw and NNTrainer files: those follow `spec`,
    or else the tensor's own layout.

    Args:
        path: A path or an open file. An open file, a pipe or a path such as /dev/stdout is added
            to.
        tensor_or_dict: A tensor or an array, or a dict of them by name. A lone tensor is stored
            under its name, or else the file's.
        format: "npy", "npz", "safetensors", "text", "csv", "tsv", "raw", "niutensor", "megdnn" or
            "nntrainer". By default the extension decides.
        spec: How to store the elements in a file with no header, such as "1x8x8x3 NHWC float16".
            It may be a dict by name.
        start: The first value to write to a NiuTensor dump.
        count: How many values to write to a NiuTensor dump; by default all that are left.
        megdnn_dtype: A type of MegDNN's that no dtype implies, such as "IntB4".

    Example:
        >>> sw.save("layer.safetensors", {"weight": sw.ones((2, 3)), "bias": sw.zeros(2)})
        >>> sw.load("layer.safetensors", "bias").tolist()
        [0.0, 0.0]
    """
    stream: Any = path if table.is_stream(path) else None
    name = table.as_path(path) if stream is None else table.stream_name(stream)
    chosen = table.by_extension(name) if format is None else table.by_name(format)
    if chosen is None or chosen.write is None:
        fault = f"{chosen.name} is only read" if chosen else "its name shows no format"
        raise ArgumentError(f"cannot save {name!r}: {fault}. Give format= one of {WRITABLE_NAMES}.")
    tensors = _named_tensors(tensor_or_dict, stem(name))
    specs = _specs_by_name(spec, tensors)
    options = _options(chosen, spec=specs, start=start, count=count, megdnn_dtype=megdnn_dtype)
    with located(f"cannot save {name!r} as {chosen.name}"):
        _check_fit(chosen, tensors)
        if stream is None:
            with writing(name, may_follow=chosen.may_follow) as file:
                chosen.write(file, tensors, **options)
        else:
            _check_stream(stream, chosen)
            draft = BytesIO()  # so that a failure adds nothing
            chosen.write(draft, tensors, **options)
            _add(stream, draft)


def _named_tensors(given: Savable | Mapping[str, Savable], default: str) -> dict[str, Stored]:
    if not isinstance(given, Mapping):
        name = given.name if isinstance(given, Stored) else None
        return {default if name is None else name: _as_stored(given)}
    tensors = {}
    for name, value in given.items():
        if not isinstance(name, str):
            raise DTypeError(f"save: a tensor's name must be a str, not {name!r}.")
        try:
            tensors[name] = _as_stored(value)
        except DTypeError as error:
            raise DTypeError(f"save: {quote(name)}: {error}") from None
    return tensors


def _as_stored(value: Savable) -> Stored:
    if isinstance(value, Stored):
        return value
    # An array's strides are an accident, which must not decide the order of a raw file.
    tensor = as_tensor(value)
    return relabel(tensor, row_major(tensor.ndim))


def _specs_by_name(spec: Specs, tensors: dict[str, Stored]) -> Mapping[str, Spec] | None:
    specs = as_specs(spec)
    return dict.fromkeys(tensors, specs) if isinstance(specs, Spec) else specs


def _options(format: Format, **options: object) -> dict[str, object]:
    """Return the options that were given, if the format heeds them all."""
    given = {key: value for key, value in options.items() if value is not None}
    for key in given:
        if key not in format.options:
            takers = ", ".join(other.name for other in table.FORMATS if key in other.options)
            raise ArgumentError(f"save: {key}= is for {takers}, not for {format.name}.")
    return given


def _check_fit(format: Format, tensors: dict[str, Stored]) -> None:
    if not format.holds_many and len(tensors) != 1:
        raise FormatError(
            f"the format holds one tensor, not {len(tensors)}. Save as npz or safetensors."
        )
    for name, tensor in tensors.items():
        if isinstance(tensor, SparseTensor) and not format.holds_sparse:
            raise FormatError(
                f"tensor {quote(name)} is sparse, which the format cannot say. Save as "
                "safetensors or niutensor, or save its to_dense()."
            )


def _takes_text(stream: Any) -> bool:
    return isinstance(stream, TextIOBase) or hasattr(stream, "encoding")


def _check_stream(stream: Any, format: Format) -> None:
    if stream.closed or not stream.writable() or (_takes_text(stream) and not format.is_text):
        raise ArgumentError(f'to save {format.name} to an open file, use mode "wb" or "ab".')
    if not format.may_follow:
        check_at_start(stream)


def _add(stream: Any, draft: BytesIO) -> None:
    if not _takes_text(stream):
        write_all(stream, draft.getvalue())
    elif isinstance(getattr(stream, "buffer", None), RawIOBase):  # as under `python -u`
        stream.flush()  # its text layer would not notice a short write
        write_all(stream.buffer, draft.getvalue().decode().encode(stream.encoding))
    else:
        stream.write(draft.getvalue().decode())
        stream.flush()
