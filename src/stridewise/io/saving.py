"""Saving tensors to a file of any format."""

from collections.abc import Mapping

from stridewise.core.errors import ArgumentError, DTypeError, FormatError
from stridewise.io import formats
from stridewise.io.atomic import replacing
from stridewise.io.formats import Format, PathLike
from stridewise.io.source import quote, stem
from stridewise.tensors.coercion import TensorLike, as_tensor
from stridewise.tensors.tensor import Tensor


def save(
    path: PathLike,
    tensor_or_dict: TensorLike | Mapping[str, TensorLike],
    *,
    format: str | None = None,
) -> None:
    """Write a tensor, or a dict of them, as npy, npz or safetensors.

    The extension decides the format unless `format` is given. Elements go in logical row-major
    order, so any reader gets the right values, and safetensors also keeps each layout. A lone
    tensor is stored under its name, or else the file's. The file is replaced whole or not at all.
    """
    path = formats.as_path(path)
    chosen = formats.by_extension(path) if format is None else formats.by_name(format)
    if chosen is None:
        raise ArgumentError(
            f"cannot tell a format from the name {path!r}. "
            f"Use one of {formats.FORMAT_NAMES} as the extension, or as format=."
        )
    tensors = _named_tensors(tensor_or_dict, stem(path))
    try:
        _check_fit(chosen, tensors)
        with replacing(path) as stream:
            chosen.write(stream, tensors)
    except FormatError as error:
        raise FormatError(f"cannot save {path!r} as {chosen.name}: {error}") from None


def _named_tensors(given: TensorLike | Mapping[str, TensorLike], default: str) -> dict[str, Tensor]:
    if not isinstance(given, Mapping):
        tensor = as_tensor(given)
        given = {default if tensor.name is None else tensor.name: tensor}
    tensors = {}
    for name, value in given.items():
        if not isinstance(name, str):
            raise DTypeError(f"save: a tensor's name must be a str, not {name!r}.")
        try:
            tensors[name] = as_tensor(value)
        except DTypeError as error:
            raise DTypeError(f"save: {quote(name)}: {error}") from None
    return tensors


def _check_fit(format: Format, tensors: dict[str, Tensor]) -> None:
    if not format.holds_many and len(tensors) != 1:
        raise FormatError(
            f"the format holds one tensor, not {len(tensors)}. Save as npz or safetensors."
        )
    for name, tensor in tensors.items():
        if format.holds_many and any("\ud800" <= letter <= "\udfff" for letter in name):
            raise FormatError(f"the name {quote(name)} cannot be written as UTF-8.")
        if reason := format.refusal(name, tensor):
            raise FormatError(f"tensor {quote(name)}: {reason}")
