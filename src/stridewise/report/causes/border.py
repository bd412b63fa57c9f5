"""`border`: errors that keep to the first or last rows and columns."""

import numpy as np

from stridewise.core.dtypes import NDArray
from stridewise.report.causes.trial import Finding, Trial
from stridewise.report.measures import Measures
from stridewise.report.noise import Noise, Standard
from stridewise.report.pieces import slabs

_WIDEST = 8
_LONGEST_AXIS = 1 << 20
# In squared error, over the median line's. Healthy lines of ResNet-18 stay under 3.
_RAISED = 4.0


def border(trial: Trial, measures: Measures, standard: Standard) -> Finding | None:
    """Find edges that are far worse than an interior which matches."""
    shape = trial.expected.shape
    axes = [axis for axis in trial.axes.spatial if 3 <= shape[axis] <= _LONGEST_AXIS]
    if len(trial.axes.spatial) < 2 or not axes:
        return None
    interior, edges, lines = [slice(None)] * len(shape), [], []
    for axis, (errors, energies) in zip(axes, _profiles(trial, axes), strict=True):
        first, last = _raised_ends(errors, energies)
        interior[axis] = slice(first, shape[axis] - last)
        ends = [f"{end} {count}" for end, count in (("first", first), ("last", last)) if count]
        if ends:
            edges.append(f"the {' and '.join(ends)} of {trial.axes.name(axis)}")
            worst = int(errors.argmax())
            lines.append((slice(None),) * axis + (slice(worst, worst + 1),))
    if not edges:
        return None
    inside = Measures(trial.within(tuple(interior)).parts(forgiving=True), standard.tolerance)
    negligible = inside.rms_error < 0.1 * min(measures.rms_error, inside.deviation)
    if not (standard.accepts(inside) or negligible):
        return None
    if not any(_is_wrong_all_along(trial.within(line), inside, standard) for line in lines):
        return None
    return Finding(
        "border",
        f"only the border differs ({', '.join(edges)}): check the padding's mode and value",
    )


def _profiles(trial: Trial, axes: list[int]) -> list[NDArray]:
    """Return, for each axis, the squared errors and the squared values in each of its lines."""
    shape = trial.expected.shape
    profiles = [np.zeros((2, shape[axis])) for axis in axes]
    for index in slabs(shape):
        actual, expected = trial.reals(index, forgiving=True)
        for row, squares in enumerate((np.square(actual - expected), np.square(expected))):
            squares[~np.isfinite(squares)] = 0
            for axis, profile in zip(axes, profiles, strict=True):
                profile[row, index[axis]] += np.einsum(squares, range(len(shape)), [axis])
    return profiles


def _raised_ends(errors: NDArray, energies: NDArray) -> tuple[int, int]:
    """Return how many lines at each end stand out, both from most lines and from all inner ones."""
    reach = min(max(len(errors) // 3, 1), _WIDEST)
    inner = slice(reach, -reach)
    # Rounding errors grow with the values, which are often large at an edge.
    louder = np.nan_to_num(energies / np.median(energies[inner]), nan=1, posinf=1).clip(1, 2)
    bar = max(_RAISED * np.median(errors[inner]), 2 * errors[inner].max())
    raised = errors > bar * louder
    first, last = (np.flatnonzero(end[:reach]) for end in (raised, raised[::-1]))
    return (int(first[-1]) + 1 if raised[0] else 0, int(last[-1]) + 1 if raised[-1] else 0)


def _is_wrong_all_along(line: Trial, inside: Measures, standard: Standard) -> bool:
    """Whether many elements share the error: one wild value in a corner is no border."""
    if isinstance(standard, Noise) and line.error <= standard.harmless(Measures(line.parts())):
        return False
    squares = np.square(np.subtract(*line.sample))
    sharing = squares.sum() ** 2 / np.square(squares).sum()
    wrong = np.count_nonzero(squares > (3 * inside.rms_error) ** 2)
    return bool(wrong >= 3 and sharing > max(1.2, min(squares.size / 100, 8)))
