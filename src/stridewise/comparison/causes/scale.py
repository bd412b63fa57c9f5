"""`scale`: values that are a multiple of the right ones plus a constant, or that saturate."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from stridewise.comparison.causes.trial import Finding, Trial
from stridewise.comparison.measures import Measures
from stridewise.comparison.noise import Standard
from stridewise.comparison.quantisation import fit_quantisation
from stridewise.comparison.samples import mean_square, widen
from stridewise.core.dtypes import NDArray

_COLOURS = 4  # the most channels that an image has
_FEWEST_IN_A_CHANNEL = 12  # elements, or a line fits by chance
# In units of `Trial.cost`: the more numbers a fit may choose, the more it must explain.
_FACTOR_COST, _LINE_COST, _LINES_COST, _EXCHANGED_COST = 1.1, 1.15, 2, 0.5
_BIASES_COST = 1.6
_UNCHANGED = 0.02  # of a factor of 1, and of the spread: as near as a fit through noise comes
_FEWEST_FOR_A_GAIN = 6  # values that decide a fit, as they do among 16 normal deviates
_WEAKEST, _ROUNDED_GAINS = 0.5, 0.08  # the usual factor of related values; a spread beyond rounding
_LEFT_BY_GAINS = 0.45  # of the squared error: they outweigh the other noise
_STEADY = 2.0  # a median channel's squared offset over its variance; healthy errors stay under 1
_FAINT_BIAS = 36.0  # dB; rounding a bias to 8 bits or to bfloat16 may leave offsets above this
_LOWEST_GATED = -0.5  # no ReLU or smooth gate gives less; an offset shows only where it is open
_CONSTANT = 1e-24  # of the squared mean: a variance that is only float64's rounding
_BENT = 0.1  # the share of the squared error that a parabola must explain
_CHANCE = 8  # over the number of elements: the share that it may explain by luck
_MOST_SATURATED = 0.9  # of the codes; beyond it, too few are left to show that they match
_RELIEF = 4  # times by which forgiving the saturated codes must cut the RMS error


def scales(trial: Trial) -> Iterator[Trial]:
    """Yield the trial with the best factor undone, and offset, for all channels or for each."""
    if trial.is_fitted:
        codes, expected = widen(trial.stored(trial.sampled)), trial.reals(trial.sampled)[1]
        trial = replace(trial, quantisation=fit_quantisation(codes, expected, trial.limits))
        yield trial
    actual, expected = trial.reals(trial.sampled)
    usable = np.isfinite(actual) & np.isfinite(expected)
    if trial.quantisation is not None:
        usable &= ~np.isin(trial.stored(trial.sampled), trial.limits)
    actual, expected = actual[usable], expected[usable]
    # A factor fits any one value, however often it is repeated, and a line fits any two.
    if np.count_nonzero(expected) < 3 or not np.ptp(expected):
        return
    factor = (actual * expected).sum() / np.square(expected).sum()
    if factor and not trial.is_fitted:
        yield _undone(trial, f"scaled by {factor:.4g}", _FACTOR_COST, factor, 0.0)
    if not ((expected.min() < expected) & (expected < expected.max())).any():
        return
    (factor,), (offset,) = _lines(actual, expected, np.zeros(actual.size, int), 1)
    if actual.size > 3 and factor and (factor < 0 or not trial.is_fitted):
        scaled = "" if f"{factor:.4g}" == "1" else f"scaled by {factor:.4g} and "
        yield _undone(trial, f"{scaled}offset by {offset:.4g}", _LINE_COST, factor, offset)
    for axis in channel_axes(trial):
        yield from _by_channel(trial, axis, actual, expected, trial.sampled[axis][usable])


def _by_channel(
    trial: Trial, axis: int, actual: NDArray, expected: NDArray, channels: NDArray
) -> Iterator[Trial]:
    count = trial.expected.shape[axis]
    if count == 1 or actual.size < _FEWEST_IN_A_CHANNEL * count:
        return
    factors, offsets = _lines(actual, expected, channels, count)
    if not factors.all():
        return
    detail = (
        f"each channel has its own scale ({factors.min():.4g} to {factors.max():.4g}) and offset"
    )
    along = (count,) + (1,) * (trial.expected.ndim - 1 - axis)
    if count > _COLOURS:
        biases = _means(actual - expected, channels, count)
        yield _undone(
            trial, _offset_by(biases), _BIASES_COST, 1.0, biases.reshape(along), "the bias"
        )
    undone = _undone(trial, detail, _LINES_COST, factors.reshape(along), offsets.reshape(along))
    # Exchanging red and blue before normalising gives each the other's mean and deviation.
    exchanged = 2 < count <= _COLOURS and any(f.cause == "channel_order" for f in trial.findings)
    if exchanged and (trial.is_fitted or _keeps_green(factors, offsets, expected)):
        undone = replace(undone, findings=trial.findings, cost=trial.cost + _EXCHANGED_COST)
    yield undone


def _keeps_green(factors: NDArray, offsets: NDArray, expected: NDArray) -> bool:
    return bool(abs(factors[1] - 1) < _UNCHANGED and abs(offsets[1]) < _UNCHANGED * expected.std())


def _lines(
    actual: NDArray, expected: NDArray, groups: NDArray, count: int
) -> tuple[NDArray, NDArray]:
    """Fit `actual = factor * expected + offset` in each group. A constant one has the factor 1."""
    sizes = np.bincount(groups, minlength=count).clip(1)
    mean, wanted_mean = (np.bincount(groups, x, count) / sizes for x in (actual, expected))
    varying = expected - wanted_mean[groups]
    variance = np.bincount(groups, varying**2, count)
    covariance = np.bincount(groups, varying * (actual - mean[groups]), count)
    factors = np.where(variance > _CONSTANT * sizes * wanted_mean**2, covariance / variance, 1.0)
    return factors, mean - factors * wanted_mean


def _undone(
    trial: Trial,
    detail: str,
    cost: float,
    factor: NDArray | float,
    offset: NDArray | float,
    suspect: str = "the normalisation, or the quantisation's scale and zero point",
) -> Trial:
    shape = trial.expected.shape
    return trial.undoing(
        "scale",
        f"{detail}: check {suspect}",
        cost,
        gain=np.broadcast_to(1 / factor, shape),
        offset=np.broadcast_to(-offset / factor, shape),
    )


def is_by_many_channels(undone: Trial) -> bool:
    """Whether a trial gives its own offset to each of more channels than an image has."""
    if undone.offset is None:
        return False
    sizes = zip(undone.offset.shape, undone.offset.strides, strict=True)
    return any(step and size > _COLOURS for size, step in sizes)


def channel_gains(trial: Trial, measures: Measures, standard: Standard) -> Finding | None:
    """Find a factor in each channel, under noise too loud for undoing it to leave little.

    Rounded weights give each channel of a healthy layer an offset, but a factor that is near 1.
    """
    actual, expected = trial.reals(trial.sampled, forgiving=True)
    if not np.isfinite(actual - expected).all():
        return None
    for axis in channel_axes(trial):
        channels, count = trial.sampled[axis], trial.expected.shape[axis]
        if count <= _COLOURS or _sharing(expected, channels, count) < _FEWEST_FOR_A_GAIN:
            continue
        factors, offsets = _lines(actual, expected, channels, count)
        left = actual - factors[channels] * expected - offsets[channels]
        usual = float(np.median(factors))
        if usual < _WEAKEST or np.median(np.abs(factors / usual - 1)) < _ROUNDED_GAINS:
            continue
        errors = actual - usual * expected
        biases = _means(errors, channels, count)
        units = np.sqrt(np.bincount(channels, expected**2, count))[channels]  # each channel's own
        after, before = (
            mean_square((x / units)[units > 0]) for x in (left, errors - biases[channels])
        )
        if after < _LEFT_BY_GAINS * before:
            said = f"each channel has its own scale ({factors.min():.4g} to {factors.max():.4g})"
            return Finding("scale", f"{said}: check the weights' scales, and their order")
    return None


def channel_offsets(trial: Trial, measures: Measures, standard: Standard) -> Finding | None:
    """Find an offset in most channels, under noise too loud for undoing it to leave little.

    Noise is made from the same inputs as the values, so no more of it is steady than of them.
    """
    actual, expected = trial.reals(trial.sampled, forgiving=True)
    if measures.sqnr > _FAINT_BIAS or not np.isfinite(actual - expected).all():
        return None
    is_gated = expected.min() > _LOWEST_GATED and expected.max() > -_LOWEST_GATED
    is_open = (actual > 0) & (expected > 0) if is_gated else np.ones(expected.shape, bool)
    for axis in channel_axes(trial):
        channels, count = trial.sampled[axis], trial.expected.shape[axis]
        is_seen = np.bincount(channels, is_open, count) >= _FEWEST_IN_A_CHANNEL
        if is_seen.sum() <= _COLOURS:
            continue
        errors = (actual - expected)[is_open]
        offsets, spreads = _moments(errors, channels[is_open], count)[:, is_seen]
        means, deviations = _moments(expected, channels, count)[:, is_seen]
        # One offset for all is what rounding down leaves.
        steady = np.nanmedian(np.square((offsets - np.median(offsets)) / spreads))
        if steady > _STEADY * max(np.nanmedian(np.square(means / deviations)), 1):
            return Finding("scale", f"{_offset_by(offsets)}: check the bias")
    return None


def _offset_by(biases: NDArray) -> str:
    return f"each channel is offset by its own amount ({biases.min():.3g} to {biases.max():.3g})"


def _means(values: NDArray, channels: NDArray, count: int) -> NDArray:
    sizes = np.bincount(channels, None, count).clip(1)
    return np.asarray(np.bincount(channels, values, count) / sizes)


def _moments(values: NDArray, channels: NDArray, count: int) -> NDArray:
    """Return each channel's mean, and its standard deviation."""
    means = _means(values, channels, count)
    return np.stack([means, np.sqrt(_means(np.square(values - means[channels]), channels, count))])


def _sharing(values: NDArray, channels: NDArray, count: int) -> float:
    """Return how many values decide the fit in a typical channel: 1, if a token is massive."""
    squares = np.square(values - _means(values, channels, count)[channels])
    powers, fourths = (np.bincount(channels, x, count) for x in (squares, squares**2))
    return float(np.median(np.nan_to_num(powers**2 / fourths)))


def channel_axes(trial: Trial) -> list[int]:
    """Return where channels may be. Features come last in all but images, whatever the shape."""
    features = trial.expected.ndim - 1 if trial.expected.ndim in (2, 3) else None
    return [axis for axis in dict.fromkeys((trial.axes.channel, features)) if axis is not None]


def is_curved(undone: Trial) -> bool:
    """Whether what a straight line has left is a bend, as a gamma curve's is, rather than noise."""
    actual, expected = undone.reals(undone.sampled, forgiving=True)
    finite = np.isfinite(actual - expected)
    errors, expected = (actual - expected)[finite], expected[finite]
    axis = undone.axes.channel
    groups = np.zeros(errors.size, int) if axis is None else undone.sampled[axis][finite]
    bend = np.square(expected - expected.mean())
    factors, offsets = _lines(bend, expected, groups, groups.max() + 1)
    bend -= factors[groups] * expected + offsets[groups]
    shared = np.square((errors * bend).mean()) / mean_square(errors) / mean_square(bend)
    return bool(shared > _BENT + _CHANCE / errors.size)


def saturation(trial: Trial, measures: Measures, standard: Standard) -> Finding | None:
    """Find codes that are right except where the values exceed their range."""
    if trial.quantisation is None or standard.accepts(measures):
        return None
    share = float((trial.stored(trial.sampled) == trial.limits[1]).mean())
    forgiven = Measures(trial.parts(forgiving=True), standard.tolerance)
    is_relieved = standard.accepts(forgiven) and forgiven.rms_error < measures.rms_error / _RELIEF
    if not (is_relieved and 0 < share < _MOST_SATURATED):
        return None
    return Finding("scale", f"{share:.1%} of the values saturate: check the quantisation's scale")
