"""The lines of a text that may be passed over: comments, and headings with no value in them."""

import re

from stridewise.core.errors import FormatError
from stridewise.io.input_file import quote

NUMBER_START = r"[-+]?(?:\.?\d|(?i:nan|inf|infinity)\b)"

_NUMBER = r"[-+]?\.?\d[\d.]*+(?:[eE][-+]?\d+)?"
# What follows the # that a spreadsheet puts in place of a value: ########, #DIV/0!, #N/A, #NV.
_BAD_CELL = r"(?:##++|(?![\d.+-])[^\sa-z,;|#]{2,}+)(?= *+(?:[,;|\t\n]|$)| ++[-+.\d#])"
_COMMENT = re.compile(rf"#(?<!\S#)(?!{_BAD_CELL}).*")
_FIELD = re.compile(r'"[^"]*"|[^,;|\t"]+')
_DATE = re.compile(r"\b(?:\d{4}-\d\d-\d\dT?|\d\d?[./]\d\d?[./]\d{4}|\d\d?:\d\d(?::[\d.]+)?)")
_VALUE = re.compile(
    r"^[\W_]*+(?:\d|(?i:nan|inf|infinity)\W*$)"  # as in <0.1 and $5
    rf"|[=:<>~][ (\[{{]*+{_NUMBER}"  # as in output=1.5
    rf"|[\s(\[{{][-+]?(?:\d*+\.\d++(?!\.\d)|\d++[eE][-+]?\d)"  # a float
    rf"|\s{_NUMBER} ++{_NUMBER}"  # a row
)
_NO_NAME = re.compile(
    rf"[\W\d_]*|#{_BAD_CELL}|<.*|(?i:n[./]?[ad]\.?|null|none|missing|true|false|nan|-?inf)"
)
_ONE_NUMBER = re.compile(r'[\s"|]*+[^\s,;|"]*+(?:,\d++(?:[eE][-+]?\d+)?)?[\s",;|]*+')
_RULE = re.compile(r"[\s|+:]*+[-=_*~]{3}[-=_*~\s|+:]*+")


def without_comments(text: str) -> str:
    """Return the same lines, less what follows a # that starts a word."""
    return _COMMENT.sub("", re.sub(r"\n[ \t]++#", "\n#", text)) if "#" in text else text


def count_names(head: str, first_row: str) -> int:
    """Return the number of names in the last heading of `head`. Raise if a value could be lost."""
    one_column = _ONE_NUMBER.fullmatch(first_row)
    is_narrow = one_column or re.fullmatch(r" *+[^\s,;|]++ ++[^\s,;|]++ *+", first_row)
    # A row of empty cells is only padding above a heading, or below a title that is padded too.
    names, is_padded, doubt, above = 0, False, None, list[str]()
    for number, line in enumerate(head.split("\n"), 1):
        is_blank = not line.strip(" " if "\t" in first_row else None)
        is_banner = not one_column and re.fullmatch("#+ *", line)  # one cell is too few for a row
        if is_blank or is_banner or _RULE.fullmatch(line):
            above = []
            continue
        undated = _DATE.sub("date", line)
        fields = [field for cell in _FIELD.findall(undated) if (field := cell.strip('" '))]
        is_labelled_row = is_narrow and re.fullmatch(r"[^,;|\t]* [-+]?\d+ *", undated)  # "output 7"
        is_named = not all(map(_NO_NAME.fullmatch, " ".join(fields).split()))
        # A word under each name, such as ERR, could be a unit, or stand for a value.
        is_row = len(fields) == len(above) and (
            names > 1 or (one_column and not re.search("[ =]", "".join(above + fields)))
        )
        if is_named and not (is_row or is_labelled_row or any(map(_VALUE.search, fields))):
            names, is_padded, doubt = len(fields), len(fields) == 1 and line[-1] in ",;\t", None
            above = fields
        elif fields or not is_padded:
            doubt = number, line
            if fields:
                break
    if doubt:
        raise FormatError(
            f"line {doubt[0]}: {quote(doubt[1][:60])} is neither a row of numbers nor a heading. "
            f"Write nan for a missing value, or pass over it: skip_lines={doubt[0]} (--skip-lines)."
        )
    return names
