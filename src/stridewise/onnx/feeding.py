"""Reading a model's inputs from files, with whatever they do not say taken from the model."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from stridewise.core.dtypes import kind
from stridewise.core.errors import ArgumentError, DTypeError, FormatError
from stridewise.core.spec import Spec
from stridewise.io import table
from stridewise.io.input_file import NO_HINTS, Hints, abridged, quote, stem
from stridewise.io.listing import TensorFile
from stridewise.io.table import PathLike
from stridewise.onnx.classes import is_classifier
from stridewise.onnx.evaluation import Placement
from stridewise.onnx.pictures import Fit, Preparation, read_pictures
from stridewise.onnx.signature import Declared, Interface
from stridewise.sparse import SparseTensor
from stridewise.tensors.tensor import Tensor

_AS_USUAL = Preparation()
_MOST_NAMED = 5


class Feed(NamedTuple):
    """A model's inputs on the CPU, lines that say what was done to them, and any pictures."""

    inputs: dict[str, Any]
    notes: list[str]
    pictures: list[str]


class _Source(NamedTuple):
    """A file, and which of its tensors is meant if it has several."""

    path: str
    format: str
    key: str | None = None


def read_inputs(
    interface: Interface,
    given: PathLike | Sequence[PathLike] | Mapping[str, Any],
    how: Preparation = _AS_USUAL,
    hints: Hints = NO_HINTS,
) -> Feed:
    """Return inputs that a model accepts, from FILE or NAME=FILE, or files and arrays by name.

    A file's tensors go to the inputs of their names. A lone one may have any name, and then fills
    the next input that is free. Several pictures for one input are a batch. `hints.spec` explains
    headerless files, and may be a dict by the inputs' names.
    """
    feed, files = Feed({}, [], []), list[tuple[str | None, str]]()
    if isinstance(given, Mapping):
        for name, value in given.items():
            if isinstance(value, str | os.PathLike):
                files.append((name, table.as_path(value)))
            else:
                feed.inputs[name] = value
    else:
        texts = [given] if isinstance(given, str | os.PathLike) else given
        files = [_split(table.as_path(text), interface) for text in texts]
    named = [name for name, _ in files if name is not None]
    for name in [*named, *(hints.spec if isinstance(hints.spec, dict) else ())]:
        if name not in interface.inputs:
            raise ArgumentError(f"the model has no input {name!r}.\nIt takes {interface.expected}.")
    # A classifier was trained on the middles of photos, and any other model needs all of one.
    fit: Fit = "crop" if is_classifier(interface) else "pad"
    for name, sources in _assigned(files, interface, feed).items():
        declared, paths = interface.inputs[name], [x.path for x in sources]
        if all(x.format == "image" for x in sources):
            feed.inputs[name], notes = read_pictures(paths, name, declared, how, fit)
            feed.notes.extend(f"{path}: {note}" for path, note in zip(paths, notes, strict=True))
            feed.pictures.extend(paths)
        elif len(sources) > 1:
            raise ArgumentError(f"input {name!r} is given more than once, in {paths}.")
        else:
            own = hints._replace(spec=hints.spec_for(name))
            feed.inputs[name], steps = _read_tensor(sources[0], name, declared, own)
            feed.notes.extend([f"{paths[0]}: {', '.join(steps)}"] * bool(steps))
    if how != _AS_USUAL and not feed.pictures:
        raise ArgumentError("there are options for pictures, but none of the inputs is a picture.")
    return feed._replace(inputs=interface.accept(feed.inputs, Placement()))


def _split(text: str, interface: Interface) -> tuple[str | None, str]:
    """Return NAME and FILE. Either may have "=" in it."""
    for name in sorted(interface.inputs, key=len, reverse=True):
        if text.startswith(f"{name}="):
            return name, text.removeprefix(f"{name}=")
    name, equals, path = text.partition("=")
    return (name, path) if equals and not os.path.exists(text) else (None, text)


def _assigned(
    files: Sequence[tuple[str | None, str]], interface: Interface, feed: Feed
) -> dict[str, list[_Source]]:
    """Return the sources of each input."""
    found, nameless = defaultdict[str, list[_Source]](list), []
    for name, path in files:
        format, keys = _contents(path)
        matching = [key for key in keys if key in interface.inputs]
        if name is not None:
            found[name].append(_Source(path, format, name if len(keys) > 1 else None))
        elif len(keys) == 1 and not (matching and len(interface.inputs) > 1):
            nameless.append(_Source(path, format))
        elif not matching:
            raise ArgumentError(
                f"{path!r} holds none of the model's inputs, but {_some(keys) or 'nothing'}.\n"
                f"The model takes {interface.expected}."
            )
        else:
            for key in matching:
                found[key].append(_Source(path, format, key if len(keys) > 1 else None))
            if others := [key for key in keys if key not in matching]:
                feed.notes.append(f"{path}: the model does not take {_some(others)}")
    free = [name for name in interface.inputs if name not in found and name not in feed.inputs]
    if len(interface.inputs) == 1:  # which may take a batch of pictures
        free = [*interface.inputs] * len(nameless)
    if left := [x.path for x in nameless[len(free) :]]:
        raise ArgumentError(f"no input is left for {left}.\nThe model takes {interface.expected}.")
    for name, source in zip(free, nameless, strict=False):
        found[name].append(source)
        if len(interface.inputs) > 1:
            feed.notes.append(f"{source.path}: taken for {name!r}")
    return found


def _contents(path: str) -> tuple[str, list[str]]:
    """Return a file's format, and the names of its tensors."""
    try:
        with TensorFile(path) as file:
            return file.format, [stem(path)] if file.headerless else file.names
    except FormatError:
        if table.by_extension(path) is not table.RAW:
            raise
        return table.RAW.name, [stem(path)]  # its first values only looked like a header


def _read_tensor(
    source: _Source, name: str, declared: Declared, hints: Hints
) -> tuple[Tensor, list[str]]:
    format, steps = table.by_name(source.format), []
    if is_assumed := hints.spec is None and format.is_headerless:
        hints = hints._replace(spec=_raw_spec(source.path, name, declared))
    elif hints.spec is None and format.is_text and not format.holds_many:
        hints = hints._replace(dtype=declared.dtype)
    with TensorFile(source.path, source.format, hints) as file:
        key = file.choose(source.key)
        x, is_shaped = file.fetch(key), file.describe(key).shaped
    x = x.to_dense() if isinstance(x, SparseTensor) else x
    if is_assumed:
        return x, [f"read as {x.dtype} {x.shape}"]
    if (shape := _shape_for(x, declared, is_shaped)) != x.shape:
        x = x.reshape(shape)
        steps.append(f"reshaped to {x.shape}")
    if declared.dtype is not None and _may_cast(x, name, declared):
        steps.append(f"cast from {x.dtype} to {declared.dtype}")
        x = x.astype(declared.dtype)
    return x, steps


def _raw_spec(path: str, name: str, declared: Declared) -> Spec:
    if declared.spec is None or len(declared.spec.dynamic) > 1:
        raise FormatError(
            f"{path!r} has no header that we know, and its size does not decide the shape of input "
            f"{name!r}, {declared}. Give its spec."
        )
    return declared.spec


def _shape_for(x: Tensor, declared: Declared, is_shaped: bool) -> tuple[int, ...]:
    """Return a tensor's shape with a missing batch axis, or the one that rows of text fill."""
    if declared.spec is None:
        return x.shape
    wanted = declared.spec.shape
    if not is_shaped and len(declared.spec.dynamic) < 2:
        fixed = abs(int(np.prod(wanted)))
        fills = fixed and x.size % fixed == 0 if declared.spec.dynamic else x.size == fixed
        if fills and (x.ndim < 2 or not wanted or wanted[-1] in (-1, x.shape[-1]) or 1 in x.shape):
            return tuple(x.size // fixed if size == -1 else size for size in wanted)
    lacks_batch = len(wanted) == x.ndim + 1 and wanted[0] in (-1, 1)
    fits = lacks_batch and all(a in (-1, b) for a, b in zip(wanted[1:], x.shape, strict=True))
    return (1, *x.shape) if fits else x.shape


def _may_cast(x: Tensor, name: str, declared: Declared) -> bool:
    """Whether a tensor has another dtype of the same sort. Its values must be within range."""
    assert declared.dtype is not None
    kinds = {kind(x.dtype), kind(declared.dtype)}
    if x.dtype == declared.dtype or not (kinds == {"f"} or kinds <= set("biu")):
        return False
    before, after = np.asarray(x), np.asarray(x.astype(declared.dtype))
    lost = np.isfinite(before) != np.isfinite(after) if kinds == {"f"} else before != after
    if lost.any():
        raise DTypeError(f"input {name!r} is {declared}, which cannot hold {before[lost][0]}.")
    return True


def _some(names: Sequence[str]) -> str:
    return abridged([*map(quote, names)], _MOST_NAMED)
