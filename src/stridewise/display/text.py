"""`to_text`: a tensor's values, or a summary of them, as plain text."""

from collections.abc import Iterator, Sequence
from typing import Literal, TypeAlias, get_args

from stridewise.core.errors import ArgumentError
from stridewise.display.gocudnn import gocudnn_text
from stridewise.display.grids import EDGE_ITEMS, GAP, PRECISION, THRESHOLD, Grid, Options, grids_of
from stridewise.display.summary import as_printable, heading, statistics
from stridewise.sparse import SparseTensor
from stridewise.tensors.coercion import TensorLike

Style: TypeAlias = Literal["channels", "pixels", "summary", "gocudnn"]

_LINE_WIDTH = 120
_VECTOR_COLUMNS = 10
_SPACING = "  "


def to_text(
    x: TensorLike | SparseTensor,
    /,
    style: Style = "channels",
    *,
    precision: int = PRECISION,
    threshold: int | None = THRESHOLD,
    edge_items: int = EDGE_ITEMS,
) -> str:
    """Return a tensor of any dtype, on any device, as text.

    Args:
        x: A tensor, dense or sparse, or anything that `asarray` takes.
        style: "channels" (a table for each batch item and channel), "pixels" (a row for each pixel,
            with its channels across), "summary" (one line of statistics) or "gocudnn" (exactly
            what that library prints, which the other options do not change).
        precision: The digits after the point, or the significant digits in a summary.
        threshold: A tensor of more elements is abridged. With None, everything is shown.
        edge_items: The most that an abridged tensor shows from each end of each axis.

    Example:
        >>> print(sw.to_text(sw.asarray([[0.5, 1.0], [1.5, 2.0]]), precision=1))
        float32 (2, 2)
               0    1
        0 |  0.5  1.0
        1 |  1.5  2.0
    """
    if style not in get_args(Style):
        raise ArgumentError(f"style must be one of {', '.join(get_args(Style))}, not {style!r}.")
    options = Options(precision, threshold, edge_items)
    x = as_printable(x)
    if style == "gocudnn":
        return gocudnn_text(x)
    if style == "summary":
        return f"{heading(x)}: {statistics(x, precision)}"
    return "\n".join([heading(x), *_draw(grids_of(x, options, by_pixel=style == "pixels"))])


def _draw(grids: Sequence[Grid]) -> Iterator[str]:
    """Yield the lines of some grids, with the same columns in all."""
    rows = [row for grid in grids for row in grid.rows]
    if not rows:
        return
    columns = grids[0].columns
    if not rows[0].label:  # a vector wraps, and each line says where it starts
        yield from _wrap(columns, rows[0].cells)
        return
    width = max(max(map(len, cells), default=0) for cells in (columns, *(r.cells for r in rows)))
    margin = max(len(row.label) for row in rows)
    across = _fitting(margin, width)
    for grid in grids:
        if grid.title:
            yield f"\n{grid.title}"
        for start in range(0, len(grid.columns), across):
            block = slice(start, start + across)
            yield f"{'':{margin}}  {_spaced(columns[block], width)}"
            for row in grid.rows:
                yield f"{row.label:>{margin}} |{_spaced(row.cells[block], width)}"


def _wrap(indices: Sequence[str], cells: Sequence[str]) -> Iterator[str]:
    """Yield the lines of a vector or of a scalar."""
    width, margin = max(map(len, cells)), max(map(len, indices))
    across = min(_fitting(margin, width), _VECTOR_COLUMNS)
    for start in range(0, len(cells), across):
        label = f"{indices[start]:>{margin}} |" if margin else ""
        yield label + _spaced(cells[start : start + across], width)


def _fitting(margin: int, width: int) -> int:
    return max((_LINE_WIDTH - margin - len(" |")) // (width + len(_SPACING)), 1)


def _spaced(cells: Sequence[str], width: int) -> str:
    return "".join(_SPACING + (cell if cell == GAP else cell.rjust(width)) for cell in cells)
