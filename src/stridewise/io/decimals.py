"""A generated kernel that finds the words of a text, and converts those that are plain decimals.

It spares the cost of `strtod` where one multiplication or division is provably as good. Any other
word, which is rare, it leaves to Python's `float`.
"""

import math
from collections.abc import Callable

import numpy as np

from stridewise.backends.buffer import Buffer
from stridewise.backends.cpu.device import CPU
from stridewise.core.dtypes import NDArray, float64, int64, uint8
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder
from stridewise.ir.values import F64, I64, Value, as_index, greater, lesser, select
from stridewise.kernels.plan import Operand, Plan

_POWERS = [float(f"1e{power}") for power in range(80)]
_EXACT_POWER, _EXACT_MANTISSA = 22, 1 << 53  # up to these, float64 holds both factors
_FULL = 10**17  # one more digit could overflow, and is too small to matter
_FLOAT32 = np.finfo(np.float32)
_TIE, _DROPPED_BITS = 1 << 28, (1 << 29) - 1  # in a float64 that is rounded to float32
_WORST_ULPS = 8  # each step of the conversion adds half of one at most


def scan(text: bytes, delimiter: bytes, exact: bool) -> tuple[NDArray, NDArray, NDArray]:
    """Return each word's value, and the numbers of line feeds and of delimiters before it.

    A value is what `float` gives if `exact`, or else rounds to the same float32; or it is NaN.
    """
    chars = np.frombuffer(text + b" \0", uint8)  # the blank ends any word, and the NUL any gap
    room = len(text) // 2 + 2
    out = np.empty((3, room), int64)
    plan = Plan(CPU.target, argument_count=2)
    operands = Operand(0, int64, out.shape, (room, 1)), Operand(1, uint8, chars.shape, (1,))
    powers = plan.table(_POWERS, float64)
    plan.launch(scan_words, *operands, powers, ord(delimiter), work=1, exact=exact)
    CPU.load(plan).run([Buffer(out), Buffer(chars)], [0, 0])
    values, lines, fields = out[:, : out[0, -1]]
    return values.view(float64), lines, fields


class _Cursor:
    """A place in the text, which moves on as characters are taken."""

    def __init__(self, k: Builder, text: Array) -> None:
        self._k, self._text, self.place = k, text, k.variable(0)

    def peek(self) -> Value:
        return self._text[self.place.value].to(I64)

    def take(self, choices: str) -> Value:
        """Pass the next character if it is one of some, and return whether it was."""
        char = self.peek()
        found = char.equals(ord(choices[0])) | char.equals(ord(choices[-1]))
        self.place.value += found.to(I64)
        return found

    def take_sign(self) -> Value:
        """Pass any sign, and return whether it was a minus."""
        negative = self.peek().equals(ord("-"))
        self.take("+-")
        return negative

    def take_digits(self, number: Value) -> tuple[Value, Value, Value]:
        """Append digits to a number. Return it, how many there were, and how many did not fit."""
        k, first = self._k, self.place.value
        total = k.variable(number)
        with k.forever():
            digit = self.peek() - ord("0")
            k.leave_if((digit < 0) | (digit > 9) | (total.value >= _FULL))
            total.value = total.value * 10 + digit
            self.place.value += 1
        full = self.place.value
        self.skip(lambda char: (char >= ord("0")) & (char <= ord("9")))
        return total.value, self.place.value - first, self.place.value - full

    def skip(self, wanted: Callable[[Value], Value]) -> None:
        """Pass all the characters of one kind that come next."""
        with self._k.forever():
            self._k.leave_if(~wanted(self.peek()))
            self.place.value += 1


def scan_words(
    k: Builder, out: Array, text: Array, powers: Array, delimiter: Value, *, exact: bool
) -> None:
    """Emit the work of `scan`: a column of `out` for each word, and their count in the last."""

    def is_gap(char: Value) -> Value:
        return char.equals(ord(" ")) | char.equals(delimiter) | ((char >= 9) & (char <= 13))

    cursor = _Cursor(k, text)
    count, lines, fields = k.variable(0), k.variable(0), k.variable(0)
    with k.forever():
        with k.forever():
            char = cursor.peek()
            k.leave_if(~is_gap(char))
            lines.value += char.equals(ord("\n")).to(I64)
            fields.value += char.equals(delimiter).to(I64)
            cursor.place.value += 1
        k.leave_if(cursor.place.value >= text.shape[0] - 1)
        value, sure = _decimal(k, cursor, powers, exact)
        sure &= is_gap(cursor.peek())
        cursor.skip(lambda char: ~is_gap(char))
        column = count.value
        out[0, column] = select(sure, value, math.nan).reinterpret(I64)
        out[1, column], out[2, column] = lines.value, fields.value
        count.value = column + 1
    out[0, out.shape[1] - 1] = count.value


def _decimal(k: Builder, cursor: _Cursor, powers: Array, exact: bool) -> tuple[Value, Value]:
    """Take as much of a number as there is. Return its value, and whether that can be trusted."""
    zero = as_index(0)
    negative = cursor.take_sign()
    whole, whole_digits, whole_dropped = cursor.take_digits(zero)
    cursor.take(".")
    mantissa, decimals, decimals_dropped = cursor.take_digits(whole)
    exponent, sure = k.variable(0), k.variable(whole_digits + decimals > 0)
    with k.when(cursor.take("eE")):
        below_one = cursor.take_sign()
        size, digits, _ = cursor.take_digits(zero)
        exponent.value = select(below_one, -size, size)
        sure.value &= digits > 0
    power = exponent.value + whole_dropped - (decimals - decimals_dropped)
    up, down = (powers[lesser(greater(side, 0), len(_POWERS) - 1)] for side in (power, -power))
    value = mantissa.to(F64) * up / down
    if exact:
        trusted = (mantissa < _EXACT_MANTISSA) & (abs(power) <= _EXACT_POWER)
    else:
        normal = (value > float(_FLOAT32.tiny)) & (value < float(_FLOAT32.max))
        clear_of_tie = abs((value.reinterpret(I64) & _DROPPED_BITS) - _TIE) > _WORST_ULPS
        trusted = (normal & clear_of_tie) | mantissa.equals(0)
    return select(negative, -value, value), sure.value & trusted
