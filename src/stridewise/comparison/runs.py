"""`compare_runs`: all the tensors of one run against those of another. `diff` is its command."""

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stridewise.comparison.compare import Comparison
from stridewise.comparison.diff import rendering
from stridewise.comparison.diff.dumps import Dump, open_dump
from stridewise.comparison.diff.manifest import Manifest, read_manifest, write_manifest
from stridewise.comparison.diff.run import Outcome, compare_dumps
from stridewise.comparison.diff.storage import Storage
from stridewise.comparison.diff.verdicts import read_values
from stridewise.comparison.judgement import Rules
from stridewise.comparison.model.weights import (
    dequantised,
    has_codes,
    is_model,
    weights_of,
    without_shifted_numbers,
)
from stridewise.comparison.noise import PRECISIONS
from stridewise.comparison.tolerance import Tolerance, given_tolerance
from stridewise.core.dtypes import DTypeLike, NDArray, as_dtype
from stridewise.core.errors import ArgumentError
from stridewise.core.spec import SpecLike, as_spec
from stridewise.io.input_file import Dialect
from stridewise.io.output_file import writing
from stridewise.io.table import PathLike, as_path

if TYPE_CHECKING:
    from stridewise.onnx.model import Model


class RunComparison:
    """What `compare_runs` found. It is true if the runs match, and prints as the report of `diff`.

    Example:
        >>> found = sw.compare_runs({"y": np.arange(9.0)}, {"y": np.arange(9.0)})
        >>> found.ok, found.first_bad, found.tensors["y"].max_error
        (True, None, 0.0)
    """

    def __init__(self, outcome: Outcome, reference: Dump, other: Dump, given: Manifest) -> None:
        self._outcome, self._reference, self._other, self._given = outcome, reference, other, given

    @property
    def ok(self) -> bool:
        """Whether the runs match."""
        return self._outcome.ok

    @property
    def first_bad(self) -> str | None:
        """The name of the first reference that differs, or that could not be compared."""
        return self._outcome.first_bad

    @property
    def blamed(self) -> str | None:
        """The same; but None if the order is unknown, or the errors look like mere arithmetic."""
        return self._outcome.blamed

    @property
    def faulty(self) -> list[str]:
        """With a model as the reference, every tensor whose own nodes are at fault."""
        return [found.name for found in self._outcome.judged if found.own and found.own.is_faulty]

    @property
    def tensors(self) -> dict[str, Comparison | None]:
        """The comparison of each reference, in order; None for one that has no counterpart."""
        verdicts = self._outcome.verdicts.items()
        return {name: None if found is None else found.comparison for name, found in verdicts}

    def values(self, name: str) -> tuple[NDArray, NDArray]:
        """Return the actual and the expected values of a reference, as they were judged."""
        if (verdict := self._outcome.verdicts.get(name)) is None:
            raise ArgumentError(f"no reference named {name!r} was paired.")
        with self._reference, self._other:  # which open their files again
            return read_values(verdict)

    def to_dict(self) -> dict[str, Any]:
        """Return what `diff --json` prints."""
        return rendering.document(self._outcome)

    def save_manifest(self, path: PathLike) -> None:
        """Write all that was assumed, to be edited and given as `manifest`."""
        write_manifest(Path(as_path(path)), self._outcome.as_manifest(self._given))

    def save_html(self, path: PathLike) -> None:
        """Write the report as one page that needs no network, with pictures of the first fault."""
        from stridewise.comparison.diff.page import page  # few runs need its figures

        with self._reference, self._other:
            text = page(self._outcome, self._reference.title, self._other.title)
        with writing(as_path(path)) as stream:
            stream.write(text.encode())

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return "\n".join(rendering.lines(self._outcome, self._other.title))


def compare_runs(
    reference: "PathLike | Mapping[str, Any] | Model",
    other: "PathLike | Mapping[str, Any] | Model",
    *,
    inputs: Any = None,
    precision: str | None = None,
    min_sqnr: float | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    exact: bool = False,
    allow_missing: bool = False,
    manifest: PathLike | None = None,
    dtype: DTypeLike | None = None,
    layout: str | None = None,
    byte_order: str | None = None,
    scale: float | None = None,
    zero_point: float | None = None,
    offset: int | None = None,
    row_pitch: int | None = None,
    channel_pitch: int | None = None,
    reference_spec: SpecLike | None = None,
    skip_lines: int | None = None,
    comma: str | None = None,
    progress: Callable[[float], None] | None = None,
) -> RunComparison:
    """Find the first tensor of a run that differs from its reference, and say why.

    This is the command `stridewise diff`, whose options are these keywords. Tensors are paired by
    name, or else by value. What is not said of a headerless file is worked out from its reference.

    Args:
        reference: The right tensors, in order: a file, a folder, or a dict such as `record` gives.
        other: Those to check, in any of the same forms.
        inputs: Run `reference`, an ONNX model or its path, on these: files, or tensors in order or
            by name. Each layer is then judged on the other's own tensors, and `other` may be a
            model too. Without them, a model stands for its weights.
        precision: Expect the noise of this arithmetic, such as "float16" or "int8".
        min_sqnr: Expect no more noise than this, in decibels.
        rtol: Judge each element instead, by `atol + rtol * abs(expected)`.
        atol: See `rtol`.
        exact: Allow no difference at all.
        allow_missing: Let references go unpaired, as fused layers do.
        manifest: A JSON file of pairs and readings, which come before any keyword.
        dtype: That of headerless files.
        layout: How the other's elements lie, such as "NHWC" or "NCHW8c"; "any" takes what fits.
        byte_order: That of headerless files: "little" or "big".
        scale: An integer q stands for `(q - zero_point) * scale`.
        zero_point: See `scale`.
        offset: The bytes to skip in headerless files.
        row_pitch: The bytes from one padded row to the next.
        channel_pitch: The bytes from one padded channel to the next. ncnn's is found without it.
        reference_spec: What a headerless reference holds, such as "1x3x8x8 float32".
        skip_lines: How many lines to pass over at the top of plain text.
        comma: What commas mark in plain text: "decimal", "thousands" or "columns".
        progress: Called after each tensor, with the share of the whole work that it was.

    Example:
        >>> x = np.random.default_rng(0).random((1, 3, 8, 8), np.float32)
        >>> found = sw.compare_runs({"in": x, "out": x + 1}, {"in": x, "out": x[:, ::-1] + 1})
        >>> found.first_bad, found.tensors["out"].causes
        ('out', ('channel_order',))
    """
    stored = dtype if dtype is None or isinstance(dtype, str) else as_dtype(dtype).name
    storage = Storage(
        stored, layout, byte_order, scale, zero_point, offset, row_pitch, channel_pitch
    )
    given = Manifest(storage)
    if manifest is not None:
        given = read_manifest(Path(as_path(manifest)), storage)
    rules = _rules(precision, min_sqnr, given_tolerance(rtol, atol, exact=exact))
    spec = None if reference_spec is None else as_spec(reference_spec)
    dialect = Dialect(skip_lines, comma, every_digit=True)
    if inputs is not None:
        from stridewise.comparison.model.running import compare_on_inputs  # it needs `onnx`

        report = progress or (lambda share: None)
        found = compare_on_inputs(reference, other, inputs, dialect, given, rules, report)
        return RunComparison(*found, given)
    right, checked, rules = _weights(reference, other, rules)
    with (
        open_dump(right, "reference", dialect, spec) as expected,
        open_dump(checked, "other", dialect) as actual,
    ):
        advance = partial(progress or (lambda share: None), 1 / max(len(expected.entries), 1))
        outcome = compare_dumps(
            expected, actual, given, rules, allow_missing=allow_missing, advance=advance
        )
    if (
        is_model(reference)
        and not is_model(other)
        and all(x.pair.by == "size" for x in outcome.judged)
    ):
        raise ArgumentError(
            f"nothing in {actual.title!r} is one of the model's weights.\n"
            "To check a run of the model, give its input with --input."
        )
    return RunComparison(outcome, expected, actual, given)


def _weights(reference: Any, other: Any, rules: Rules) -> tuple[Any, Any, Rules]:
    """Return the weights in place of a loaded model, and of one quantised from the other."""
    if is_model(reference) and is_model(other):
        ours, theirs = weights_of(reference), weights_of(other)
        if has_codes(theirs) and not has_codes(ours):
            noise = PRECISIONS["int8"] if rules == Rules() else rules.noise
            return ours, dequantised(theirs, ours), replace(rules, noise=noise)
        if (renamed := without_shifted_numbers(theirs, ours)) is not None:
            return ours, renamed, rules
    reference, other = (
        weights_of(x) if is_model(x) and not isinstance(x, str | os.PathLike) else x
        for x in (reference, other)
    )
    return reference, other, rules


def _rules(precision: str | None, min_sqnr: float | None, tolerance: Tolerance | None) -> Rules:
    if sum(rule is not None for rule in (precision, min_sqnr, tolerance)) > 1:
        raise ArgumentError("give only one of --precision, --min-sqnr, --exact and a tolerance.")
    noise = None if precision is None else PRECISIONS.get(precision.removeprefix("u"))
    if precision is not None and noise is None:
        raise ArgumentError(f"--precision is one of {', '.join(PRECISIONS)}, not {precision!r}.")
    if min_sqnr is not None and not 0 <= min_sqnr < math.inf:
        raise ArgumentError(f"--min-sqnr must be a number from 0 up, not {min_sqnr}.")
    return Rules(tolerance, noise, min_sqnr)
