"""`Evidence`: a pair's errors, whole and slice by slice, beside what rounding explains.

A *level* is a signal over its errors, in decibels. It differs from the SQNR in three ways: masks
are left out; a massive value is judged on its own scale, and weighs no more than a large one; and
of each error only the *excess* counts, which is what storing the right value could not have caused.
"""

from dataclasses import dataclass
from math import inf, prod, sqrt
from typing import NamedTuple

import numpy as np

from stridewise.comparison.causes.trial import Trial
from stridewise.comparison.measures import Measures, decibels
from stridewise.comparison.rounding import Rounding
from stridewise.comparison.samples import widen
from stridewise.core.dtypes import NDArray
from stridewise.core.shapes import Shape, coordinates_of, slabs

_SLAB = 1 << 15  # elements at a time, of which seven arrays stay in the cache
_LARGE, _ALL_BUT_EQUAL = 1 << 22, 4e-6  # elements; and a largest error, over their median
_MASSIVE, _BULK = 8, 0.99  # times the magnitude that this share of the nonzero values are under
_FEWEST_IN_A_SLICE = 16  # elements; the level of fewer is chance
_FEWEST_FOR_A_UNIT = 4  # nonzero elements; fewer may all be small by chance
_FEWEST_AT_A_CAP = 3  # elements; any tensor has one at its peak
_MOST_SLICES = 1 << 18  # each has its sums in memory
_FLAT = 1e-12  # of the mean square: a variance that is only float64's rounding
_OTHER_UNIT = 16  # times quieter than any louder slice, as scores are beside boxes
_NEGLIGIBLE = 1e-6  # of the louder slices, as channels are that training has switched off


class Part(NamedTuple):
    """Some slices, named by the worst of them."""

    level: float
    size: int
    place: str  # an index, such as "[:, 3]"


class Slicing(NamedTuple):
    """One way to cut a tensor: into its channels, its rows or its tokens."""

    size: int
    typical: float  # the level of the median slice's whole error
    moving: float  # the same of all that vary together, where a gate may have shut most
    worst: Part  # each slice on its own scale, or on the tensor's if that is larger
    dead: Part | None  # slices that hold one value, and should vary; on the tensor's scale
    quiet: "Quiet | None" = None


class Quiet(NamedTuple):
    """Slices far quieter than the others, on their own scale."""

    part: Part
    sqnr: float  # with their rounding
    slicing: Slicing  # as if there were no others


@dataclass(frozen=True)
class Evidence:
    """All that a verdict rests on. It holds no array, so a run can keep that of every tensor."""

    rounding: Rounding
    size: int = 0
    level: float = inf
    noise: float = inf  # the level of all errors, with rounding and clipping: what is handed on
    unclipped: float = inf  # the same without clipping
    variation: float = inf  # the level of the values less their mean
    spike: float = inf  # the peak over the largest excess, in dB
    span: float = 0.0  # of the expected values and 0
    signal: float = 0.0  # their RMS
    clipped: float = 0.0  # the share of the values that lie beyond the codes' range
    lost_masks: int = 0  # elements that are masked in the reference only
    nonfinite: int = 0  # elements that are NaN or infinite on one side only
    density: float = 1.0  # the squared mean magnitude over the mean square; 0.64 if normal
    is_capped: bool = False  # whether the expected values stop at their peak, as ReLU6's do
    is_probability: bool = False  # whether all lie from 0 to 1, so that their unit is known
    is_fitted: bool = False
    slicings: tuple[Slicing, ...] = ()

    @property
    def codes(self) -> int | None:
        """How many codes the expected values span, if the actual ones are quantised."""
        is_coded = self.rounding.noise.codes and self.rounding.step
        return round(min(self.span / self.rounding.step, 1 << 32)) + 1 if is_coded else None

    def rounded_to(self, codes: int) -> float:
        """Return the level that spreading so many codes over the values would leave."""
        return decibels(self.signal, self.span / codes / sqrt(12)) if codes else inf


class _Sums(NamedTuple):
    """Means over each slice, in which a massive value counts as 1."""

    expected: NDArray
    power: NDArray
    error: NDArray  # squared, as the next is
    excess: NDArray
    actual: NDArray
    actual_power: NDArray
    nonzero: NDArray


def gather(trial: Trial, measures: Measures, rounding: Rounding) -> Evidence:
    """Return the evidence on an aligned trial. Call it with NumPy's warnings off."""
    shape, nonfinite = trial.expected.shape, measures.nonfinite_mismatches
    if not measures.count:
        return Evidence(rounding)
    if _is_all_but_equal(trial, measures):  # which spares large files a second pass
        sqnr = measures.sqnr
        return Evidence(
            rounding, measures.count, sqnr, sqnr, sqnr, span=2 * measures.peak, signal=measures.rms
        )
    is_probability = measures.peak <= 1 and bool((trial.sample[1] >= 0).all())
    cap = (measures.peak if is_probability else _massive(trial, measures)) or 1.0
    cuts = _cuts(shape)
    sums = {axes: np.zeros((len(_Sums._fields), *_kept(shape, axes))) for axes in cuts}
    low = high = spike = clipping = magnitude = 0.0
    clipped = lost_masks = 0
    for index in slabs(shape, _SLAB):
        actual, expected = map(widen, trial.values(index))
        if trial.mask is not None:
            lost_masks += int(np.count_nonzero(expected <= trial.mask.expected))
        if measures.finite < measures.count:
            finite = np.isfinite(actual) & np.isfinite(expected)
            actual, expected = np.where(finite, actual, 0), np.where(finite, expected, 0)
        errors, sizes = np.abs(actual - expected), np.abs(expected)
        if "c" in (actual.dtype.kind, expected.dtype.kind):
            actual, expected = np.abs(actual), sizes
        units = np.maximum(sizes, cap)
        if np.isfinite(rounding.ends).all():
            beyond = _saturated(actual, expected, rounding)
            clipped += int(beyond.sum())
            clipping += float(np.square(errors[beyond] / units[beyond]).sum())
            errors[beyond] = 0
        excess = (errors - rounding.step / 2 - rounding.relative * sizes).clip(0) / units
        low, high = min(low, expected.min()), max(high, expected.max())
        spike, magnitude = max(spike, excess.max()), magnitude + (sizes / units).sum()
        expected, actual = expected / units, actual / cap
        squares = (x**2 for x in (expected, errors / units, excess))
        terms = np.stack([expected, *squares, actual, actual**2, sizes > 0])
        for axes, total in sums.items():
            others = tuple(axis + 1 for axis in range(len(shape)) if axis not in axes)
            total[(slice(None), *(index[axis] for axis in axes))] += terms.sum(others)

    means = {
        axes: _Sums(*total.reshape(len(total), -1) * (total[0].size / measures.count))
        for axes, total in sums.items()
    }
    mean, power, error, excess_power = (float(x[0]) for x in means.pop(())[:4])
    signal, handed = sqrt(power), excess_power if rounding.is_printed else error
    return Evidence(
        rounding,
        size=measures.count,
        level=_level(power, excess_power),
        noise=_level(power, handed + clipping / measures.count),
        unclipped=_level(power, handed),
        variation=_level(max(power - mean**2, 0), excess_power),
        spike=decibels(min(measures.peak / cap, 1), float(spike)),
        span=float(high - low),
        signal=signal * cap,
        clipped=clipped / measures.count,
        lost_masks=lost_masks,
        nonfinite=nonfinite,
        density=float(magnitude / measures.count) ** 2 / power if power else 1.0,
        is_capped=int((trial.sample[1] == measures.peak).sum()) >= _FEWEST_AT_A_CAP,
        is_probability=is_probability,
        is_fitted=trial.is_fitted,
        slicings=tuple(_slicing(shape, axes, found, power) for axes, found in means.items()),
    )


def place(shape: Shape, axes: tuple[int, ...], number: int) -> str:
    """Return the index of a slice, as NumPy spells it."""
    at = dict(zip(axes, coordinates_of(number, _kept(shape, axes)), strict=True))
    return f"[{', '.join(str(at.get(axis, ':')) for axis in range(len(shape)))}]"


def _is_all_but_equal(trial: Trial, measures: Measures) -> bool:
    if measures.count < _LARGE or measures.nonfinite_mismatches or trial.quantisation is not None:
        return False
    sizes = np.abs(trial.sample[1])
    return bool(sizes.size and measures.max_error <= _ALL_BUT_EQUAL * np.median(sizes))


def _massive(trial: Trial, measures: Measures) -> float:
    sizes = np.abs(trial.sample[1])
    bulk = np.quantile(sizes[sizes > 0], _BULK, method="lower") if sizes.any() else inf
    return min(_MASSIVE * float(bulk), measures.peak)


def _cuts(shape: Shape) -> list[tuple[int, ...]]:
    """Return the axes that index slices: none for the whole, each alone, and the leading ones."""
    axes = tuple(axis for axis, size in enumerate(shape) if size > 1)
    cuts: dict[tuple[int, ...], int] = {(axis,): _FEWEST_FOR_A_UNIT for axis in axes}
    cuts |= {axes[:count]: _FEWEST_IN_A_SLICE for count in range(2, len(axes))}
    most = {cut: min(prod(shape) // fewest, _MOST_SLICES) for cut, fewest in cuts.items()}
    return [(), *(cut for cut in cuts if prod(_kept(shape, cut)) <= most[cut])]


def _kept(shape: Shape, axes: tuple[int, ...]) -> Shape:
    return tuple(shape[axis] for axis in axes)


def _saturated(actual: NDArray, expected: NDArray, rounding: Rounding) -> NDArray:
    (low, high), half = rounding.ends, rounding.step / 2
    above = (actual > high - half) & (expected > high + rounding.step)
    return np.asarray(above | ((actual < low + half) & (expected < low - rounding.step)))


def _level(power: float, error: float) -> float:
    return decibels(sqrt(power), sqrt(error))


def _slicing(shape: Shape, axes: tuple[int, ...], sums: _Sums, power: float) -> Slicing:
    length = prod(shape) // sums.power.size
    is_flat = sums.actual_power - sums.actual**2 <= _FLAT * sums.actual_power
    varies = sums.power - sums.expected**2 > _FLAT * sums.power

    def part(level: float, chosen: NDArray, badness: NDArray) -> Part:
        worst = int(np.where(chosen, badness, -1).argmax())
        return Part(level, int(chosen.sum()), place(shape, axes, worst))

    def among(chosen: NDArray, power: float) -> Slicing:
        live = chosen & (sums.power > 0)
        typical = _level(power, float(np.median(sums.error[live]))) if live.any() else inf
        excess = sums.excess * chosen * (length >= _FEWEST_IN_A_SLICE)
        # A channel that training has switched off is only a bias, which quantisers hardly keep.
        shares = np.nan_to_num(excess / np.maximum(sums.power, power)) * (varies | ~is_flat)
        worst = part(_level(1, shares.max()), shares >= shares.max() / 4, shares)
        dead = None
        if (is_dead := is_flat & varies & (excess > 0)).any():
            dead = part(_level(power, excess[is_dead].max()), is_dead, excess)
        moves = live & ~is_flat
        moving = _level(power, float(sums.error[moves].mean())) if moves.any() else inf
        return Slicing(chosen.size, typical, moving, worst, dead)

    whole = among(np.ones_like(varies), power)
    # Zeros have no unit: they pad a list of detections, and fill a ReLU's weakest channels.
    units = sums.power / sums.nonzero
    shows_unit = np.rint(sums.nonzero * length) >= _FEWEST_FOR_A_UNIT
    is_quiet = varies & shows_unit & (units <= _under_the_gap(units[shows_unit]))
    if not is_quiet.any() or sums.power[is_quiet].mean() < _NEGLIGIBLE**2 * power:
        return whole
    own, error, excess = (x[is_quiet].mean() for x in (sums.power, sums.error, sums.excess))
    quiet = part(_level(own, excess), is_quiet, sums.error)
    return whole._replace(quiet=Quiet(quiet, _level(own, error), among(is_quiet, own)))


def _under_the_gap(powers: NDArray) -> float:
    """Return the power of the loudest slice that is far quieter than the next louder, or 0."""
    ordered = np.sort(powers)
    gaps = np.flatnonzero(ordered[1:] > _OTHER_UNIT**2 * ordered[:-1])
    return float(ordered[gaps[-1]]) if gaps.size else 0.0
