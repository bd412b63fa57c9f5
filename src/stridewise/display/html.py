"""`to_html`: a tensor as a fragment of HTML, which is what notebooks show."""

from collections.abc import Sequence
from html import escape
from typing import Literal

from stridewise.core.errors import ArgumentError
from stridewise.display.grids import EDGE_ITEMS, PRECISION, THRESHOLD, Grid, Options, grids_of
from stridewise.display.summary import as_printable, heading, statistics
from stridewise.sparse import SparseTensor
from stridewise.tensors.coercion import TensorLike

_MOST_SUMMARISED = 1 << 24  # elements; a notebook asks for HTML unbidden, and must not stall
_CLASSES = "stridewise tex2jax_ignore mathjax_ignore"  # or a name with dollars becomes a formula
# Inline and without colours, so that it survives sanitisers and suits light and dark themes.
_FRAME = "font-family:monospace;font-size:0.9em"
_SHELF = "display:flex;flex-wrap:wrap;align-items:center;gap:0.5em 2em;overflow-x:auto"
_TABLE = "text-align:right;white-space:nowrap;border-spacing:0.8em 0;margin:0"


def to_html(
    x: TensorLike | SparseTensor,
    /,
    style: Literal["channels", "pixels"] = "channels",
    *,
    precision: int = PRECISION,
    threshold: int | None = THRESHOLD,
    edge_items: int = EDGE_ITEMS,
) -> str:
    """Return a summary and tables of values as HTML that needs no script or style sheet.

    The statistics are left out above 2 ** 24 elements.

    Args:
        x: A tensor, dense or sparse, or anything that `asarray` takes.
        style: "channels" (a table for each batch item and channel), or "pixels" (a row for each
            pixel, with its channels across).
        precision: The digits after the point.
        threshold: A tensor of more elements is abridged. With None, everything is shown.
        edge_items: The most that an abridged tensor shows from each end of each axis.

    Example:
        >>> sw.to_html(sw.zeros((1, 3, 2, 2))).count("</table>")
        3
    """
    if style not in ("channels", "pixels"):
        raise ArgumentError(f"style must be channels or pixels, not {style!r}.")
    options = Options(precision, threshold, edge_items)
    x = as_printable(x)
    parts = [f"<div><b>{escape(heading(x))}</b></div>"]
    if (x.nnz if isinstance(x, SparseTensor) else x.size) <= _MOST_SUMMARISED:
        parts.append(f'<div style="white-space:pre-wrap">{escape(statistics(x, precision))}</div>')
    tables = "".join(map(_table, grids_of(x, options, by_pixel=style == "pixels")))
    parts.append(f'<div style="{_SHELF}">{tables}</div>')
    return f'<div class="{_CLASSES}" style="{_FRAME}">{"".join(parts)}</div>'


def _table(grid: Grid) -> str:
    if not grid.rows:
        return f"<div>{grid.title}</div>"
    caption = f"<caption>{grid.title}</caption>" if grid.title else ""
    head = f"<thead>{_row('', grid.columns, 'th')}</thead>" if any(grid.columns) else ""
    body = "".join(_row(row.label, row.cells, "td") for row in grid.rows)
    return f'<table style="{_TABLE}">{caption}{head}<tbody>{body}</tbody></table>'


def _row(label: str, cells: Sequence[str], tag: str) -> str:
    return f"<tr><th>{label}</th>{''.join(f'<{tag}>{cell}</{tag}>' for cell in cells)}</tr>"
