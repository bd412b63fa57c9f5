"""`stridewise convert`: the same tensors in another format, dtype or layout."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from io import BytesIO
from tempfile import TemporaryDirectory
from typing import Annotated, TypeAlias

import typer

import stridewise as sw
from stridewise.cli.columns import byte_size, counted
from stridewise.cli.inputs import fetch, open_described, parse_specs, select, shortfall
from stridewise.cli.losses import Losses, foreign_metadata, forgotten, measure_change, some_of
from stridewise.cli.options import CommaOption, FormatOption, SkipLinesOption, SpecOption, option
from stridewise.cli.terminal import progress, say, warn
from stridewise.core.blocked import parse_blocked
from stridewise.core.dtypes import DType, as_dtype, float32, float64, kind
from stridewise.core.errors import ArgumentError, FormatError, LayoutError
from stridewise.core.layout import Layout, row_major
from stridewise.core.spec import Spec
from stridewise.display.escaping import printable
from stridewise.io import table
from stridewise.io.formats import plain_text
from stridewise.io.input_file import Dialect, Hints, located, quote
from stridewise.io.listing import TensorFile
from stridewise.io.output_file import names_stream
from stridewise.io.records import Stored
from stridewise.io.spec_encoding import pack, scale_and_zero_point, spec_of, unpack
from stridewise.io.table import WRITABLE_NAMES, Format
from stridewise.sparse import SparseTensor
from stridewise.tensors.conversion import relabel
from stridewise.tensors.tensor import Tensor

Tensors: TypeAlias = dict[str, Stored]

_NAME = "Keep only this; * and ? are wildcards. May be repeated."
_DTYPE = "Cast. A float dtype leaves alone any integers that are stored beside floats."
_LAYOUT = "Give this layout, such as NHWC or NCHW8c, to the tensors of its rank."
_PHYSICAL = "Write the axes in the layout's order, as a plain shape."
_TO_SPEC = "How to store a raw TARGET. If SOURCE has a header, --spec means this too."
_TO_FORMAT = f"Write one of {WRITABLE_NAMES}. By default the extension decides."
_FORCE = (
    "Go on though values are out of range, a dump is partial, "
    "or SOURCE itself would lose some of its contents."
)


def convert(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="The file to read.")],
    target: Annotated[str, typer.Argument(metavar="TARGET", help="The file to write or replace.")],
    names: Annotated[list[str] | None, option(_NAME, "NAME", "--name")] = None,
    dtype: Annotated[str | None, option(_DTYPE, "DTYPE", "--dtype")] = None,
    layout: Annotated[str | None, option(_LAYOUT, "LAYOUT", "--layout")] = None,
    physical: Annotated[bool, option(_PHYSICAL, None, "--physical")] = False,
    dense: Annotated[bool, option("Make sparse tensors dense.", None, "--dense")] = False,
    spec: SpecOption = None,
    format: FormatOption = None,
    skip_lines: SkipLinesOption = None,
    comma: CommaOption = None,
    to_spec: Annotated[list[str] | None, option(_TO_SPEC, "SPEC")] = None,
    to_format: Annotated[str | None, option(_TO_FORMAT, "FORMAT")] = None,
    force: Annotated[bool, option(_FORCE, None, "--force")] = False,
) -> None:
    """Write tensors in another format, dtype or layout.

    Rounding, and whatever the new format cannot record, is reported. Worse losses need --force.

    \b
    Examples:
      stridewise convert model.npz model.safetensors --dtype bfloat16
      stridewise convert model.safetensors conv1.npy --name conv1.weight
      stridewise convert out.raw out.npy --spec "1x56x56x64 NHWC float16"
      stridewise convert in.npy in.raw --spec "1x224x224x3 NHWC uint8 scale=0.02 zero_point=114"
    """
    writer = _writer(target, to_format)
    if writer.is_headerless and spec and not to_spec and _has_header(source, format):
        spec, to_spec = None, spec
    if to_spec and (dtype or layout or physical or not writer.is_headerless):
        raise ArgumentError(
            "a spec for the target needs a raw target, and takes the place of --dtype, --layout "
            "and --physical."
        )
    losses, hints = Losses(force), Hints(parse_specs(spec), dialect=Dialect(skip_lines, comma))
    with progress("Reading"), _opened(source, format, hints, dtype) as file:
        in_place = os.path.isfile(target) and os.path.samefile(source, target)
        tensors = _read(file, select(file, names), in_place, losses)
    if dense:
        tensors |= {key: x.to_dense() for key, x in tensors.items() if isinstance(x, SparseTensor)}
    _check_fit(tensors, writer)
    if dtype is not None:
        tensors = _cast(tensors, as_dtype(dtype), losses)
    tensors, specs = _arrange(tensors, layout, physical, writer)
    if to_spec:
        specs = _quantise(tensors, to_spec, losses)
    with progress(f"Writing {target}"):
        sw.save(target, tensors, writer.name, spec=specs)
        with _readable(target, tensors, writer, specs) as path:
            size = byte_size(os.path.getsize(path))
            try:
                with TensorFile(path, writer.name) as written:
                    losses.notes += forgotten(source, tensors, written)
            except FormatError as error:  # as when a table is left with no numbers
                losses.notes.append(f"the file is written, but does not read back: {error}")
    for note in losses.report():
        warn(note)
    tell = partial(say, err=names_stream(target))  # standard output may be the target
    tell(f"{printable(target)}: {counted(len(tensors), 'tensor')}, {size} ({writer.name})")
    for name, stored in (specs or {}).items():
        tell(f'  --spec "{f"{printable(name)}=" if len(tensors) > 1 else ""}{stored}"')


@contextmanager
def _readable(
    target: str, tensors: Tensors, writer: Format, specs: dict[str, Spec] | None
) -> Iterator[str]:
    """Give the path of what was written, or of a copy if that went into a stream."""
    if not names_stream(target):
        yield target
        return
    with TemporaryDirectory() as folder:
        copy = os.path.join(folder, os.path.basename(target))
        sw.save(copy, tensors, writer.name, spec=specs)
        yield copy


def _writer(target: str, name: str | None) -> Format:
    writer = table.by_extension(target) if name is None else table.by_name(name)
    if writer is None or writer.write is None:
        fault = f"{writer.name} is only read" if writer else "its name shows no format"
        raise ArgumentError(
            f"cannot write {target!r}: {fault}. Give --to-format one of {WRITABLE_NAMES}."
        )
    return writer


def _has_header(path: str, format: str | None) -> bool:
    try:
        with TensorFile(path, format) as file:
            return not file.headerless
    except FormatError:  # raw values can look like the start of any header
        return False


def _opened(path: str, format: str | None, hints: Hints, dtype: str | None) -> TensorFile:
    """Open the source so that a cast to float64 gets all the digits of a text."""
    wants_digits = dtype is not None and as_dtype(dtype) == float64
    file = open_described(path, format, hints)
    if not hints.is_empty or not wants_digits or not _is_plain_text(file):
        return file
    with file:
        is_narrowed = file.describe(file.choose(None)).dtype == float32
    return TensorFile(path, format, hints._replace(dtype=float64 if is_narrowed else None))


def _is_plain_text(file: TensorFile) -> bool:
    return table.by_name(file.format).scan is plain_text.scan


def _read(file: TensorFile, names: list[str], in_place: bool, losses: Losses) -> Tensors:
    left_out = sorted({*file.names, *file.skipped} - {*names})
    if left_out and in_place:
        losses.grave(f"the source itself loses {some_of(left_out)}.", ArgumentError)
    if file.skipped and not in_place:
        losses.notes.append(f"skipped, as they are no tensors: {some_of(list(file.skipped))}.")
    if keys := foreign_metadata(file):
        message = f"the source's metadata is not copied: {some_of(keys)}."
        if in_place:
            losses.grave(message, ArgumentError)
        else:
            losses.notes.append(message)
    for name in names:
        if missing := shortfall(file.describe(name)):
            losses.grave(f"{quote(name)} is {missing}; only those can be written.", FormatError)
    tensors = {name: fetch(file, name) for name in names}
    if in_place and _holds_more(file, tensors):
        losses.grave(
            "the source itself loses any headings, further digits or settings that it has.",
            ArgumentError,
        )
    return tensors


def _holds_more(file: TensorFile, tensors: Tensors) -> bool:
    """Whether a file may have contents that its tensors do not show."""
    if not _is_plain_text(file):
        return table.by_name(file.format).write is None
    sw.save(again := BytesIO(), tensors, file.format)
    return again.getvalue() != file.bytes.tobytes()


def _check_fit(tensors: Tensors, writer: Format) -> None:
    """Refuse before the work is done, and in the words of the command line."""
    if len(tensors) > 1 and not writer.holds_many:
        raise ArgumentError(
            f"{writer.name} holds one tensor, not {some_of(list(tensors))}. Pick it with --name."
        )
    sparse = [name for name, x in tensors.items() if isinstance(x, SparseTensor)]
    if sparse and not writer.holds_sparse:
        raise ArgumentError(
            f"{writer.name} cannot hold the sparse {some_of(sparse)}. "
            "Write safetensors, or pass --dense."
        )


def _cast(tensors: Tensors, dtype: DType, losses: Losses) -> Tensors:
    # A model's indices, masks and counters must survive its weights being narrowed.
    only_floats = kind(dtype) == "f" and any(kind(x.dtype) == "f" for x in tensors.values())
    kept = [name for name, x in tensors.items() if only_floats and kind(x.dtype) in "biu"]
    if kept:
        losses.notes.append(f"not cast, as they are not floats: {some_of(kept)}.")
    cast = dict(tensors)
    with progress("Casting", sum(_values(x).size for x in tensors.values())) as advance:
        for name, x in tensors.items():
            if x.dtype != dtype and name not in kept:
                cast[name] = x.astype(dtype)
                change = measure_change(_values(x), _values(cast[name]), dtype, None)
                losses.add_change(name, change, dtype)
            advance(_values(x).size)
    return cast


def _values(x: Stored) -> Tensor:
    return x.values if isinstance(x, SparseTensor) else x


def _arrange(
    tensors: Tensors, layout: str | None, physical: bool, writer: Format
) -> tuple[Tensors, dict[str, Spec] | None]:
    """Return the tensors in their new layouts, and for a raw target how each is stored."""
    blocked = parse_blocked(layout)
    if blocked and not (physical or writer.is_headerless):
        raise LayoutError(
            f"{writer.name} cannot record {layout}. Pass --physical to write its axes."
        )
    rank = None if layout is None else 4 if blocked else Layout(layout).ndim
    if layout and not any(isinstance(x, Tensor) and x.ndim == rank for x in tensors.values()):
        raise LayoutError(f"layout {layout} has {rank} axes, and no dense tensor here has {rank}.")
    arranged, specs = dict(tensors), {}
    for name, x in tensors.items():
        if not isinstance(x, Tensor):
            continue
        wanted = layout if layout and x.ndim == rank else x.layout
        if writer.is_headerless:
            specs[name] = Spec(x.shape, dtype=x.dtype, layout=wanted)
        elif physical:
            arranged[name] = relabel(packed := x.physical(wanted), row_major(packed.ndim))
        else:  # no format with a header stores in a layout's order, so nothing need move
            arranged[name] = relabel(x, Layout(wanted))
    return arranged, specs if writer.is_headerless else None


def _quantise(tensors: Tensors, texts: list[str], losses: Losses) -> dict[str, Spec]:
    """Return each tensor's spec with its sizes known, having measured what storing it so loses."""
    given = parse_specs(texts)
    by_name = dict.fromkeys(tensors, given) if isinstance(given, Spec) else given
    specs = {}
    with progress("Measuring", len(tensors)) as advance:
        for name, stored in tensors.items():
            x = _values(stored)
            spec = spec_of(name, x, by_name)
            with located(f"tensor {quote(name)}"):
                packed = sw.asarray(pack(x, spec))
            specs[name] = spec = spec.replace(shape=x.shape, dynamic=())
            steps = None if spec.scale is None else scale_and_zero_point(spec)[0]
            change = measure_change(x, unpack(packed, spec), spec.dtype, steps)
            losses.add_change(name, change, repr(str(spec)))
            advance()
    return specs
