"""Draws each row's ratio over the fastest peer, beside its goal."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from PIL import Image

from benchmarks.results import Row, by_family

_DPI, _WIDTH, _LINE_HEIGHT, _MARGINS = 100, 900, 16, 130  # pixels
_MET, _AHEAD, _BEHIND = "#2a7ab9", "#a9c7df", "#e07b28"
_TICKS = (0.1, 0.2, 0.3, 0.5, 0.7, 1, 1.5, 2, 3, 5, 10, 20, 50)
_LEGEND = [
    Patch(color=_MET, label="goal met"),
    Patch(color=_AHEAD, label="fastest, but short of the goal"),
    Patch(color=_BEHIND, label="slower, and short of the goal"),
    Line2D([], [], color="black", marker="|", markersize=10, linestyle="", label="goal"),
]


def draw(path: Path, rows: list[Row]) -> None:
    """Write a PNG with a bar for each of the rows, which all have a ratio and a goal."""
    lines: list[Row | str] = []
    for family, group in by_family(rows).items():
        lines += [family, *group]
    height = _LINE_HEIGHT * len(lines) + _MARGINS
    figure = Figure((_WIDTH / _DPI, height / _DPI), _DPI, layout="constrained")
    axes = figure.subplots()
    for y, line in enumerate(lines):
        if isinstance(line, Row):
            _bar(axes, y, line)
        else:
            axes.axhline(y - 0.4, color="0.8", linewidth=0.7)
    _ratio_axis(axes, [1, *(x for row in rows for x in (row.ratio, row.goal))])
    _name_axis(axes, lines)
    figure.legend(handles=_LEGEND, loc="outside upper center", ncols=4, frameon=False, fontsize=9)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    # A palette makes the file a third of the size.
    pixels = Image.frombuffer("RGBA", canvas.get_width_height(), canvas.buffer_rgba())
    pixels.convert("RGB").quantize(128).save(path, "PNG", optimize=True)


def _bar(axes: Axes, y: int, row: Row) -> None:
    color = _MET if not row.missed else _AHEAD if row.ratio >= 1 else _BEHIND
    axes.barh(y, row.ratio - 1, left=1, height=0.72, color=color)
    axes.vlines(row.goal, y - 0.5, y + 0.5, color="black", linewidth=1.3)
    note = f"{row.ratio:.2f}  {min(row.peers, key=row.peers.__getitem__)}"
    axes.text(1.01, y, note, transform=axes.get_yaxis_transform(), va="center", fontsize=8.5)


def _ratio_axis(axes: Axes, ratios: list[float]) -> None:
    axes.set_xscale("log")
    axes.set_xticks(_TICKS, [f"{tick:g}" for tick in _TICKS], fontsize=9)
    axes.set_xlim(min(ratios) / 1.15, max(ratios) * 1.15)
    axes.minorticks_off()
    axes.tick_params(axis="x", top=True, labeltop=True)
    axes.set_xlabel("The fastest peer's time over ours (right of 1, Stridewise is faster)")
    axes.axvline(1, color="0.3", linewidth=0.8)
    axes.grid(axis="x", color="0.92")
    axes.set_axisbelow(True)


def _name_axis(axes: Axes, lines: list[Row | str]) -> None:
    names = [line.label if isinstance(line, Row) else line for line in lines]
    axes.set_yticks(range(len(lines)), names, fontsize=8.5)
    for text, line in zip(axes.get_yticklabels(), lines, strict=True):
        if isinstance(line, str):
            text.set(fontweight="bold", fontsize=9.5)
    axes.set_ylim(len(lines) - 0.3, -0.6)
    axes.tick_params(axis="y", length=0)
