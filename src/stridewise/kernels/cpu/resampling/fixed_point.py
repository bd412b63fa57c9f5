"""Long windows over bytes, with 16-bit weights: a processor sums two such products in one lane.

The weights are scaled as far as they fit, so a sum is off by a small fraction of a level.
"""

import numpy as np

from stridewise.core import dtypes
from stridewise.core.dtypes import NDArray
from stridewise.core.taps import Taps
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder
from stridewise.ir.values import F32, I32, U16, Type, Value, as_index, join, shuffle
from stridewise.kernels.resampling import TapTables, Window
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan

_I16 = Type("i", 16)
ROW_VECTORS = 2  # of bytes, whose sums take half of the fewest registers that a processor has
GROUP = 4  # sums in 16 bytes, within which shuffles are cheapest
_MOST_SHIFT = 22  # so that 255 times the sum of the weights fits 32 bits
_MOST_ERROR = 1 / 8  # levels; Pillow's own rounding takes most of the one that we may differ by
_LEAST_TAPS = 4  # with fewer, floats are as fast


def shift_for(taps: Taps) -> int:
    """Return the bits after the point of the weights, or 0 if floats should be used."""
    if not _LEAST_TAPS <= taps.most < taps.old_length:
        return 0
    shift = min(int(np.log2(32767 / np.abs(taps.weights).max(initial=1e-9))), _MOST_SHIFT)
    errors = np.abs(np.rint(taps.weights * 2.0**shift) / 2**shift - taps.weights).sum(1)
    return shift if 255 * errors.max() <= _MOST_ERROR else 0


def in_pairs(weights: NDArray, shift: int, leading: NDArray, pairs: int) -> NDArray:
    """Return rows of whole weights, two to a 32-bit number, each after some `leading` zeros."""
    samples, most = weights.shape
    whole = np.zeros((samples, 2 * (pairs + most)), np.int16)
    np.put_along_axis(whole, leading[:, None] + np.arange(most), np.rint(weights * 2.0**shift), 1)
    return whole.view(np.int32)[:, :pairs]


def recast(vector: Value, element: Type) -> Value:
    """Return the same bits as lanes of another width."""
    lanes = vector.lanes * vector.type.bits // element.bits
    return Value("bitcast", element.vector(lanes), (vector,))


def dot_pairs(a: Value, b: Value) -> Value:
    """Return for each 32-bit lane the sum of the products of its signed halves."""
    products = recast(a, _I16).to(I32) * recast(b, _I16).to(I32)
    even, odd = (shuffle([products], range(i, products.lanes, 2)) for i in range(2))
    return even + odd


def unscaled(total: Value, shift: Value) -> Value:
    """Return a sum of whole weights as a float."""
    return total.to(F32) * (1 / (as_index(1) << shift).to(F32))


def row_tables(plan: Plan, taps: Taps, shift: int) -> TapTables[Operand]:
    """Return the tables for `blend_rows`: windows of even length, with weights in 32-bit pairs."""
    count = taps.count + taps.count % 2
    first = np.minimum(taps.first, taps.old_length - count)
    weights = in_pairs(taps.weights, shift, taps.first - first, (taps.most + 1) // 2)
    pairs = plan.table(weights, dtypes.int32)
    return TapTables(plan.table(np.stack([first, first + count - 1], 1)), pairs)


def blend_rows(k: Builder, old: Array, window: Window, shift: Value, length: int) -> Value:
    """Emit the start of a new row, from two old ones at a time."""
    words = k.target.vector_bytes // 2
    # The words of two rows are interleaved, and their low and high bytes then summed apart.
    halves = [[i for i in range(words) if i // GROUP % 2 == half] for half in range(2)]
    totals = [k.variable(0, I32.vector(words // 2)) for _ in range(2 * length // words)]
    with k.loop((window.last + 1 - window.first) >> 1) as pair:
        weights = window.weights[pair].spread(words // 2)
        rows, parts = [old.at(window.first + 2 * pair + i) for i in range(2)], []
        for start in range(0, length, 2 * words):
            both = [recast(row.load(start, 2 * words), U16) for row in rows]
            mixed = [shuffle(both, [i + j for i in half for j in (0, words)]) for half in halves]
            parts += [part for x in mixed for part in (x & 255, x >> 8)]
        for total, part in zip(totals, parts, strict=True):
            total.value += dot_pairs(part, weights)
    places = [2 * i + byte for half in halves for byte in range(2) for i in half]
    order = [
        start + i for start in range(0, length, 2 * words) for i in np.argsort(places).tolist()
    ]
    return shuffle([join([unscaled(total.value, shift) for total in totals])], order)
