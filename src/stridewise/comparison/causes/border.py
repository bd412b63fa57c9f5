"""`border`: errors that keep to the first or last rows and columns."""

import numpy as np

from stridewise.comparison.causes.trial import Finding, Trial
from stridewise.comparison.measures import Measures
from stridewise.comparison.noise import Noise, Standard
from stridewise.core.dtypes import NDArray
from stridewise.core.shapes import slabs

_WIDEST = 8  # lines; what reaches further in is no longer a border
_LONGEST_AXIS = 1 << 20  # lines, each of which has its sums in memory
# In squared error, over the median line's: of a line's middle, and of all of it. Whole lines of a
# healthy ResNet-18 stay under 3.
_RAISED, _UNEVEN = 4.0, 3.0
_TOWERING = 8.0  # an outermost line over every other
_CLEAR, _WORSE = 2, 3.0  # the least gap that counts: as a ratio of squares, and the same in dB
_NEGLIGIBLE = 0.1  # of the whole error and of the signal: an interior so good is not at fault
_THIN = 8  # a border that hides in noise takes at most one line in so many
_WRONG = 2  # times the interior's RMS error, which rounding seldom exceeds
_FEWEST_WRONG, _LEAST_SHARING = 3, 1.2  # elements, counted and weighed: more than one wild value
_SOFTMAX = 0.01  # from 1, for the sum of a row of attention's weights
_DOUBLED, _CHANCE = 0.7, 4  # logs of a ratio of squares: twice, and what luck adds to one element


def border(trial: Trial, measures: Measures, standard: Standard) -> Finding | None:
    """Find edges that are far worse than an interior which matches."""
    shape = trial.expected.shape
    axes = [axis for axis in trial.axes.spatial if 3 <= shape[axis] <= _LONGEST_AXIS]
    if len(trial.axes.spatial) < 2:
        return None
    interior, widths, lines = [slice(None)] * len(shape), {}, []
    for axis in axes:
        errors, energies = _profile(trial, axis, axes)
        first, last = _raised_ends(errors, energies)
        if first or last:
            interior[axis], widths[axis] = slice(first, shape[axis] - last), (first, last)
            worst = int(errors.argmax())
            lines.append(trial.within((slice(None),) * axis + (slice(worst, worst + 1),)))
    if not lines or _are_tokens(trial, widths):
        return None
    inside = Measures(trial.within(tuple(interior)).parts(forgiving=True), standard.tolerance)
    negligible = inside.rms_error < _NEGLIGIBLE * min(measures.rms_error, inside.deviation)
    if not (standard.accepts(inside) or negligible):
        return None
    if isinstance(standard, Noise) and standard.accepts(measures):
        # Noise, too, is uneven: where a picture has detail near an edge and none in its middle.
        thin = all(max(ends) <= shape[axis] // _THIN for axis, ends in widths.items())
        wholes = [_profile(trial, axis, [])[0] for axis in widths]
        plain = thin and any(whole.max() > _UNEVEN * np.median(whole) for whole in wholes)
        plain |= any(whole.max() > _TOWERING * whole[1:-1].max() for whole in wholes)
        lines = [line for line in lines if plain and _is_more_than_noise(line, inside, standard)]
    if not any(_is_wrong_all_along(line, inside) for line in lines):
        return None
    sides = _sides(trial, widths)
    return Finding("border", f"only the border differs ({sides}): check the padding")


def _are_tokens(trial: Trial, widths: dict[int, tuple[int, int]]) -> bool:
    """Whether the lines are a sequence's first or last tokens, which are unlike the others."""
    if trial.expected.ndim == 3 and trial.expected.shape[0] == 1:
        return list(widths) == [1]
    row = trial.reals((0,) * (trial.expected.ndim - 1) + (slice(None),))[1]
    return bool(row.min() >= 0 and abs(row.sum() - 1) < _SOFTMAX)


def _sides(trial: Trial, widths: dict[int, tuple[int, int]]) -> str:
    every = {width for axis in trial.axes.spatial for width in widths.get(axis, (0, 0))}
    if len(every) == 1:
        return f"{every.pop()} wide, on every side"
    return ", ".join(
        f"the {end} {width} of {trial.axes.name(axis)}"
        for axis, ends in widths.items()
        for end, width in zip(("first", "last"), ends, strict=True)
        if width
    )


def _reach(size: int) -> int:
    """Return how many lines at each end of an axis may belong to its border."""
    return min(size // 3, _WIDEST)


def _profile(trial: Trial, axis: int, axes: list[int]) -> NDArray:
    """Return the squared errors and values in each line of `axis`, clear of the other borders."""
    middle = tuple(
        slice(_reach(size), -_reach(size)) if other in axes and other != axis else slice(None)
        for other, size in enumerate(trial.expected.shape)
    )
    band = trial.within(middle)
    profile = np.zeros((2, band.expected.shape[axis]))
    for index in slabs(band.expected.shape):
        actual, expected = band.reals(index, forgiving=True)
        for row, values in enumerate((actual - expected, expected)):
            squares = np.where(np.isfinite(values), values, 0) ** 2
            profile[row, index[axis]] += np.einsum(squares, range(squares.ndim), [axis])
    return profile


def _raised_ends(errors: NDArray, energies: NDArray) -> tuple[int, int]:
    """Return how many lines at each end stand out, both from most lines and from all inner ones."""
    reach = _reach(len(errors))
    inner = slice(reach, -reach)
    # Rounding errors grow with the values, which are often large at an edge.
    louder = np.nan_to_num(energies / np.median(energies[inner]), nan=1, posinf=1).clip(1, _CLEAR)
    bar = max(_RAISED * np.median(errors[inner]), _CLEAR * errors[inner].max())
    raised = errors > bar * louder
    first, last = (np.flatnonzero(end[:reach]) for end in (raised, raised[::-1]))
    return (int(first[-1]) + 1 if raised[0] else 0, int(last[-1]) + 1 if raised[-1] else 0)


def _is_more_than_noise(line: Trial, inside: Measures, noise: Noise) -> bool:
    """Whether most of a line is worse than the interior, and than rounding can make it."""
    edge = Measures(line.parts(forgiving=True))
    if not inside.rms or edge.sqnr > inside.sqnr - _WORSE or edge.rms_error < noise.harmless(edge):
        return False
    along = max(line.axes.spatial, key=lambda axis: line.expected.shape[axis])
    errors = _profile(line, along, [])[0]
    return bool(np.median(errors) * errors.size / edge.count > _CLEAR * inside.rms_error**2)


def _is_wrong_all_along(line: Trial, inside: Measures) -> bool:
    """Whether enough elements share the error to rule out chance, and one wild value."""
    squares = np.square(np.subtract(*line.sample))
    sharing = squares.sum() ** 2 / np.square(squares).sum()
    raised = np.log(squares.mean() / np.square(inside.rms_error))
    wrong = np.count_nonzero(squares > np.square(_WRONG * inside.rms_error))
    is_shared = wrong >= _FEWEST_WRONG and sharing > _LEAST_SHARING
    return bool(is_shared and raised > _DOUBLED + _CHANCE / np.sqrt(sharing))
