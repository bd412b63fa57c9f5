"""The parts of a docstring in Google's style."""

import inspect
import re
import textwrap
from typing import Any


def sections(value: Any) -> dict[str, str]:
    """Return the text under each heading, such as "Args". What precedes them all is under ""."""
    parts = re.split(r"(?m)^(Args|Returns|Raises|Example):\n", inspect.cleandoc(value.__doc__))
    texts = (textwrap.dedent(text).strip() for text in parts[::2])
    return dict(zip(["", *parts[1::2]], texts, strict=True))


def arguments(value: Any) -> dict[str, str]:
    """Return what "Args" says of each parameter. Several may share a line, as in "x1, x2: ..."."""
    unwrapped = re.sub(r"\n +", " ", sections(value).get("Args", ""))
    return dict(line.split(": ", 1) for line in unwrapped.splitlines())
