"""Text as words that are numbers: finding them, and reading them as a dtype."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import NoReturn

import numpy as np

from stridewise.core.casting import cast_array, silence
from stridewise.core.dtypes import DType, NDArray, float32, float64, kind, uint8
from stridewise.core.errors import FormatError
from stridewise.io import decimals
from stridewise.io.source import quote

UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)

_KERNEL_BYTES = 1 << 16  # for less text than this, nothing is compiled
_BLOCK_BYTES = 1 << 18  # the arrays made from so much text stay in the cache
_EXACT_INTEGERS = 2.0**53


class Block:
    """A stretch of text between two words, and the numbers in it.

    For each, `lines` has its line, and `fields` the number of delimiters before it in the block.
    """

    def __init__(
        self, text: bytes, dtype: DType, first_line: int, delimiter: bytes, compiled: bool
    ) -> None:
        self.text, self._delimiter = text, delimiter
        if compiled:
            exact = dtype == float64 or kind(dtype) != "f"
            values, lines, self.fields = decimals.scan(text, delimiter, exact)
        else:
            lines, self.fields = self._passed(b"\n"), self._passed(delimiter)
            values = np.full(len(lines), np.nan)
        self.lines = lines + first_line
        if (left := np.flatnonzero(np.isnan(values))).size:
            values[left] = self._floats(left.tolist())
        narrow = self._to_floats if kind(dtype) == "f" else self._to_integers
        self.values = silence.copy().run(narrow, values, dtype)

    @cached_property
    def _words(self) -> list[bytes]:
        return self.text.replace(self._delimiter, b" ").split()

    def _passed(self, separator: bytes) -> NDArray:
        """Return how many of one separator come before each word."""
        chars = np.frombuffer(b" " + self.text, uint8)
        gaps = np.isin(chars, list(b" \t\n\r\v\f" + self._delimiter))
        passed: NDArray = np.cumsum(chars[1:] == ord(separator))[gaps[:-1] & ~gaps[1:]]
        return passed

    def _floats(self, indices: list[int]) -> list[float]:
        if b"_" not in self.text:  # which Python allows between digits
            with suppress(ValueError):
                return list(map(float, map(self._words.__getitem__, indices)))
        return list(map(self._careful_float, indices))

    def _careful_float(self, index: int) -> float:
        word = self._words[index].replace(b"nan(ind)", b"nan")  # as Microsoft's C prints it
        try:
            return float(word.replace(b"_", b"?"))
        except ValueError:
            self._reject(index, "is not a number.")

    def _to_floats(self, values: NDArray, dtype: DType) -> NDArray:
        narrow = cast_array(values.astype(float64 if dtype == float64 else float32), dtype)
        for index in np.flatnonzero(~np.isfinite(narrow)).tolist():
            if b"n" not in self._words[index].lower():  # as both nan and inf have
                self._reject(index, f"is too large for {dtype}.")
        return narrow

    def _to_integers(self, values: NDArray, dtype: DType) -> NDArray:
        low, high = (0, 1) if kind(dtype) == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        narrow = values.astype(dtype)  # whatever this makes of a misfit, it is not equal to it
        doubtful = (narrow != values) | (np.abs(values) >= _EXACT_INTEGERS)
        for index in np.flatnonzero(doubtful).tolist():
            word = self._words[index]
            number = int(word) if re.fullmatch(rb"[-+]?[0-9]{1,30}", word) else float(values[index])
            if number % 1 or not low <= number <= high:
                self._reject(index, f"does not fit in {dtype}.")
            narrow[index] = int(number)
        return narrow

    def _reject(self, index: int, fault: str) -> NoReturn:
        word = self._words[index][:40].decode(errors="replace")
        raise FormatError(f"line {self.lines[index]}: {quote(word)} {fault}")


def blocks(text: bytes, dtype: DType, first_line: int, delimiter: bytes = b" ") -> Iterator[Block]:
    """Read the numbers between blanks and delimiters. Integers must be whole, and all must fit."""
    if kind(dtype) == "c":
        raise FormatError(f"text holds real numbers, not {dtype}.")
    boundary = re.compile(rb"[\s%s]" % re.escape(delimiter))
    start = 0
    while start < len(text):
        cut = boundary.search(text, start + _BLOCK_BYTES)
        end = cut.end() if cut else len(text)
        block = Block(text[start:end], dtype, first_line, delimiter, len(text) >= _KERNEL_BYTES)
        yield block
        start, first_line = end, first_line + count_byte(block.text, b"\n")


def read_numbers(text: bytes, dtype: DType, first_line: int) -> NDArray:
    """Return the numbers between blanks."""
    found = [block.values for block in blocks(text, dtype, first_line)]
    return np.concatenate([np.empty(0, dtype), *found])


def count_byte(text: bytes, byte: bytes) -> int:
    """Return `text.count(byte)`, several times as fast."""
    return int(np.count_nonzero(np.frombuffer(text, uint8) == ord(byte)))


def count_words(text: bytes) -> int:
    """Return the number of words between blanks."""
    chars, count = np.frombuffer(b" " + text, uint8), 0
    for start in range(0, len(text), _BLOCK_BYTES):
        part = chars[start : start + _BLOCK_BYTES + 1]
        solid = (part != ord(" ")) & (part - 9 > 4)  # tab to carriage return are 9 to 13
        count += int(np.count_nonzero(solid[1:] > solid[:-1]))
    return count


def as_utf8(text: bytes) -> bytes:
    """Return text without its byte order mark. PowerShell's redirections write UTF-16."""
    if text.startswith(UTF16_MARKS):
        return text.decode("utf-16", "replace").encode()
    return text.removeprefix(codecs.BOM_UTF8)
