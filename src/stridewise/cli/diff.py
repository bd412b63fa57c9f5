"""`stridewise diff`."""

import json
import math
from pathlib import Path
from typing import Annotated

import typer

import stridewise as sw
from stridewise.cli.columns import say_table
from stridewise.cli.options import CommaOption, SkipLinesOption, option
from stridewise.cli.terminal import progress, say, warn
from stridewise.comparison.diff import rendering
from stridewise.comparison.diff.dumps import Dump
from stridewise.comparison.diff.manifest import Manifest, read_manifest, write_manifest
from stridewise.comparison.diff.run import Outcome, compare_dumps
from stridewise.comparison.diff.storage import Storage
from stridewise.comparison.diff.verdicts import Rules, read_values
from stridewise.comparison.noise import PRECISIONS
from stridewise.comparison.tolerance import Tolerance, given_tolerance
from stridewise.core.errors import ArgumentError
from stridewise.core.spec import Spec
from stridewise.io.input_file import Dialect


def diff(
    reference: Annotated[Path, typer.Argument(help="A file or a folder of the right tensors.")],
    other: Annotated[Path, typer.Argument(help="A file or a folder to check against them.")],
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
) -> None:
    """Find the first tensor that differs from its reference, and say why.

    Tensors are paired by name, or else by value, and taken in the reference's order. The dtype,
    layout and quantisation of a headerless file are worked out from the reference. A tensor passes
    if it is within the noise expected of its precision, and no known cause explains the difference.

    The exit status is 0 for a match, 1 for a difference, and 2 for trouble.
    """
    storage = Storage(dtype, layout, byte_order, scale, zero_point, offset, row_pitch)
    given = Manifest(storage) if manifest is None else read_manifest(manifest, storage)
    rules = _rules(precision, min_sqnr, given_tolerance(rtol, atol, exact=exact))
    spec = None if reference_spec is None else Spec.parse(reference_spec)
    dialect = Dialect(skip_lines, comma)
    with Dump(reference, dialect, spec) as expected, Dump(other, dialect) as actual:
        with progress("Comparing", len(expected.entries)) as advance:
            outcome = compare_dumps(
                expected, actual, given, rules, allow_missing=allow_missing, advance=advance
            )
        if as_json:
            say(json.dumps(rendering.document(outcome), indent=2))
        else:
            name = other.resolve().name
            _report(outcome, f"{name} files" if actual.is_folder else name, list_all)
        if write_to is not None:
            write_manifest(write_to, outcome.as_manifest(given))
        if plot is not None:
            _plot(outcome, plot)
    if not outcome.ok:
        raise typer.Exit(1)


def _rules(precision: str | None, min_sqnr: float | None, tolerance: Tolerance | None) -> Rules:
    if sum(rule is not None for rule in (precision, min_sqnr, tolerance)) > 1:
        raise ArgumentError("give only one of --precision, --min-sqnr, --exact and a tolerance.")
    noise = None if precision is None else PRECISIONS.get(precision.removeprefix("u"))
    if precision is not None and noise is None:
        raise ArgumentError(f"--precision is one of {', '.join(PRECISIONS)}, not {precision!r}.")
    if min_sqnr is not None and not 0 <= min_sqnr < math.inf:
        raise ArgumentError(f"--min-sqnr must be a number from 0 up, not {min_sqnr}.")
    return Rules(tolerance, noise, min_sqnr)


def _report(outcome: Outcome, other_name: str, list_all: bool) -> None:
    if list_all:
        say_table(rendering.table(outcome), right=(3, 4))
        say()
    for line in rendering.lines(outcome, other_name):
        is_bad = line.startswith(rendering.FIRST_BAD)
        say(line, color="red" if is_bad else None, bold=is_bad)


def _plot(outcome: Outcome, path: Path) -> None:
    verdict = None if outcome.first_bad is None else outcome.verdicts[outcome.first_bad]
    if verdict is None or verdict.measures is None:
        warn(f"{str(path)!r} was not written: there is no bad pair of one shape to draw.")
    else:
        sw.plot_errors(*read_values(verdict), path, max_channels=16)
