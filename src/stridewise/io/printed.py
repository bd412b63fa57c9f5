"""Arrays as Python prints them: lists, and those of NumPy, PyTorch and Stridewise."""

import re
from typing import NamedTuple

from stridewise.core.dtypes import DType, bool_
from stridewise.core.errors import FormatError
from stridewise.core.shapes import Shape
from stridewise.io.headings import NUMBER_START
from stridewise.io.records import checked_dtype, checked_shape

_FIRST_ITEM = rf"(?:{NUMBER_START}|True|False|np\.)"
# Any label, as in `out: tensor(`, and then what is no heading, as `[mm]` is.
OPENING = (
    r" *+(?:[^\W\d][\w. ]*+[:=] *+)?"
    rf"(?:(?:array|[tT]ensor|Array)\((?=\[|{_FIRST_ITEM})|(?=\[ *+(?:[][]|$|{_FIRST_ITEM})))"
)
_CLOSING = re.compile(r",\s*+[a-z_]+=")
_OPTIONS = re.compile(r"(?:,\s*+[a-z_]+=(?:\([^()]*\)|'[^']*'|[^\s,()]++))*+\)")
_DTYPE = re.compile(r"dtype=(?:torch\.)?(\w+)")
_SCALAR = re.compile(r"np\.(?:\w+\(([^()]*)\)|(True|False)_)")
_WORD = re.compile(r"[^][\s,]+")


class Printed(NamedTuple):
    """An array's values, with blanks between them and on their own lines, and what it says."""

    words: str
    shape: Shape
    dtype: DType | None


def parse(text: str, first_line: int) -> Printed:
    """Return the one array in a text that starts with `OPENING`."""

    def refuse(pattern: str, fault: str) -> None:
        if found := re.search(pattern, body):
            line = first_line + body.count("\n", 0, found.start())
            raise FormatError(f"line {line}: {fault}")

    opening = re.match(OPENING, text, re.MULTILINE)
    assert opening is not None
    body, options = _SCALAR.sub(r"\1\2", text[opening.end() :].rstrip()), ""
    if opening[0].endswith("("):
        cut = closing.start() if (closing := _CLOSING.search(body)) else len(body) - 1
        body, options = body[:cut], body[cut:]
        if not _OPTIONS.fullmatch(options):
            raise FormatError(f"line {first_line}: the array is cut short, or more follows it.")
    refuse(
        r"\.\.\.",
        "the array was printed with ... in place of some values. Print it in full, as after "
        "set_printoptions(threshold=sys.maxsize), or save it as npy.",
    )
    refuse(r"[\[,]\s*+,", "a value is missing before a comma.")
    if "," in body:
        refuse(r"[^][\s,]\s++[^][\s,]", "commas part some values, and only blanks part others.")
    shape = _shape(re.sub(r"[\s,]+", "", _WORD.sub("0", body)), first_line)
    words = body.translate(str.maketrans("[],", "   ")).replace("True", "1").replace("False", "0")
    if named := _DTYPE.search(options):
        return Printed(words, shape, checked_dtype(named[1]))
    return Printed(words, shape, bool_ if "True" in body or "False" in body else None)


def _shape(outline: str, first_line: int) -> Shape:
    """Return the shape of brackets in which a 0 stands for each value, as in `[[00][00]]`."""
    rank = len(checked_shape([1] * (len(outline) - len(outline.lstrip("[")))))
    shape: Shape = ()
    item = "0"
    for depth in range(1, rank + 1):  # from the innermost, by the first list of each depth
        start = rank - depth + 1
        end = outline.find("]" * depth) + depth - 1
        shape = (max(end - start, 0) // len(item), *shape)
        item = f"[{item * shape[0]}]"
    if "0" not in outline:
        raise FormatError("it holds no numbers.")
    if item != outline:
        raise FormatError(
            f"line {first_line}: its brackets do not make one array. Its rows differ in length, "
            "it is cut short, or more follows it."
        )
    return shape
