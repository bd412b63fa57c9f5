"""Blocked layouts of activations, which split the channels into blocks of a few lanes."""

import re
from typing import NamedTuple

from stridewise.core.errors import LayoutError

# MegEngine's names whose digits are not simply the block size, or whose letters are no order.
_ALIASES = {"NCHW44": "NCHW4", "NCHW88": "NCHW8", "NHWCD4": "NHCW4"}


class BlockedLayout(NamedTuple):
    """Memory is the axes (N, C / lanes, H, W) in `order`, and then the lanes."""

    order: tuple[int, ...]
    lanes: int


def parse_blocked(name: object) -> BlockedLayout | None:
    """Read a name such as NCHW8c, NCHW4 or CHWN4; return None for any layout without blocks."""
    if not isinstance(name, str) or not re.search(r"\d", name):
        return None
    spelling = _ALIASES.get(name.upper(), name.upper())
    match = re.fullmatch(r"([NCHW]{4})([1-9][0-9]{0,5})C?", spelling)
    if match is None or len(set(match[1])) != 4:
        raise LayoutError(
            f"{name!r} is not a blocked layout. Use NCHW<k>c for any k, NCHW4, NCHW8, NCHW32, "
            "NCHW64, NCHW44, NCHW88, CHWN4 or NHWCD4."
        )
    return BlockedLayout(tuple("NCHW".index(letter) for letter in match[1]), int(match[2]))
