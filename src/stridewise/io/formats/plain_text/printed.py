"""Arrays as Python prints them: lists, and those of NumPy, PyTorch and Stridewise."""

import re

import numpy as np

from stridewise.core.dtypes import DType, NDArray, bool_
from stridewise.core.errors import FormatError
from stridewise.io.formats import numerals
from stridewise.io.formats.plain_text.headings import NUMBER_START
from stridewise.io.records import checked_dtype

_ITEM = rf"(?:{NUMBER_START}|True|False|np\.)"
_LABEL = r" *+(?:[^\W\d][\w. ]*+[:=] *+)?"  # as in `out: tensor(`
OPENING = rf"{_LABEL}(?:(?:array|[tT]ensor|Array)\((?=\[|{_ITEM})|(?=\[ *+(?:[][]|$|{_ITEM})))"
_CLOSING = re.compile(r"(?:,\s*+[a-z_]+=(?:\([^()]*\)|'[^']*'|[^\s,()]++))*+\)\Z")
_SCALAR = re.compile(r"np\.(?:\w+\(([^()]*)\)|(True|False)_)")
_ELIDED = "was printed with ... for some values. Print it in full, or save it as npy."


def parse(text: str, dtype: DType | None, first_line: int) -> NDArray:
    """Return the one array in a text that starts with `OPENING`."""
    import json  # which importing the file formats must not load

    opening, text = re.split(f"({OPENING})", text, maxsplit=1, flags=re.MULTILINE)[1:]
    text = _SCALAR.sub(r"\1\2", text.rstrip())
    if opening.endswith("("):
        if not (closing := _CLOSING.search(text)):
            raise FormatError(f"line {first_line}: the array is cut short, or more follows it.")
        text = text[: closing.start()]
        if dtype is None and (named := re.search(r"dtype=(?:torch\.)?(\w+)", closing[0])):
            dtype = checked_dtype(named[1])
    numerals.refuse(text, first_line, r"\.\.\.", _ELIDED)
    numerals.refuse(text, first_line, r"[\[,]\s*+,", "lacks a value before a comma.")
    if "," in text:
        numerals.refuse(text, first_line, r"[^][\s,]\s++[^][\s,]", "lacks a comma between values.")
    outline = re.sub(r"[\s,]+", "", re.sub(r"[^][\s,]+", "0", text))  # as in [[00][00]]
    try:
        shape = np.shape(json.loads(re.sub(r"(?<=[0\]])(?=[0\[])", ",", outline)))
    except (ValueError, RecursionError):
        raise FormatError(
            f"line {first_line}: its brackets do not make one array. Its rows differ in length, "
            "it is cut short, or more follows it."
        ) from None
    if dtype is None and re.search("True|False", text):
        dtype = bool_
    text = text.translate(str.maketrans("[],", "   ")).replace("True", "1").replace("False", "0")
    return numerals.read_numbers(text, dtype, first_line).reshape(shape)
