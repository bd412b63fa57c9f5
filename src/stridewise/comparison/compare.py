"""`compare`, and the `Comparison` that it returns."""

from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

import numpy as np

from stridewise.comparison.causes.search import explain
from stridewise.comparison.causes.trial import Finding, Trial
from stridewise.comparison.comparands import Comparand, as_comparands, flat_parts, on_shared_keys
from stridewise.comparison.measures import Measures
from stridewise.comparison.noise import Standard, WithinTolerance
from stridewise.comparison.tolerance import default_tolerance, given_tolerance
from stridewise.core.shapes import Shape, coordinates_of
from stridewise.sparse.tensor import SparseTensor

_CONSTANT = 1e-7  # of the RMS: a spread that the sums' own rounding can give
_UNDETERMINED = "the expected values are constant, so the order of the axes cannot be determined"


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """Whether two tensors match, how far apart they are, and why. It is true if they match.

    Errors, cosine and SQNR cover the elements that are finite in both, and are None if the shapes
    differ. The worst element is one that fails if any does, and is None if none differs.
    """

    ok: bool
    causes: tuple[str, ...] = ()  # such as ("layout", "channel_order")
    hints: tuple[str, ...] = ()  # a sentence for each cause, and any other remarks
    size: int = 0
    mismatches: int | None = None  # elements beyond the tolerance, or not finite in the same way
    nonfinite_mismatches: int = 0
    nonfinite_matches: int = 0  # NaN in both, or the same infinity
    max_error: float | None = None
    worst_index: tuple[int, ...] | None = None
    worst_actual: complex | None = None
    worst_expected: complex | None = None
    cosine: float | None = None
    sqnr: float | None = None  # in decibels
    _verdict: str = field(default="", repr=False)

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        lines = [self._verdict]
        if self.worst_index is not None:
            lines += [worst_element(self), f"SQNR {self.sqnr:.1f} dB, cosine {self.cosine:.6f}"]
        if self.nonfinite_matches or self.nonfinite_mismatches:
            lines.append(
                f"NaN or infinite: {self.nonfinite_matches:,} alike, "
                f"{self.nonfinite_mismatches:,} not"
            )
        labels = [f"{cause}: " for cause in self.causes] + [""] * len(self.hints)
        return "\n  ".join([*lines, *map(str.__add__, labels, self.hints)])


def compare(
    actual: Any,
    expected: Any,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    symmetric: bool = False,
    exact: bool = False,
) -> Comparison:
    """Compare two tensors or arrays of one shape, and name the causes of a difference.

    An element matches within `atol + rtol * |expected|`, and NaN matches NaN. A cause is named only
    if undoing it explains the difference: "layout", "channel_order", "scale", "byte_order",
    "shift", "flip", "border" or "nonfinite". It is still a failure.

    Args:
        actual: A tensor, dense or sparse, or anything that `asarray` takes.
        expected: The right values, in the same shape. Layouts, devices and dtypes may differ.
        rtol: The error allowed as a share of `|expected|`; 0 if only `atol` is given.
        atol: The error allowed besides; 0 if only `rtol` is given. With neither, they suit the
            coarser dtype, and integers must be equal.
        symmetric: Allow `atol`, or `rtol` of the larger magnitude, in place of their sum.
        exact: Allow no difference at all.

    Example:
        >>> image = np.random.default_rng(0).random((1, 3, 8, 8))
        >>> result = sw.compare(image[:, ::-1], image)
        >>> bool(result), result.causes
        (False, ('channel_order',))
    """
    actual, expected = as_comparands(actual, expected)
    tolerance = given_tolerance(rtol, atol, exact=exact, symmetric=symmetric)
    tolerance = tolerance or default_tolerance(actual.dtype, expected.dtype, symmetric=symmetric)
    with np.errstate(all="ignore"):
        standard = WithinTolerance(tolerance)
        if isinstance(actual, SparseTensor) or isinstance(expected, SparseTensor):
            return compare_sparse(actual, expected, standard)
        trial = Trial.of(actual, expected)
        if actual.shape != expected.shape:
            return compare_misshapen(actual, expected, standard, trial)
        measures = Measures(trial.parts(), tolerance)
        ok = standard.accepts(measures)
        findings = () if ok else explain(trial, measures, standard)
        return conclude(ok, measures, expected.shape, standard, findings)


def compare_sparse(actual: Comparand, expected: Comparand, standard: Standard) -> Comparison:
    """Compare comparands of which one at least is sparse and large. No cause is looked for."""
    if actual.shape != expected.shape:
        return _misshapen(actual.shape, expected.shape, ())
    keys = None
    shape = expected.shape
    if isinstance(actual, SparseTensor) and isinstance(expected, SparseTensor):
        keys, actual, expected = on_shared_keys(actual, expected)
    parts = zip(flat_parts(actual), flat_parts(expected), strict=True)
    measures = Measures(parts, standard.tolerance)
    if keys is not None and measures.worst_at is not None:
        measures.worst_at = int(keys[measures.worst_at])
    return conclude(standard.accepts(measures), measures, shape, standard, ())


def compare_misshapen(
    actual: np.ndarray, expected: np.ndarray, standard: Standard, trial: Trial
) -> Comparison:
    """Return the failure of arrays whose shapes differ, with any layout that explains it."""
    findings = () if trial.is_aligned else explain(trial, None, standard)
    failure = _misshapen(actual.shape, expected.shape, findings)
    if findings and expected.min() == expected.max():
        return replace(failure, causes=(), hints=(_UNDETERMINED,))
    return failure


def conclude(
    ok: bool, measures: Measures, shape: Shape, standard: Standard, findings: tuple[Finding, ...]
) -> Comparison:
    """Return the comparison of two tensors of one shape."""
    size, counted = prod(shape), standard.tolerance is not None
    verdict = f"{'all' if ok else 'not'} {standard}"
    if counted:
        some = "all" if ok else f"{measures.mismatches:,} of"
        verdict = f"{some} {size:,} elements are {'' if ok else 'not '}{standard}"
    hints = tuple(finding.detail for finding in findings)
    constant = 0 < measures.finite == size and measures.deviation <= _CONSTANT * measures.rms
    if constant and sum(length > 1 for length in shape) > 1:
        hints += (_UNDETERMINED,)
    worst = measures.worst_values or (None, None)
    return Comparison(
        ok=ok,
        causes=tuple(finding.cause for finding in findings),
        hints=hints,
        size=size,
        mismatches=measures.mismatches if counted else None,
        nonfinite_mismatches=measures.nonfinite_mismatches,
        nonfinite_matches=measures.nonfinite_matches,
        max_error=measures.max_error,
        worst_index=None if measures.worst_at is None else coordinates_of(measures.worst_at, shape),
        worst_actual=worst[0],
        worst_expected=worst[1],
        cosine=measures.cosine,
        sqnr=measures.sqnr,
        _verdict=verdict,
    )


def worst_element(comparison: Comparison) -> str:
    """Return the worst element in words."""
    values = comparison.worst_actual, comparison.worst_expected
    shown = [str(value) if isinstance(value, int) else f"{value:.6g}" for value in values]
    actual, expected = map(str, values) if shown[0] == shown[1] else shown
    return f"worst at {comparison.worst_index}: {actual}, expected {expected}"


def _misshapen(actual: Shape, expected: Shape, findings: tuple[Finding, ...]) -> Comparison:
    return Comparison(
        ok=False,
        causes=tuple(finding.cause for finding in findings),
        hints=tuple(finding.detail for finding in findings),
        size=prod(expected),
        _verdict=f"the shape is {actual}, expected {expected}",
    )
