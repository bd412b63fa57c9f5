"""Causes that leave every value intact, and put it, or its bytes, in the wrong place."""

from collections.abc import Iterator
from itertools import combinations, permutations

import numpy as np

from stridewise.comparison.causes.trial import GLANCE, Trial
from stridewise.comparison.samples import scattered, widen
from stridewise.core.dtypes import NDArray
from stridewise.core.layout import inverse
from stridewise.core.shapes import Shape

_LARGEST_COPY = 1 << 24  # elements; the few rearrangements that no view can make stop here
_MOST_PERMUTED = 5  # axes; six have 720 orders


def byte_orders(trial: Trial) -> Iterator[Trial]:
    """Yield the trial with its bytes swapped, unless that makes the magnitudes less plausible."""
    if trial.actual.itemsize == 1 or trial.actual.dtype.kind == "c":
        return
    detail = "the bytes of each element are swapped: check the byte order"
    swapped = trial.undoing("byte_order", detail, swapped=True)
    at = scattered(trial.actual.shape, GLANCE)
    wanted = _magnitudes(trial.expected[scattered(trial.expected.shape, GLANCE)])
    before, after = (np.abs(_magnitudes(t.stored(at)) - wanted).sum() for t in (trial, swapped))
    if after < before or trial.quantisation is not None:
        yield swapped


def _magnitudes(values: NDArray) -> NDArray:
    sizes = np.nan_to_num(np.abs(widen(values)), nan=np.inf)
    return np.sort(np.log2(sizes.clip(1e-30, 1e300)))


def axis_orders(shape: Shape) -> list[tuple[int, ...]]:
    """Return orders of the axes that arrange elements differently, the likeliest first."""
    axes = tuple(range(len(shape)))
    lead = 1 if len(shape) > 3 else 0
    batch, rest = axes[:lead], axes[lead:]
    orders = [axes, batch + rest[1:] + rest[:1], batch + rest[-1:] + rest[:-1]]
    orders += [axes[:-2] + axes[:-3:-1], axes[::-1]]
    if len(shape) <= _MOST_PERMUTED:
        orders += permutations(axes)
    distinct: dict[tuple[int, ...], tuple[int, ...]] = {}
    for order in orders:
        distinct.setdefault(tuple(axis for axis in order if shape[axis] != 1), order)
    return list(distinct.values())


def layouts(trial: Trial) -> Iterator[Trial]:
    """Yield the trial with its axes permuted, or with its elements read in another order."""
    actual, shape = trial.actual, trial.expected.shape
    elements, wanted = _reshapeable(actual), _reshapeable(trial.expected)
    if actual.ndim == 5 and len(shape) == 4 and actual.size <= _LARGEST_COPY:
        planes = np.moveaxis(actual, -1, 2).reshape(shape)
        detail = f"the channels are in blocks: it matches when read as NCHW{actual.shape[-1]}c"
        yield trial.undoing("layout", detail, actual=planes)
    for order in axis_orders(shape):
        sizes = tuple(shape[axis] for axis in order)
        unmoved = order == tuple(range(len(shape)))
        if unmoved and trial.is_aligned:
            continue
        letters = "".join(map(trial.axes.name, order))
        named = letters if len(letters) == len(shape) else f"axes {order}"
        if actual.shape == sizes:
            detail = (
                f"the axes are permuted: it holds {named}, and matches when transposed by "
                f"{inverse(order)}"
            )
            yield trial.undoing("layout", detail, actual=actual.transpose(inverse(order)))
        elif elements is not None:
            detail = f"the bytes match when read as {named}: a reshape stands in for a transpose"
            if unmoved:
                detail = f"the elements are in order, under the shape {actual.shape}"
            restored = elements.reshape(sizes).transpose(inverse(order))
            yield trial.undoing("layout", detail, actual=restored)
        if wanted is not None and trial.is_aligned and shape != sizes:
            # No view undoes this one, but a view of the expected values repeats it.
            detail = f"it matches once transposed to {named} and reshaped: a transpose is missing"
            repeated = wanted.reshape(sizes).transpose(inverse(order))
            yield trial.undoing("layout", detail, expected=repeated)


def _reshapeable(x: NDArray) -> NDArray | None:
    return np.ascontiguousarray(x) if x.flags.c_contiguous or x.size <= _LARGEST_COPY else None


def channel_orders(trial: Trial) -> Iterator[Trial]:
    """Yield the trial with red and blue exchanged, or with all its channels reversed."""
    axis = trial.axes.channel
    if axis is None or trial.actual.shape[axis] == 1:
        return
    count = trial.actual.shape[axis]
    swap = "red and blue are exchanged: check whether the model wants RGB or BGR"
    detail = swap if count == 3 else "the channels are in reverse order"
    yield trial.undoing("channel_order", detail, actual=np.flip(trial.actual, axis))
    if count == 4 and trial.actual.size <= _LARGEST_COPY and not trial.cost:
        yield trial.undoing("channel_order", swap, actual=trial.actual.take((2, 1, 0, 3), axis))


def flips(trial: Trial) -> Iterator[Trial]:
    """Yield the trial mirrored along some of its spatial axes, or along its batch."""
    shape, spatial = trial.actual.shape, trial.axes.spatial
    choices = [chosen for count in (1, 2, 3) for chosen in combinations(spatial, count)]
    if trial.axes.letters[0] == "N":
        choices.append((0,))
    for chosen in choices:
        if all(shape[axis] > 1 for axis in chosen):
            detail = f"flipped along {' and '.join(map(trial.axes.name, chosen))}"
            yield trial.undoing("flip", detail, actual=np.flip(trial.actual, chosen))
