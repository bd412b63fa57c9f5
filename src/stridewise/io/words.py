"""Text as words that are numbers: finding them, and reading them as a dtype."""

import codecs
import re
from collections.abc import Iterator
from typing import NamedTuple, NoReturn

import numpy as np

from stridewise.core.casting import cast_array, silence
from stridewise.core.dtypes import DType, NDArray, float32, float64, kind, uint8
from stridewise.core.errors import FormatError
from stridewise.io import decimals
from stridewise.io.source import quote

BLANKS = b" \t\n\r\v\f"
UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)

_BLOCK_BYTES = 1 << 17  # the arrays made from so much text stay in the cache
_EXACT_INTEGERS = 2.0**53
_IS_BLANK = np.isin(np.arange(256), list(BLANKS))


class Words(NamedTuple):
    """The words in a block of text, which is cut between two of them."""

    text: bytes  # the block, with a blank before it and many after
    gaps: NDArray  # the places of all separators
    before: NDArray  # for each word, which of `gaps` comes just before it
    starts: NDArray
    lengths: NDArray
    first_line: int

    def passed(self, separator: bytes) -> NDArray:
        """Return how many of one separator lie before each word of the block, and in all."""
        totals = np.cumsum(np.frombuffer(self.text, uint8)[self.gaps] == ord(separator))
        return np.append(totals[self.before], totals[-1])

    def word(self, index: int) -> bytes:
        """Return one word."""
        start = self.starts[index]
        return self.text[start : start + self.lengths[index]]

    def reject(self, index: int, fault: str) -> NoReturn:
        """Raise an error that shows one word and its line."""
        line = self.first_line + self.text.count(b"\n", 0, self.starts[index])
        word = self.word(index)[:40].decode(errors="replace")
        raise FormatError(f"line {line}: {quote(word)} {fault}")


def as_utf8(text: bytes) -> bytes:
    """Return text without its byte order mark. PowerShell's redirections write UTF-16."""
    if text.startswith(UTF16_MARKS):
        return text.decode("utf-16", "replace").encode()
    return text.removeprefix(codecs.BOM_UTF8)


def split(text: bytes, first_line: int, delimiter: bytes = b" ") -> Iterator[Words]:
    """Yield the words between blanks and delimiters, a block at a time."""
    boundary = re.compile(b"[%s]" % re.escape(BLANKS + delimiter))
    start, whole = 0, memoryview(text)
    while start < len(text):
        cut = boundary.search(text, start + _BLOCK_BYTES)
        end = cut.end() if cut else len(text)
        block = b"".join((b" ", whole[start:end], b" " * decimals.WIDEST))
        chars = np.frombuffer(block, uint8)
        gaps = np.flatnonzero((chars <= ord(" ")) | (chars == ord(delimiter)))
        marks = chars[gaps]
        gaps = gaps[_IS_BLANK.take(marks) | (marks == ord(delimiter))]  # a NUL is damage
        lengths = np.diff(gaps) - 1
        before = np.flatnonzero(lengths != 0)
        yield Words(block, gaps, before, gaps[before] + 1, lengths[before], first_line)
        start, first_line = end, first_line + int(np.count_nonzero(marks == ord("\n")))


def count_words(text: bytes) -> int:
    """Return the number of words between blanks."""
    solid = np.frombuffer(text, uint8) > ord(" ")
    return int(np.count_nonzero(solid[1:] > solid[:-1]) + solid[:1].sum())


def read_numbers(text: bytes, dtype: DType, first_line: int) -> NDArray:
    """Return the numbers between blanks."""
    blocks = [numbers(words, dtype) for words in split(text, first_line)]
    return np.concatenate([np.empty(0, dtype), *blocks])


def numbers(words: Words, dtype: DType) -> NDArray:
    """Return words as numbers. Integers must be whole and fit, and floats must not overflow."""
    if kind(dtype) == "c":
        raise FormatError(f"text holds real numbers, not {dtype}.")
    if not words.starts.size:
        return np.empty(0, dtype)
    exact = dtype == float64 or kind(dtype) != "f"
    values, sure = decimals.convert(words.text, words.starts, words.lengths, exact)
    others = np.flatnonzero(~sure)
    values[others] = _one_by_one(words, others)
    narrow = _to_floats if kind(dtype) == "f" else _to_integers
    return silence.copy().run(narrow, words, values, dtype)


def _one_by_one(words: Words, indices: NDArray) -> list[float]:
    starts = words.starts[indices]
    spans = map(slice, starts.tolist(), (starts + words.lengths[indices]).tolist())
    texts = list(map(words.text.__getitem__, spans))
    try:
        if b"_" not in words.text:  # which Python allows between digits
            return list(map(float, texts))
    except ValueError:
        pass
    return [_careful_float(words, index) for index in indices]


def _careful_float(words: Words, index: int) -> float:
    word = words.word(index).lower().removesuffix(b"(ind)")  # Microsoft's C prints "-nan(ind)"
    try:
        return float(word.replace(b"_", b"?"))
    except ValueError:
        words.reject(index, "is not a number.")


def _to_floats(words: Words, values: NDArray, dtype: DType) -> NDArray:
    narrow = values if dtype == float64 else cast_array(values.astype(float32), dtype)
    for index in np.flatnonzero(~np.isfinite(narrow)):
        if b"n" not in words.word(index).lower():
            words.reject(index, f"is too large for {dtype}.")
    return narrow


def _to_integers(words: Words, values: NDArray, dtype: DType) -> NDArray:
    narrow = cast_array(values, dtype)
    for index in np.flatnonzero((narrow != values) | (np.abs(values) >= _EXACT_INTEGERS)):
        word = words.word(index)
        number = int(word) if re.fullmatch(rb"[-+]?[0-9]{1,30}", word) else float(values[index])
        if (
            kind(dtype) == "b"
            or number % 1
            or not np.iinfo(dtype).min <= number <= np.iinfo(dtype).max
        ):
            words.reject(index, f"does not fit in {dtype}.")
        narrow[index] = int(number)
    return narrow
