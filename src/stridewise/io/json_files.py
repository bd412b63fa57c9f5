"""What the formats written in JSON share. json is imported where it is used."""

import re
from typing import Any

from stridewise.core.errors import FormatError
from stridewise.io.input_file import quote


def opens_with(pattern: str, head: bytes) -> bool:
    """Whether JSON starts with a pattern, which is written without the blanks between tokens."""
    import json

    text = head.decode(json.detect_encoding(head), "replace").lstrip()
    return text.startswith(("[", "{")) and re.match(pattern, "".join(text.split())) is not None


def parse_json(text: bytes | str, what: str) -> Any:
    """Return what some JSON holds. A repeated key, which would hide a tensor, is an error."""
    import json

    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise FormatError(f"its {what} is damaged: {error}.") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"{quote(key)} appears twice")
        found[key] = value
    return found
