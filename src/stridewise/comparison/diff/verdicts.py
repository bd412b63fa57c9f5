"""Reading one pair, and judging it against the noise of its precision."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stridewise.comparison.causes.search import explain, explain_in_noise
from stridewise.comparison.causes.trial import UNRELATED, Trial
from stridewise.comparison.comparands import Comparand
from stridewise.comparison.compare import Comparison, compare_misshapen, compare_sparse, conclude
from stridewise.comparison.diff.pairing import Pair
from stridewise.comparison.diff.storage import Storage
from stridewise.comparison.measures import Measures
from stridewise.comparison.noise import (
    Noise,
    Standard,
    WithinTolerance,
    code_noise,
    float_noise,
    hidden_noise,
)
from stridewise.comparison.quantisation import Quantisation, fit_quantisation
from stridewise.comparison.samples import Index, scattered, widen
from stridewise.comparison.tolerance import Tolerance
from stridewise.core.dtypes import DType, NDArray, as_dtype, kind
from stridewise.core.shapes import slabs
from stridewise.core.spec import Spec
from stridewise.io.formats.raw import decode
from stridewise.sparse.tensor import SparseTensor

_OTHER_SIGN = {"uint8": "int8", "int8": "uint8", "uint16": "int16", "int16": "uint16"}
_MOSTLY_EQUAL = 0.9  # of the nonzero integers, which a scale would have changed
_HOPELESS = 4  # times the sample's squared error: the other sign is not worth reading in full
_BETTER = 0.99  # of the squared error, so that a tie keeps the first sign
_SAMPLE = 4096  # elements, enough to show the 256 levels of a hidden quantisation
_FEWEST_TO_FILL = 64  # elements; the extremes of fewer say little of a range
_SHORTEST_SIDE = 16  # codes from the zero point to an end; over fewer, a fill is too coarse
_TOUCHING = 2  # codes at an end of the range; more mean that it clips


@dataclass(frozen=True)
class Rules:
    """What a user asks of a match, in place of the noise that each file's precision suggests."""

    tolerance: Tolerance | None = None
    noise: Noise | None = None
    min_sqnr: float | None = None


class Fill(NamedTuple):
    """How the range of a fitted quantisation is used."""

    share: float  # of the range, that the reference takes
    is_touched: bool  # whether only a code or two are at its end, as in a range found from the data


@dataclass(frozen=True)
class Verdict:
    """How a pair was read and judged, and with what result."""

    pair: Pair
    comparison: Comparison
    standard: Standard
    dtype: DType
    quantisation: Quantisation | None = None
    measures: Measures | None = None
    fill: Fill | None = None


def judge(pair: Pair, rules: Rules) -> Verdict:
    """Compare the tensors of a pair, and look for the causes of any difference."""
    actual, expected = _actual(pair), pair.reference.values()
    if isinstance(actual, SparseTensor) or isinstance(expected, SparseTensor):
        standard = _standard(rules, _coarsest(actual.dtype, expected.dtype))
        return Verdict(pair, compare_sparse(actual, expected, standard), standard, actual.dtype)
    pair, trial = _settle_sign(pair, _trial(actual, expected, pair.storage))
    standard = _standard(rules, _noise(trial))
    dtype, quantisation = trial.actual.dtype, trial.quantisation
    if actual.shape != expected.shape:
        failure = compare_misshapen(actual, expected, standard, trial)
        return Verdict(pair, failure, standard, dtype)

    measures = Measures(trial.parts(), standard.tolerance)
    ok = standard.accepts(measures) or _only_clips(trial, measures, standard)
    chosen = pair.spec is not None and pair.storage.layout_for(expected.shape) is None
    rearranging = not chosen or pair.storage.byte_order is not None
    if not ok:
        findings = explain(trial, measures, standard, rearranging=rearranging)
    elif isinstance(standard, Noise):
        findings = explain_in_noise(trial, measures, standard, rearranging=rearranging)
    else:
        findings = ()
    # A layout that was chosen to fit cannot be at fault.
    findings = tuple(found for found in findings if not (chosen and found.cause == "layout"))
    comparison = conclude(ok and not findings, measures, expected.shape, standard, findings)
    return Verdict(pair, comparison, standard, dtype, quantisation, measures, _fill(trial))


def read_values(verdict: Verdict) -> tuple[NDArray, NDArray]:
    """Return all the actual and the expected values of a dense pair, as they were judged."""
    actual, expected = np.asarray(_actual(verdict.pair)), verdict.pair.reference.values()
    if (quantisation := verdict.quantisation) is not None:
        actual = (actual - np.float32(quantisation.zero_point)) * quantisation.scale
    return actual, np.asarray(expected)


def _actual(pair: Pair) -> Comparand:
    shape = pair.reference.described.shape
    if pair.spec is not None:
        return decode(pair.other.bytes(), pair.spec).numpy().reshape(shape)
    actual = pair.other.values()
    sizes = [[size for size in sizes if size != 1] for sizes in (actual.shape, shape)]
    # A batch of one that is left out, or a pooled (N, C, 1, 1) for (N, C), permutes nothing.
    if isinstance(actual, np.ndarray) and actual.ndim != len(shape) and sizes[0] == sizes[1]:
        return actual.reshape(shape)
    return actual


def _trial(actual: NDArray, expected: NDArray, storage: Storage) -> Trial:
    """Return the trial of two arrays, with the quantisation that is given or that fits."""
    trial = Trial.of(actual, expected)
    if kind(actual.dtype) not in "iu" or not actual.size or not expected.size:
        return trial
    if storage.scale is not None and storage.zero_point is not None:
        return replace(trial, quantisation=Quantisation(storage.scale, storage.zero_point))
    if not storage.is_quantised and (kind(expected.dtype) != "f" or actual.itemsize > 2):
        return trial
    codes = widen(trial.actual[scattered(trial.actual.shape, trial.sampled[0].size)])
    wanted = widen(trial.expected[trial.sampled]).real
    if not trial.is_aligned:  # until a layout is found, only the histograms correspond
        count = min(codes.size, wanted.size)
        codes, wanted = np.sort(codes[:count]), np.sort(wanted[:count])
    if not storage.is_quantised and _are_plain(codes, wanted):
        return trial
    if storage.scale is None:
        fitted = fit_quantisation(codes, wanted, trial.limits, storage.zero_point)
        return replace(trial, quantisation=fitted)
    offsets = (codes - wanted / storage.scale)[np.isfinite(wanted)]
    zero_point = round(float(np.median(offsets))) if offsets.size else 0
    return replace(trial, quantisation=Quantisation(storage.scale, zero_point))


def _are_plain(codes: NDArray, wanted: NDArray) -> bool:
    """Whether integers stand for themselves, as pixels and labels do."""
    equal = (codes == wanted)[(codes != 0) | (wanted != 0)]
    return bool((wanted == wanted.round()).all() and equal.sum() >= _MOSTLY_EQUAL * equal.size)


def _settle_sign(pair: Pair, trial: Trial) -> tuple[Pair, Trial]:
    """Choose between signed and unsigned codes on all of them: few may have the top bit set."""
    spec: Spec | None = pair.spec
    guessed = pair.other.record is None and pair.storage.dtype is None
    if spec is None or not guessed or trial.quantisation is None:
        return pair, trial
    dtype = as_dtype(_OTHER_SIGN.get(spec.dtype.name, spec.dtype))
    rival = _trial(trial.actual.view(dtype), trial.expected, pair.storage)
    theirs, ours = (_misfit(candidate, trial.sampled) for candidate in (rival, trial))
    # Under a fault that moves values about, the errors of both are chance.
    if rival.quantisation is None or theirs > _HOPELESS * ours or rival.unlikeness > UNRELATED:
        return pair, trial
    theirs, ours = (
        sum(_misfit(candidate, index) for index in slabs(trial.expected.shape))
        for candidate in (rival, trial)
    )
    if theirs < _BETTER * ours:
        return pair._replace(spec=spec.replace(dtype=dtype)), rival
    return pair, trial


def _misfit(trial: Trial, index: Index) -> float:
    """Return the squared error, but for codes of all ones: saturation would pass for a -1."""
    errors = np.subtract(*trial.reals(index))
    return float(np.square(errors).sum(where=(~trial.stored(index) != 0) & np.isfinite(errors)))


def _noise(trial: Trial) -> Noise | None:
    """Return the noise of the coarsest precision that the values have been through."""
    if trial.quantisation is not None:
        of_codes = code_noise(trial.actual.dtype, trial.quantisation.scale)
        return _lowest(of_codes, float_noise(trial.expected.dtype))
    noise = _coarsest(trial.actual.dtype, trial.expected.dtype)
    if noise is None or trial.actual.itemsize < 4 or not trial.actual.size * trial.expected.size:
        return noise
    samples = (widen(x[scattered(x.shape, _SAMPLE)]).real for x in (trial.actual, trial.expected))
    return _lowest(noise, hidden_noise(*samples))


def _coarsest(actual: DType, expected: DType) -> Noise | None:
    """Return None, for an exact match, if either holds plain integers."""
    noises = float_noise(actual), float_noise(expected)
    return _lowest(*noises) if all(noises) else None


def _lowest(*noises: Noise | None) -> Noise | None:
    return min(filter(None, noises), key=lambda noise: noise.floor, default=None)


def _standard(rules: Rules, noise: Noise | None) -> Standard:
    if rules.tolerance is not None:
        return WithinTolerance(rules.tolerance)
    if rules.noise is not None:
        noise = replace(rules.noise, step=noise.step if noise else 0.0)
    if rules.min_sqnr is not None:
        name = f"{rules.min_sqnr:g} dB of"
        return replace(noise or Noise(name, 0), name=name, floor=rules.min_sqnr)
    return noise or WithinTolerance(Tolerance())


def _only_clips(trial: Trial, measures: Measures, standard: Standard) -> bool:
    """Whether the only spikes are outliers beyond the codes' range, which calibration gave up."""
    if trial.quantisation is None or not isinstance(standard, Noise):
        return False
    return standard.is_quiet(measures) and standard.accepts(Measures(trial.parts(forgiving=True)))


def _fill(trial: Trial) -> Fill | None:
    if trial.quantisation is None or not trial.is_fitted or trial.expected.size < _FEWEST_TO_FILL:
        return None
    scale, zero_point, _ = trial.quantisation
    share, end = max(
        (float(extreme(trial.expected.real)) / scale / (code - zero_point), code)
        for extreme, code in zip((np.min, np.max), trial.limits, strict=True)
        if abs(code - zero_point) > _SHORTEST_SIDE
    )
    at_end = sum(np.count_nonzero(trial.actual[part] == end) for part in slabs(trial.actual.shape))
    return Fill(share, 0 < int(at_end) <= _TOUCHING) if 0 < share < np.inf else None
