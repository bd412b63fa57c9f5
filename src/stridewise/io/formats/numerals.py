"""Text as words that are numbers, which NumPy parses and we check against their dtype."""

import re
from contextlib import suppress
from decimal import Decimal
from functools import partial

import numpy as np

from stridewise.core.casting import cast_array, silence
from stridewise.core.dtypes import DType, NDArray, float32, float64, int64, kind
from stridewise.core.errors import FormatError
from stridewise.io.input_file import quote

_BLOCK = re.compile(r"\S.{0,65536}\S*", re.DOTALL)  # little enough to search word by word
_C_SUFFIX = re.compile(r"(?<![\w.])((?:\d*\.\d*|\d+(?=e))(?:e[-+]?\d+)?)f\b", re.IGNORECASE)
_WHOLE_DIGIT = 0.49  # an error from which a digit before the point can change
_EXACT_INTEGERS = 2.0**53  # beyond this, float64 skips some

_load = partial(np.loadtxt, comments=None, ndmin=1)


def decoded(data: bytes) -> str:
    """Return UTF-8 as text, or UTF-16 that has its byte order mark. Other bytes become U+FFFD."""
    import webencodings  # the other formats do without it

    text: str = webencodings.decode(data, webencodings.UTF8)[0]
    return text


def read_numbers(
    text: str, dtype: DType | None, first_line: int, *, every_digit: bool = False
) -> NDArray:
    """Return the numbers between blanks. Integers must be whole, and all must fit."""
    if dtype is None and has_floats(text):
        return silence.copy().run(_narrowed, read_numbers(text, float64, first_line), every_digit)
    dtype = int64 if dtype is None else dtype
    if kind(dtype) == "c":
        raise FormatError(f"text holds real numbers, not {dtype}.")
    parts = [np.empty(0, dtype)]
    for block in _BLOCK.finditer(text):
        try:
            parts.append(_parse(block[0], dtype))
        except FormatError:
            _blame(block[0], dtype, first_line + text.count("\n", 0, block.start()))
            raise
    return np.concatenate(parts)


def has_floats(text: str) -> bool:
    """Whether any number has a point or an exponent, or is nan or inf."""
    return any(letter in text for letter in ".eEnN")


def refuse(text: str, first_line: int, pattern: str, fault: str) -> None:
    """Raise if a pattern occurs, and name its line. A line feed stands before the first too."""
    if found := re.search(pattern, f"\n{text}"):
        line = first_line + text.count("\n", 0, found.start())
        raise FormatError(f"line {line} {fault}")


def _parse(text: str, dtype: DType) -> NDArray:
    line = text.replace("\n", " ").replace("\r", " ").lower()
    if kind(dtype) in "iu":
        with suppress(ValueError):  # they may be written as floats
            return _load([line], dtype)
    if "f" in line:
        line = _C_SUFFIX.sub(r"\1", line)
    try:
        wide = _load([line.replace("nan(ind)", "nan")], float64)  # as Microsoft's C prints it
    except ValueError:
        raise FormatError("is not UTF-8." if "\ufffd" in line else "is not a number.") from None
    values = silence.copy().run(cast_array, wide, dtype)
    if kind(dtype) == "f":
        fits = np.isfinite(values).all() or (
            (np.isinf(values).sum(), np.isnan(values).sum())
            == (line.count("inf"), line.count("nan"))
        )
    else:
        if np.isfinite(wide).all() and np.abs(wide).max() >= _EXACT_INTEGERS:
            wide = np.array([Decimal(word) for word in line.split()])
            with suppress(OverflowError):
                values = wide.astype(dtype)
        fits = (values == wide).all()
    if not fits:
        raise FormatError(f"does not fit in {dtype}.")
    return values


def _blame(text: str, dtype: DType, first_line: int) -> None:
    for number, line in enumerate(text.split("\n"), first_line):
        for word in line.split():
            try:
                _parse(word, dtype)
            except FormatError as fault:
                raise FormatError(f"line {number}: {quote(word[:40])} {fault}") from None


def _narrowed(wide: NDArray, every_digit: bool) -> NDArray:
    """Return float32, unless that would change a written digit before the point, or underflow."""
    narrow = wide.astype(float32)
    errors = np.abs(wide - narrow)
    slight = 0 if every_digit else np.minimum(np.abs(wide) * np.finfo(float32).eps, _WHOLE_DIGIT)
    grave = errors > slight
    # The digits of 1.2345679e+10 end above the place that rounding changes, so they are kept.
    digits = wide[grave] / 10 ** np.floor(np.log10(errors[grave]) + 1.000001)
    kept = np.isfinite(errors[grave]) & np.isclose(digits, np.rint(digits), rtol=1e-14, atol=0)
    return narrow if kept.all() else wide
