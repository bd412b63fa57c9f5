"""Turning uniform random numbers into classes, by the running sums of their probabilities."""

from stridewise.core import dtypes
from stridewise.core.errors import ArgumentError, Error
from stridewise.core.promotion import floating
from stridewise.ops.checked import CheckIndices
from stridewise.ops.creation import zeros_like
from stridewise.ops.cumulative import cumulative_sum
from stridewise.ops.elementwise import minimum
from stridewise.ops.indexing import take_along_axis
from stridewise.ops.searching import where
from stridewise.ops.transcendental import exp
from stridewise.tensors.dispatch import apply
from stridewise.tensors.replay import replayed
from stridewise.tensors.tensor import Tensor

_MOST_COMPARED = 16  # draws from one distribution; for more, bisection reads less


class _CheckClasses(CheckIndices):
    def _error(self, index: int) -> Error:
        return ArgumentError("categorical: some logits are NaN or inf, or are all -inf.")


@replayed
def choose_classes(logits: Tensor, chances: Tensor) -> Tensor:
    """Return for each number in [0, 1) the first class whose running probability is above it."""
    count = logits.shape[-1]
    scores = logits.to(dtype=dtypes.arithmetic_dtype(floating(logits.dtype)))
    scores = scores[(None,) * (chances.ndim + 1 - scores.ndim)]
    weights = exp(scores - scores.max(-1, keepdims=True))
    sums = cumulative_sum(weights, axis=-1, dtype=chances.dtype)
    totals = sums[..., -1]
    levels = (chances * totals)[..., None]  # each is below its total, even after rounding
    if chances.size <= _MOST_COMPARED * totals.size:
        classes = (sums <= levels).sum(-1)
    else:
        classes = _bisect(sums, levels)[..., 0]
    return apply(_CheckClasses("", count, None), where(totals > 0, classes, count))


def _bisect(sums: Tensor, levels: Tensor) -> Tensor:
    """Return how many of the ascending sums are at most each level, finding one bit at a time."""
    last, passed = sums.shape[-1] - 1, zeros_like(levels, dtype=dtypes.int64)
    for bit in reversed(range(last.bit_length())):
        probe = take_along_axis(sums, minimum(passed + ((1 << bit) - 1), last))
        passed = passed + (probe <= levels) * (1 << bit)
    return passed
