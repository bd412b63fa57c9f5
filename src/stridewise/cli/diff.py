"""`stridewise diff`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

import stridewise as sw
from stridewise.cli import feeding
from stridewise.cli.columns import say_table
from stridewise.cli.inputs import parse_specs
from stridewise.cli.options import CommaOption, SkipLinesOption, option
from stridewise.cli.terminal import progress, say, warn
from stridewise.comparison.diff import rendering
from stridewise.comparison.noise import PRECISIONS
from stridewise.comparison.runs import RunComparison, compare_runs
from stridewise.core.errors import ArgumentError
from stridewise.display.escaping import printable
from stridewise.io.input_file import Dialect, Hints
from stridewise.onnx.pictures import Preparation


def diff(
    reference: Annotated[Path, typer.Argument(help="The right tensors, or an ONNX model.")],
    other: Annotated[Path, typer.Argument(help="A file or a folder to check against them.")],
    inputs: feeding.InputOption = None,
    mean: feeding.MeanOption = None,
    std: feeding.StdOption = None,
    white: feeding.WhiteOption = None,
    fit: feeding.FitOption = None,
    size: feeding.SizeOption = None,
    bgr: feeding.BgrOption = False,
    spec: feeding.InputSpecOption = None,
    dtype: Annotated[str | None, option("Of headerless files, such as float16.", "NAME")] = None,
    layout: Annotated[
        str | None,
        option(
            "How OTHER's elements lie, such as NHWC or NCHW8c, even where a file declares a shape. "
            "'any' takes whichever fits.",
            "NAME",
        ),
    ] = None,
    byte_order: Annotated[str | None, option("Of headerless files.", "little|big")] = None,
    scale: Annotated[float | None, option("An integer q means (q - Z) * S.", "S")] = None,
    zero_point: Annotated[float | None, option("See --scale.", "Z")] = None,
    offset: Annotated[int | None, option("Skip so much of headerless files.", "BYTES")] = None,
    row_pitch: Annotated[int | None, option("From one padded row to the next.", "BYTES")] = None,
    channel_pitch: Annotated[int | None, option("From one channel to the next.", "BYTES")] = None,
    reference_spec: Annotated[
        str | None, option('Of a headerless REFERENCE, such as "1x3x8x8 float32".', "SPEC")
    ] = None,
    skip_lines: SkipLinesOption = None,
    comma: CommaOption = None,
    manifest: Annotated[
        Path | None, option("Take pairs and readings from this JSON, before any option.", "FILE")
    ] = None,
    write_to: Annotated[
        Path | None, option("Save all that was assumed, to be edited.", "FILE", "--write-manifest")
    ] = None,
    precision: Annotated[
        str | None, option(f"Expect the noise of {', '.join(PRECISIONS)}.", "NAME")
    ] = None,
    min_sqnr: Annotated[float | None, option("Expect no more noise than this.", "DB")] = None,
    rtol: Annotated[float | None, option("Judge each element, by A + R * |expected|.", "R")] = None,
    atol: Annotated[float | None, option("See --rtol.", "A")] = None,
    exact: Annotated[bool, option("Allow no difference at all.", None, "--exact")] = False,
    allow_missing: Annotated[
        bool, option("Let references go unpaired, as fused layers do.", None, "--allow-missing")
    ] = False,
    list_all: Annotated[bool, option("List every tensor.", None, "--all", "-a")] = False,
    as_json: Annotated[bool, option("Print the results as JSON.", None, "--json")] = False,
    plot: Annotated[Path | None, option("Draw the first bad tensor's errors.", "PNG")] = None,
    html: Annotated[Path | None, option("Also write the report as a web page.", "FILE")] = None,
) -> None:
    """Find the first tensor that differs from its reference, and say why.

    Tensors are paired by name, or else by value, and taken in the reference's order. The dtype,
    layout and quantisation of a headerless file are worked out from the reference. A tensor passes
    if it is within the noise expected of its precision, and no known cause explains the difference.

    With --input, REFERENCE is an ONNX model, which is run. Each layer is then judged on the port's
    own tensors, and its operator's usual mistakes are tried. OTHER may be a second model.

    The exit status is 0 for a match, 1 for a difference, and 2 for trouble.
    """
    how = feeding.preparation(mean, std, white, fit, size, bgr)
    source, fed = _fed(
        reference, inputs, how, Hints(parse_specs(spec), dialect=Dialect(skip_lines, comma))
    )
    with progress("Comparing", 1) as advance:
        found = compare_runs(
            source,
            other,
            inputs=fed,
            precision=precision,
            min_sqnr=min_sqnr,
            rtol=rtol,
            atol=atol,
            exact=exact,
            allow_missing=allow_missing,
            manifest=manifest,
            dtype=dtype,
            layout=layout,
            byte_order=byte_order,
            scale=scale,
            zero_point=zero_point,
            offset=offset,
            row_pitch=row_pitch,
            channel_pitch=channel_pitch,
            reference_spec=reference_spec,
            skip_lines=skip_lines,
            comma=comma,
            progress=advance,
        )
    if as_json:
        say(json.dumps(found.to_dict(), indent=2))
    else:
        _report(found, list_all)
    if write_to is not None:
        found.save_manifest(write_to)
    if html is not None:
        found.save_html(html)
    if plot is not None:
        _plot(found, plot)
    if not found:
        raise typer.Exit(2 if found._outcome.unchecked else 1)


def _fed(
    reference: Path, inputs: list[str] | None, how: Preparation, hints: Hints
) -> tuple[Any, dict[str, Any] | None]:
    """Return the reference, loaded if it is to be run, and its inputs."""
    if not inputs:
        if how != Preparation() or hints.spec is not None:
            raise ArgumentError("there are options for a model's inputs, but no --input.")
        return reference, None
    from stridewise.comparison.model.running import as_model
    from stridewise.onnx.feeding import read_inputs

    with progress(f"Loading {reference}"):
        model = as_model(reference)
        feed = read_inputs(model._network.interface, inputs, how, hints)
    for note in feed.notes:
        say(printable(note), err=True)
    return model, feed.inputs


def _report(found: RunComparison, list_all: bool) -> None:
    if list_all:
        say_table(rendering.table(found._outcome), right=(3, 4))
        say()
    for line in str(found).split("\n"):
        is_bad = line.startswith(rendering.FIRST_BAD)
        say(line, color="red" if is_bad else None, bold=is_bad)


def _plot(found: RunComparison, path: Path) -> None:
    verdict = None if found.first_bad is None else found._outcome.verdicts[found.first_bad]
    if verdict is None or verdict.measures is None:
        warn(f"{str(path)!r} was not written: there is no bad pair of one shape to draw.")
    else:
        sw.plot_errors(*found.values(verdict.pair.reference.name), path, max_channels=16)
