"""Plain columns, which read the same on a terminal and through `grep` or `cut`."""

import unicodedata
from collections.abc import Collection, Sequence

from stridewise.cli.terminal import say
from stridewise.display.escaping import printable

_WIDEST_PADDING = 60  # one very long name must not push every row's columns out of sight


def say_table(rows: Sequence[Sequence[object]], *, right: Collection[int] = ()) -> None:
    """Write rows in aligned columns, those numbered in `right` flush right. Nothing is cut."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [min(max(map(_width, column)), _WIDEST_PADDING) for column in zip(*cells, strict=True)]

    def padded(column: int, cell: str) -> str:
        gap = " " * (widths[column] - _width(cell))
        return gap + cell if column in right else cell + gap

    say("\n".join("  ".join(map(padded, range(len(row)), row)).rstrip() for row in cells))


def _width(text: str) -> int:
    """Return how many columns of a terminal `text` takes."""
    if text.isascii():
        return len(text)
    spacing = [c for c in text if not unicodedata.combining(c)]
    return len(spacing) + sum(unicodedata.east_asian_width(c) in "WF" for c in spacing)


def byte_size(count: int) -> str:
    """Return a number of bytes as people write it: "512 B", "1.5 MiB"."""
    units = ("B", "KiB", "MiB", "GiB", "TiB")
    power = min(max(count.bit_length() - 1, 0) // 10, len(units) - 1)
    return f"{count / 1024**power:.1f} {units[power]}" if power else f"{count} B"


def counted(count: int, noun: str) -> str:
    """Return "1 tensor" or "2 tensors"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
