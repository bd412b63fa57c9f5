"""`shift`: an image that has moved by whole pixels, or by half of one."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from stridewise.comparison.causes.trial import UNRELATED, Finding, Trial
from stridewise.comparison.measures import Measures
from stridewise.comparison.noise import Standard
from stridewise.comparison.samples import mean_square
from stridewise.core.dtypes import NDArray

_WINDOW = 1 << 16  # elements that are looked at, from the middle
_SIZE_PER_STEP = 3  # pixels of an axis for each one of a shift, so that most of it overlaps
_SMALLEST_OVERLAP = 4  # elements; fewer agree by chance
_GAIN = 2  # times by which a shift must cut the RMS error of the same region
_COST = 1.2  # in units of `Trial.cost`; over a flip's, since there are more shifts to choose from
_PEAKS = 3  # of the correlation, since a pattern that repeats has several
_PIXELS_PER_WEIGHT = 8  # of a fitted filter; with fewer, it fits noise
_NEIGHBOURS_GAIN = 0.06  # of the squared error, that neighbours must remove besides the pixel's own
_MOST_LEFT, _ROUNDING = 0.9, 1e-6  # of the energy: a filter that predicts nothing; a gain of noise
_NEAREST, _FURTHEST = 0.3, 0.65  # pixels from a filter's centre, which pass for half of one
_NET_WEIGHT = 0.5  # of the weights' magnitudes; under it, a filter finds edges and moves nothing
_SHORTEST_GRID = 6  # pixels; a shorter axis has no middle to speak of
_LEFT_BY_A_GRID = 0.5  # of the squared error; slopes are only estimated, from both neighbours
_LEAST_STRETCH = 0.2  # pixels from end to end; `align_corners` makes 1 when it doubles a size


def whole_shifts(trial: Trial) -> Iterator[Trial]:
    """Yield the overlap under the best shift, if the same region is clearly worse without it."""
    axes = _moving_axes(trial, shortest=_SIZE_PER_STEP)
    if not axes:
        return
    near = product(range(-2, 3) if len(axes) < 3 else range(-1, 2), repeat=len(axes))
    sizes = [trial.expected.shape[axis] for axis in axes]
    candidates = {
        steps
        for steps in (*near, *_peaks(trial, axes))
        if any(steps) and (_SIZE_PER_STEP * np.abs(steps) <= sizes).all()
    }
    shortest_first = sorted(candidates, key=lambda steps: (np.abs(steps).sum(), steps))
    overlaps = [_overlap(trial, axes, steps) for steps in shortest_first]
    moved, region = min(overlaps, key=lambda overlap: round(overlap[0].unlikeness, 9))
    unmoved = trial.within(region)
    if moved.expected.size < _SMALLEST_OVERLAP or moved.unlikeness > UNRELATED:
        return
    is_more_alike = moved.unlikeness < unmoved.unlikeness / _GAIN**2 - 1e-9
    if is_more_alike or moved.error < unmoved.error / _GAIN:
        yield moved


def _overlap(
    trial: Trial, axes: Sequence[int], steps: Sequence[int]
) -> tuple[Trial, tuple[slice, ...]]:
    before, after = [slice(None)] * trial.actual.ndim, [slice(None)] * trial.actual.ndim
    for axis, step in zip(axes, steps, strict=True):
        size = trial.actual.shape[axis]
        before[axis] = slice(max(-step, 0), size - max(step, 0))
        after[axis] = slice(max(step, 0), size - max(-step, 0))
    moves = [f"{n:+} in {trial.axes.name(axis)}" for axis, n in zip(axes, steps, strict=True) if n]
    detail = f"shifted by {' and '.join(moves)}: check the padding, or the origin of a crop"
    actual, expected = trial.actual[tuple(after)], trial.expected[tuple(before)]
    return trial.undoing("shift", detail, _COST, actual=actual, expected=expected), tuple(after)


def _peaks(trial: Trial, axes: Sequence[int]) -> Iterator[tuple[int, ...]]:
    """Yield the likeliest shifts, by phase correlation."""
    actual, expected = _planes(trial, axes)
    sizes, inner = actual.shape[1:], tuple(range(1, actual.ndim))
    cross = (np.fft.rfftn(actual, axes=inner) * np.fft.rfftn(expected, axes=inner).conj()).sum(0)
    agreement = np.fft.irfftn(cross / (np.abs(cross) + 1e-300), sizes, range(len(sizes)))
    for peak in np.argsort(-np.abs(agreement), axis=None)[:_PEAKS]:
        at = np.unravel_index(peak, sizes)
        yield tuple(int((i + n // 2) % n - n // 2) for i, n in zip(at, sizes, strict=True))


def half_shift(trial: Trial, measures: Measures, standard: Standard) -> Finding | None:
    """Find actual pixels that lie between the expected ones.

    Such a shift cannot be undone, since those places were never computed. But each actual pixel
    is then predicted by the expected ones on one side of it, as well as by its own.
    """
    axes = _moving_axes(trial, shortest=4)
    if not axes:
        return None
    actual, expected = _planes(trial, axes)
    offsets = np.array(list(product((-1, 0, 1), repeat=len(axes))))
    pixels = _inside(actual, [0] * len(axes))
    if pixels.size < _PIXELS_PER_WEIGHT * len(offsets):
        return None
    neighbours = np.stack([_inside(expected, offset) for offset in offsets])
    gram, shared = np.einsum("ik,jk", neighbours, neighbours), np.einsum("ik,k", neighbours, pixels)
    energy, middle = float(np.einsum("k,k", pixels, pixels)), len(offsets) // 2
    if not (np.isfinite(gram).all() and 0 < energy < np.inf and gram[middle, middle]):
        return None
    weights = np.linalg.lstsq(gram, shared)[0]
    left = energy - float(weights @ shared)
    left_in_place = energy - shared[middle] ** 2 / gram[middle, middle]
    # Chance alone removes one part in `pixels.size` for each weight.
    needed = max(_NEIGHBOURS_GAIN, _PIXELS_PER_WEIGHT * len(offsets) / pixels.size)
    gained = left_in_place - left
    if left > _MOST_LEFT * energy or gained < max(needed * left_in_place, _ROUNDING * energy):
        return None
    # An interpolating filter has negative lobes, which are small, and say little of the place.
    lobe = weights.clip(0)
    centre = np.abs(lobe @ offsets / lobe.sum())
    moved = [axis for axis, distance in zip(axes, centre, strict=True) if distance > _NEAREST]
    if not moved or centre.max() > _FURTHEST or weights.sum() < _NET_WEIGHT * np.abs(weights).sum():
        return None
    return Finding(
        "shift",
        f"shifted by half a pixel in {' and '.join(map(trial.axes.name, moved))}: "
        "check the padding of a stride-2 convolution",
    )


def other_grid(trial: Trial, measures: Measures, standard: Standard) -> Finding | None:
    """Find pixels that are displaced by more, the further they are from the middle.

    To first order, the error is then the slope of the expected values times that distance.
    """
    shape, axes = trial.expected.shape, _moving_axes(trial, shortest=_SHORTEST_GRID)
    if not axes or trial.expected.ndim < 3:
        return None
    at, terms = trial.sampled, []
    for axis in axes:
        ahead, behind = ((at[axis] + step).clip(0, shape[axis] - 1) for step in (1, -1))
        near = (trial.reals((*at[:axis], i, *at[axis + 1 :]))[1] for i in (ahead, behind))
        terms.append(np.subtract(*near) / (ahead - behind) * (at[axis] / (shape[axis] - 1) - 0.5))
    errors, slopes = np.subtract(*trial.reals(at)), np.stack(terms, 1)
    if not (np.isfinite(errors).all() and np.isfinite(slopes).all()):
        return None
    stretches = np.linalg.lstsq(slopes, errors)[0]
    if not mean_square(errors - slopes @ stretches) < _LEFT_BY_A_GRID * mean_square(errors):
        return None
    moved = np.abs(stretches) > _LEAST_STRETCH
    names = " and ".join(trial.axes.name(axis) for axis in np.compress(moved, axes))
    said = f"sampled on a grid that is stretched along {names}: check a resize's align_corners"
    return Finding("shift", said) if names else None


def _moving_axes(trial: Trial, shortest: int) -> list[int]:
    return [axis for axis in trial.axes.spatial if trial.expected.shape[axis] >= shortest]


def _planes(trial: Trial, axes: Sequence[int]) -> list[NDArray]:
    """Return a window of both tensors as stacks of planes over `axes`, each with the mean 0."""
    shape = trial.expected.shape
    window, room = [slice(None)] * len(shape), _WINDOW
    side = round((_WINDOW // 4) ** (1 / len(axes)))
    for axis in (*axes, *(axis for axis in reversed(range(len(shape))) if axis not in axes)):
        size = min(shape[axis], side if axis in axes else max(room, 1))
        window[axis] = slice((shape[axis] - size) // 2, (shape[axis] + size) // 2)
        room //= size
    stacks = []
    for values in trial.reals(tuple(window)):
        planes = np.moveaxis(values, axes, range(-len(axes), 0))
        planes = np.nan_to_num(planes.reshape(-1, *planes.shape[-len(axes) :]), posinf=0, neginf=0)
        stacks.append(planes - planes.mean(tuple(range(1, planes.ndim)), keepdims=True))
    return stacks


def _inside(planes: NDArray, offset: Sequence[int]) -> NDArray:
    """Return the pixels at `offset` from those that have neighbours on every side."""
    sizes = planes.shape[1:]
    region = (slice(1 + step, size - 1 + step) for step, size in zip(offset, sizes, strict=True))
    return planes[(slice(None), *region)].reshape(-1)
