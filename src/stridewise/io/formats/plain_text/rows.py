"""Rows of numbers: their delimiter, what their commas mean, and that no field is missing."""

import csv
import re

from stridewise.core.errors import FormatError
from stridewise.core.shapes import Shape
from stridewise.io.formats.numerals import has_floats, refuse

_EMPTY = "has an empty field. Write nan for a missing value."
_SEVERAL = "has a field with several numbers, or with grouped digits."
_IN_DOUBT = (
    "has a comma or a point that could mark decimals, thousands or columns. Say what commas mark "
    'with comma="decimal", "thousands" or "columns" (--comma).'
)
_GROUPED = {mark: rf"(?<![\d.,])[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+(?!\d)" for mark in ".,"}
_DIGITS = rf"(?:{_GROUPED[',']}(?:\.\d+)?|{_GROUPED['.']},\d+|\d++(?:[.,]\d+)?(?:[eE][-+]?\d+)?)"
_ONE_COLUMN = re.compile(rf"(?:\s*+[-+]?{_DIGITS}(?!\S))++\s*+")
_NOT_INTEGERS = re.compile(r"-0,|,0\d|[.eE]")
_NOT_THOUSANDS = r"[{0}](?:(?!\d\d\d(?![\deE]))|(?<=\b0.)|(?<=\d\d\d\d.))"


class Rows:
    """The rows of a text, under a heading with so many names. `comma` is the user's choice."""

    def __init__(self, text: str, first_line: int, names: int, comma: str | None) -> None:
        self._text, self._first_line = text, first_line
        self._delimiter = "," if comma == "columns" else self._find_delimiter(names, comma)
        # Those who write semicolons often group digits with points, as in 20;5.000.
        if self._delimiter == ";" and comma is None and not self._has_decimal("."):
            self._refuse(r"\.", _IN_DOUBT, when=bool(re.search(r"(?<![\d.])\d++(?!\.)", text)))
        if '"' in text:
            self._unquote()
        if self._delimiter != ",":
            self._settle_commas(comma)
        self._refuse(r"\d[^\S\0-\x7f]\d", _SEVERAL, when=not text.isascii())
        if self._delimiter != " ":
            self._check_fields(names)
        self.words = self._text.replace(self._delimiter, " ")

    def shape(self, size: int) -> Shape:
        """Return rows by columns, or one size if either is 1, as `numpy.loadtxt` does."""
        if " " not in self.words or "\n" not in self.words.strip():
            return (size,)
        counts = [len(line.split()) for line in self.words.split("\n")]
        for number, count in enumerate(counts, self._first_line):
            if count not in (0, counts[0]):
                raise FormatError(
                    f"line {number} has {count} numbers, but line {self._first_line} has "
                    f"{counts[0]}. If lines are not rows, give the shape with spec=."
                )
        return (size // counts[0], counts[0]) if counts[0] > 1 else (size,)

    def refuse_numbered_heading(self) -> None:
        """Raise if the first row could be pandas' 0, 1, 2. We never write integers above floats."""
        row, _, rest = self.words.partition("\n")
        is_count = all(word == str(place) for place, word in enumerate(row.split()))
        if is_count and has_floats(rest):
            # Above one column, 0 is a value if others are whole too: pandas would write 2.0.
            self._refuse(
                "^",
                "could be values, or the numbers that pandas gives to columns. Pass over it with "
                f"skip_lines={self._first_line} (--skip-lines), or keep it with skip_lines=0.",
                when=row.strip() != "0" or not re.search(r"(?m)^ *+[-+]?\d++ *+$", rest),
            )

    def _find_delimiter(self, names: int, comma: str | None) -> str:
        text, row = self._text, self._text.partition("\n")[0]
        if mark := next((mark for mark in ";|" if mark in row), None):
            return mark
        if '"' in text and re.search(r'",|,"', text):
            return ","
        if comma is None and "," in row and not re.search(r"[^\s,]\s++[^\s,]", row):
            if not _ONE_COLUMN.fullmatch(text):
                return ","
            # Each row could be one number. A lone name speaks for that, as does -0,75 or 1,05.
            signs = 0 if names > 1 else names + bool(_NOT_INTEGERS.search(text))
            self._refuse(",", _IN_DOUBT, when=signs == 1 or "\t" in text)
            return " " if signs else ","
        return "\t" if "\t" in text and re.search(r"\t *+\S|\t(?<=\S\t)", text) else " "

    def _unquote(self) -> None:
        """Part the fields with semicolons, since a quoted number may have a comma in it."""
        rows, mark = [], self._delimiter
        for number, line in enumerate(self._text.split("\n"), self._first_line):
            row = csv.reader([line.strip(" ")], delimiter=mark, skipinitialspace=True, strict=True)
            try:
                rows.append("".join(f"{field};" for field in next(row)))
            except csv.Error as error:
                raise FormatError(f"line {number}: {error}.") from None
        self._text, self._delimiter = "\n".join(rows), ";"

    def _has_decimal(self, mark: str) -> bool:
        return re.search(_NOT_THOUSANDS.format(mark), self._text) is not None

    def _settle_commas(self, comma: str | None) -> None:
        if mark := {"decimal": ".", "thousands": ","}.get(comma or ""):
            self._text = re.sub(_GROUPED[mark], lambda n: n[0].replace(mark, ""), self._text)
            self._refuse(f"[{mark}]", f"has a {mark!r} that does not mark thousands.")
        elif "," in self._text:
            self._refuse(",", _IN_DOUBT, when="." in self._text or not self._has_decimal(","))
        self._refuse(r",(?!\d)", "has a comma that marks no decimals.")
        self._text = self._text.replace(",", ".")

    def _check_fields(self, names: int) -> None:
        """Raise unless each field has one number. A row may end with delimiters."""
        row, mark = self._text.partition("\n")[0], self._delimiter
        pad, filled = rf"[^\S\n{mark}]*+", len(row.replace(mark, " ").split())
        self._refuse("^", _EMPTY, when=filled < names == row.count(mark) + 1)
        if margin := re.match(r"(?: *+\t)+", row):  # tabs may indent the rows, but then all alike
            self._refuse(rf"\n(?!{margin[0]}{pad}\S|{pad}(?:\n|$))", _EMPTY, when=mark == "\t")
            self._text = self._text[margin.end() :].replace(f"\n{margin[0]}", "\n")
        self._refuse(rf"\n{pad}[{mark}]", _EMPTY)
        self._refuse(rf"[{mark}]{pad}[{mark}]{pad}[^\s{mark}]", _EMPTY)
        if mark != "\t":
            self._refuse(rf" (?<=[^\s{mark}] ){pad}[^\s{mark}]", _SEVERAL)
        elif re.search(r"\t *+\S", self._text):
            self._refuse(r" (?<=\d )\d{3}\b", _SEVERAL)

    def _refuse(self, pattern: str, fault: str, *, when: bool = True) -> None:
        if when:
            refuse(self._text, self._first_line, pattern, fault)
