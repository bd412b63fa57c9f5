"""Stable sorting of NumPy arrays along their last axis, by way of NumPy's unstable vector sort.

That is several times quicker than its stable one. NaN counts as largest, and -0.0 equals 0.0.
"""

import numpy as np

from stridewise.core.dtypes import NDArray, int64, uint64

_FEW_ELEMENTS = 1024  # the stable sort is done with so few before their keys could be made
_SHORT_LINE = 8
_RADIX_BYTES = 2  # for so few the stable sort is by radix, and the quickest of all


def sort_in_place(out: NDArray, x: NDArray, descending: bool) -> None:
    """Sort `out`, a copy of `x`."""
    out.sort(stable=out.itemsize <= _RADIX_BYTES)
    if descending:
        out[...] = out[..., ::-1]
    # Only zeros and NaNs can tie and yet differ. Each line has as many of them as before.
    if out.dtype.kind == "f" and out.size:
        if np.count_nonzero(is_zero := out == 0):
            out[is_zero] = x[x == 0]
        if np.count_nonzero(np.isnan(out[..., 0 if descending else -1])):
            out[np.isnan(out)] = x[np.isnan(x)]


def sorting_order(x: NDArray, descending: bool = False, count: int | None = None) -> NDArray:
    """Return the positions that sort each line, or the first `count` of them."""
    length = x.shape[-1]
    if x.size < _FEW_ELEMENTS or length <= _SHORT_LINE or x.itemsize <= _RADIX_BYTES:
        order: NDArray = (x[..., ::-1] if descending else x).argsort(kind="stable")
        return length - 1 - order[..., ::-1][..., :count] if descending else order[..., :count]

    # With its position in its low bits each key is distinct, and so any sort is stable.
    ranks, position_bits = _ranks(x, descending), (length - 1).bit_length()
    keys, is_whole = _leading_bits(ranks, 64 - position_bits)
    keys <<= position_bits
    keys |= np.arange(length, dtype=uint64)
    if is_whole and count and count < length // 2:
        keys.partition(count - 1)
        keys = keys[..., :count].copy()
    keys.sort()
    ties = None if is_whole else (keys[..., 1:] ^ keys[..., :-1]) < 1 << position_bits
    keys &= (1 << position_bits) - 1
    order = keys.view(int64)
    if ties is not None and ties.any():
        _settle_ties(order, ranks, ties)
    return order[..., :count]


def _ranks(x: NDArray, descending: bool) -> NDArray:
    """Return row-major unsigned integers whose ascending order is the one wanted."""
    signed, top_bit = np.dtype(f"i{x.itemsize}"), 8 * x.itemsize - 1
    if x.dtype.kind == "f":
        words = np.add(x, 0, order="C").view(signed)  # the sum turns -0.0 into 0.0
        flips = words >> top_bit
        flips |= -1 << top_bit
        words ^= flips
        np.copyto(words, -1, where=np.isnan(x))
    else:
        words = np.bitwise_xor(
            x.view(signed), -1 << top_bit if x.dtype.kind == "i" else 0, order="C"
        )
    ranks: NDArray = words.view(f"u{x.itemsize}")
    return np.invert(ranks, out=ranks) if descending else ranks


def _leading_bits(ranks: NDArray, room: int) -> tuple[NDArray, bool]:
    """Return as many bits of each rank as there is room for, and whether none was lost."""
    if 8 * ranks.itemsize <= room:
        return ranks.astype(uint64), True
    keys = np.subtract(ranks, ranks.min(), dtype=uint64)
    lost = max(int(keys.max()).bit_length() - room, 0)
    keys >>= lost
    return keys, lost == 0


def _settle_ties(order: NDArray, ranks: NDArray, ties: NDArray) -> None:
    """Sort by whole ranks those neighbours in `order` whose leading bits are the same."""
    tied = np.zeros(order.shape, bool)
    tied[..., 1:] = ties
    tied[..., :-1] |= ties
    places, flat = np.flatnonzero(tied), order.reshape(-1)
    line_starts = places - places % order.shape[-1]
    whole = ranks.reshape(-1)[line_starts + flat[places]]
    if np.any((whole[1:] < whole[:-1]) & (line_starts[1:] == line_starts[:-1])):
        flat[places] = flat[places[np.lexsort((whole, line_starts))]]
