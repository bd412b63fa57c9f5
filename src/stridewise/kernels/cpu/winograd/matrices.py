"""The three matrices of each transform, by Toom and Cook's interpolation at a few points."""

from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.polynomial import polynomial

Matrix: TypeAlias = tuple[tuple[float, ...], ...]

WINDOW = 3
TAPS = tuple(np.ndindex(WINDOW, WINDOW))
# The last point is infinity. These round less than the usual 1 and 2 do, and are exact in binary.
_POINTS = {2: (0, 1, -1), 4: (0, 0.625, -0.625, 1.5, -1.5)}
SIDES = tuple(_POINTS)


class Transforms(NamedTuple):
    """Each is applied down the rows and then along the columns."""

    pixels: Matrix  # B
    window: Matrix  # G
    results: Matrix  # A


@cache
def transforms(side: int) -> Transforms:
    """Return the matrices for tiles of `side` x `side` results."""
    points = np.array(_POINTS[side], float)
    others = [np.delete(points, i) for i in range(len(points))]
    pixels = [np.append(polynomial.polyfromroots(roots), 0) for roots in others]
    scales = [np.prod(point - roots) for point, roots in zip(points, others, strict=True)]
    window = polynomial.polyvander(points, WINDOW - 1) / np.array(scales)[:, None]
    results = polynomial.polyvander(points, side - 1)
    return Transforms(
        _frozen([*pixels, polynomial.polyfromroots(points)]),
        _frozen([*window, np.eye(WINDOW)[-1]]),
        _frozen(np.transpose([*results, np.eye(side)[-1]])),
    )


def _frozen(rows: object) -> Matrix:
    return tuple(map(tuple, np.array(rows).tolist()))
