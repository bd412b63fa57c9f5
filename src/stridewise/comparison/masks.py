"""`Mask`: the huge negative values that attention adds to the scores which it should ignore."""

from typing import NamedTuple

import numpy as np

from stridewise.comparison.samples import scattered, widen
from stridewise.core.dtypes import NDArray, kind

_SAMPLE = 1 << 15  # elements; a mask on fewer than one in so many counts as massive values
_SHALLOWEST = -1000  # models use -1e4, -1e9, their dtype's lowest value, or -inf
_APART = 16  # times the largest other magnitude; nearer values are the tail of the data
_ALIKE = 0.05  # of a mask's value, which the score under it and rounding may add
_VANISHING = 20  # under the lowest score, whose exponential is then 5e8 times as large


class Mask(NamedTuple):
    """Any value that softmax turns into 0 is as good as another: float16 cannot hold -1e9."""

    expected: float  # values up to this are masked in the reference
    actual: float  # and up to this, in the other

    def agrees(self, actual: NDArray, expected: NDArray) -> NDArray:
        """Return where both are masked."""
        return np.asarray((expected <= self.expected) & (actual.real <= self.actual))


def find_mask(expected: NDArray, lowest_code: float = -np.inf) -> Mask | None:
    """Return the mask in a reference, if any. Quantised values stop at `lowest_code`."""
    if kind(expected.dtype) != "f":
        return None
    sample = widen(expected[scattered(expected.shape, _SAMPLE)])
    masks, others = sample[sample <= _SHALLOWEST], sample[sample > _SHALLOWEST]
    if masks.size < 2 or not others.size:
        return None
    reach = float(np.abs(others).max())
    # Where a causal mask meets one for padding, the two add up.
    multiples = masks[np.isfinite(masks)] / masks.max()
    is_constant = (np.minimum(abs(multiples - 1), abs(multiples - 2)) < _ALIKE).all()
    if not (is_constant and masks.max() < -_APART * reach):
        return None
    highest = max(float(masks.max()) / 2, float(np.finfo(np.float32).min))
    return Mask(highest, max(-2 * reach - _VANISHING, lowest_code))
