"""Reading one pair as its files hold it, and judging it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from stridewise.comparison.causes.trial import UNRELATED, Trial
from stridewise.comparison.comparands import Comparand
from stridewise.comparison.compare import compare_sparse
from stridewise.comparison.diff.channel_scales import ChannelScales
from stridewise.comparison.diff.pairing import Pair
from stridewise.comparison.diff.storage import Storage
from stridewise.comparison.judgement import ALONE, Judgement, Rules, judge_trial
from stridewise.comparison.noise import Context
from stridewise.comparison.quantisation import Quantisation, fit_quantisation
from stridewise.comparison.rounding import Rounding, float_rounding, printed_rounding
from stridewise.comparison.samples import Index, scattered, widen
from stridewise.core.dtypes import DType, NDArray, as_dtype, kind
from stridewise.core.shapes import slabs
from stridewise.core.spec import Spec
from stridewise.io.formats.raw import decode
from stridewise.sparse.tensor import SparseTensor

_OTHER_SIGN = {"uint8": "int8", "int8": "uint8", "uint16": "int16", "int16": "uint16"}
_MOSTLY_EQUAL = 0.9  # of the nonzero integers, which a scale would have changed
_HOPELESS = 4  # times the sample's squared error: the other sign is not worth reading in full
_BETTER = 0.99  # of the squared error, so that a tie keeps the first sign
_FEWEST_TO_FILL = 64  # elements; the extremes of fewer say little of a range
_SHORTEST_SIDE = 16  # codes from the zero point to an end; over fewer, a fill is too coarse
_MOST_EXPLAINED = 200  # failures; seeking causes takes far longer than judging
_TOUCHING = 2  # codes at an end of the range; more mean that it clips


class Fill(NamedTuple):
    """How the range of a fitted quantisation is used."""

    share: float  # of the range, that the reference takes
    is_touched: bool  # whether only a code or two are at its end, as in a range found from the data


class OwnError(NamedTuple):
    """What the nodes that make a tensor add to the errors that they were handed, in dB."""

    operators: tuple[str, ...]
    level: float | None  # None if it could not be measured
    handed: float | None  # the level of their worst input; None if the port dumped none
    is_faulty: bool
    node: str | None = None  # in which a mistake explains it
    has_model_scale: bool = False
    at_output: float | None = None  # the level that it alone leaves the model's outputs


@dataclass(frozen=True, kw_only=True, eq=False)
class Verdict(Judgement):
    """The judgement of a pair, and how the pair was read."""

    pair: Pair
    dtype: DType
    quantisation: Quantisation | None = None
    fill: Fill | None = None
    own: OwnError | None = None  # if the reference is a model
    scales: ChannelScales | None = None  # in place of a quantisation

    @property
    def name(self) -> str:
        """The reference's."""
        return self.pair.reference.name

    def blamed_for(self, hint: str, cause: str | None = None) -> "Verdict":
        """Return this as a failure, for something that other tensors have shown."""
        causes = () if cause is None else (cause,)
        found = replace(self.comparison, ok=False, causes=causes, hints=(hint,))
        return replace(self, comparison=found)


def judge(pair: Pair, rules: Rules, context: Context = ALONE) -> Verdict:
    """Compare the tensors of a pair, and look for the causes of any difference."""
    actual, expected = _actual(pair), pair.reference.values()
    if isinstance(actual, SparseTensor) or isinstance(expected, SparseTensor):
        standard = rules.standard(float_rounding(actual.dtype, expected.dtype))
        comparison = compare_sparse(actual, expected, standard)
        return Verdict(comparison, standard, pair=pair, dtype=actual.dtype)
    if pair.storage.is_by_channel and kind(actual.dtype) in "iu" and actual.shape == expected.shape:
        return _judge_by_channel(pair, actual, expected, rules, context)
    pair, trial = _settle_sign(pair, _trial(actual, expected, pair.storage))
    chosen = pair.spec is not None and pair.storage.layout_for(expected.shape) is None
    rearranging = not chosen or pair.storage.byte_order is not None
    found = judge_trial(
        trial, rules, context, printed=_printed(pair, trial), rearranging=rearranging
    )
    if chosen:  # a layout that was chosen to fit cannot be at fault
        found = found.without_cause("layout")
    quantisation, fill = (trial.quantisation, _fill(trial)) if trial.is_aligned else (None, None)
    dtype = trial.actual.dtype
    return Verdict(**vars(found), pair=pair, dtype=dtype, quantisation=quantisation, fill=fill)


def judge_each(pairs: Iterable[Pair], rules: Rules) -> Iterator[Verdict]:
    """Judge pairs, each alone."""
    failures = 0
    for pair in pairs:
        yield (verdict := judge(pair, after_failures(rules, failures)))
        failures += not verdict.ok


def after_failures(rules: Rules, count: int) -> Rules:
    """Return the rules for a tensor that so many failures precede."""
    return replace(rules, explains=count < _MOST_EXPLAINED)


def _judge_by_channel(
    pair: Pair, codes: NDArray, expected: NDArray, rules: Rules, context: Context
) -> Verdict:
    scales = ChannelScales.of(pair.storage, pair.reference.name, expected.shape)
    wanted = scales.in_codes(expected)
    common = replace(pair.storage, scale=1.0, zero_point=scales.common_zero_point)
    settled, trial = _settle_sign(pair._replace(storage=common), _trial(codes, wanted, common))
    pair = pair._replace(spec=settled.spec)
    if rules.tolerance is None:
        found = scales.restated(judge_trial(trial, rules, context), trial.actual, expected)
    else:
        found = judge_trial(Trial.of(scales.values(trial.actual), expected), rules, context)
    return Verdict(**vars(found), pair=pair, dtype=trial.actual.dtype, scales=scales)


def read_values(verdict: Verdict) -> tuple[NDArray, NDArray]:
    """Return all the actual and the expected values of a dense pair, as they were judged."""
    actual, expected = np.asarray(_actual(verdict.pair)), verdict.pair.reference.values()
    if verdict.scales is not None:
        actual = verdict.scales.values(actual)
    elif (quantisation := verdict.quantisation) is not None:
        actual = (actual - np.float32(quantisation.zero_point)) * quantisation.scale
    return actual, np.asarray(expected)


def read_pair(pair: Pair) -> tuple[Pair, Trial]:
    """Return the trial of a dense pair, and the pair with the sign of its codes settled."""
    actual, expected = np.asarray(_actual(pair)), np.asarray(pair.reference.values())
    if pair.storage.is_by_channel and kind(actual.dtype) in "iu" and actual.shape == expected.shape:
        scales = ChannelScales.of(pair.storage, pair.reference.name, expected.shape)
        return pair, Trial.of(scales.values(actual), expected)
    return _settle_sign(pair, _trial(actual, expected, pair.storage))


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
    if isinstance(storage.scale, tuple) or isinstance(storage.zero_point, tuple):
        return trial  # of another shape, so no channel is known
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


def _printed(pair: Pair, trial: Trial) -> Rounding | None:
    sides = ((pair.other, trial.actual), (pair.reference, trial.expected))
    roundings = [found for entry, x in sides if entry.is_text and (found := printed_rounding(x))]
    return reduce(or_, roundings) if roundings else None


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
