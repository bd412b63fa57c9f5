"""Many decimal numbers at once, converted by array operations on their characters.

This is quicker than calling `strtod` for each. Whatever it cannot be sure of, it leaves to `float`.
"""

import numpy as np

from stridewise.core.dtypes import NDArray, float64, uint8, uint16, uint32

WIDEST = 32  # characters; the text must go on for so many bytes after the start of any word

_EXACT_POWER = 22  # float64 holds the powers of ten up to this
_POWERS = np.array([float(f"1e{power}") for power in range(80)])
_FLOAT32 = np.finfo(np.float32)
_TIE, _DROPPED_BITS = 1 << 28, (1 << 29) - 1  # in a float64 that is rounded to float32
_WORST_ULPS = 16  # each step of the conversion adds half of one at most


def convert(text: bytes, starts: NDArray, lengths: NDArray, exact: bool) -> tuple[NDArray, NDArray]:
    """Return words as float64, and which of them are sure.

    A sure value is what `float` gives if `exact`, and otherwise rounds to the same float32.
    """
    width = min(-(-int(lengths.max()) // 8) * 8, WIDEST)
    windows = np.ndarray(len(text) - width + 1, f"V{width}", text, strides=1)
    # A row for each place in the words, so that every operation runs along all of them.
    chars = np.ascontiguousarray(windows[starts].view(uint8).reshape(-1, width).T)
    places = np.arange(width, dtype=uint8)[:, None]
    length = np.minimum(lengths, width + 1).astype(uint8)
    chars *= _ones(places < length)

    digits = chars - ord("0")
    is_digit, is_point, is_e = digits < 10, chars == ord("."), chars | 32 == ord("e")
    is_minus = chars == ord("-")
    is_sign = is_minus | (chars == ord("+"))
    points, es = _count(is_point), _count(is_e)
    e_place = _count(_ones(is_e) * places) + length * _ones(es == 0)
    point_place = _count(_ones(is_point) * places)
    in_mantissa = is_digit & (places < e_place)
    in_exponent = is_digit ^ in_mantissa

    signs = _ones(is_sign[0]) + _count(is_sign[1:] & is_e[:-1])
    sure = (_count(is_digit) + points + es + signs == length) & (points <= 1) & (es <= 1)
    sure &= (point_place < e_place) & in_mantissa.any(0) & (in_exponent.any(0) == (es == 1))

    mantissa = _join(digits, in_mantissa)
    power = -((e_place - point_place - 1) * points).astype(float64)
    if es.any():
        power += _join(digits, in_exponent) * _signs((is_minus[1:] & is_e[:-1]).any(0))
    steps = np.clip(power, 1 - len(_POWERS), len(_POWERS) - 1).astype(np.intp)
    values = mantissa * _POWERS[np.maximum(steps, 0)] / _POWERS[np.maximum(-steps, 0)]
    if exact:
        sure &= (mantissa < 2.0**53) & (np.abs(steps) <= _EXACT_POWER)
    else:
        sure &= (mantissa == 0) | ((values > _FLOAT32.tiny) & (values < _FLOAT32.max))
        sure &= np.abs((values.view(np.int64) & _DROPPED_BITS) - _TIE) > _WORST_ULPS
    return values * _signs(is_minus[0]), sure


def _ones(flags: NDArray) -> NDArray:
    return flags.view(uint8)


def _signs(negative: NDArray) -> NDArray:
    return 1 - 2 * negative.view(np.int8)


def _count(flags: NDArray) -> NDArray:
    counts: NDArray = _ones(flags).sum(0, dtype=uint8)
    return counts


def _join(digits: NDArray, chosen: NDArray) -> NDArray:
    """Return the number that each word's chosen digits spell."""
    values, scales = digits * _ones(chosen), 1 + 9 * _ones(chosen)
    # Neighbours join into 2, 4 and then 8 digits, in integers no wider than those need.
    for dtype in (uint8, uint16, uint32):
        values, scales = values.astype(dtype, copy=False), scales.astype(dtype, copy=False)
        values, scales = values[::2] * scales[1::2] + values[1::2], scales[::2] * scales[1::2]
    total: NDArray = values[0].astype(float64)
    for value, scale in zip(values[1:], scales[1:], strict=True):
        total = total * scale + value
    return total
