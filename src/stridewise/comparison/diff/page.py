"""An outcome as one web page, which has no script and fetches nothing."""

from collections.abc import Iterator
from importlib.resources import files
from math import ceil, floor, isfinite

import numpy as np

from stridewise.comparison.diff import rendering
from stridewise.comparison.diff.pictures import pictures
from stridewise.comparison.diff.run import Outcome
from stridewise.comparison.diff.verdicts import Verdict, read_values
from stridewise.display.figures import Axis, Chart
from stridewise.display.markup import Markup, tag

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_CHART = 1080, 300  # pixels
_DECADE = 10  # dB, to which the chart's ends are rounded
_HEADROOM = 0.15  # of the chart's height, between the highest SQNR and tensors that are equal
_MASKED = 40  # dB that only a mask adds
_CROWDED = 150  # tensors, beyond which their dots must be small
_LONGEST_LABEL = 40  # characters of a name in the chart
_NUMBERS = ("dB", "cosine")  # columns that are set to the right


def page(outcome: Outcome, reference: str, other: str) -> str:
    """Return the page for two dumps that are called so."""
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("title", f"{other} against {reference}"),
        tag("style", Markup(files(__package__).joinpath("page.css").read_text("utf-8"))),
    )
    with np.errstate(all="ignore"):
        body = tag(
            "body",
            _header(outcome, reference, other),
            tag("pre", *(tag("span", line) for line in rendering.lines(outcome, other))),
            *_along_the_network(outcome),
            *_first_bad(outcome),
            _table(outcome),
        )
    return f"<!DOCTYPE html>\n{tag('html', head, body, lang='en')}\n"


def _header(outcome: Outcome, reference: str, other: str) -> Markup:
    passed = sum(verdict.ok for verdict in outcome.judged)
    counts = {
        "good": (passed, "match"),
        "bad": (len(outcome.judged) - passed, "differ"),
        "absent": (len(outcome.unpaired), "unpaired"),
    }
    chips = (
        tag("li", tag("b", f"{n:,}"), f" {what}", class_=style)
        for style, (n, what) in counts.items()
        if n
    )
    title: tuple[object, ...] = ("The runs match" if outcome.ok else "The runs differ",)
    if outcome.blamed is not None and outcome.verdicts.get(outcome.blamed):
        title = ("The first bad tensor is ", tag("code", outcome.blamed))
    return tag(
        "header",
        tag("p", "stridewise diff: ", tag("b", other), " against ", tag("b", reference)),
        tag("h1", *title),
        tag("ul", *chips),
        class_="good" if outcome.ok else "bad",
    )


def _style(verdict: Verdict | None) -> str:
    return "absent" if verdict is None else "good" if verdict.ok else "bad"


def _along_the_network(outcome: Outcome) -> Iterator[Markup]:
    verdicts = list(outcome.verdicts.values())
    levels = {at: x for at, found in enumerate(verdicts, 1) if (x := _level(found)) is not None}
    if len(verdicts) < 2 or not levels:
        return
    across = Axis("tensor, in the reference's order", 0.5, len(verdicts) + 0.5, is_count=True)
    chart = Chart(across, _decibel_axis(list(levels.values())), *_CHART)
    marks = [
        chart.line([(number, np.nan_to_num(sqnr)) for number, sqnr in levels.items()], "trace")
    ]
    for number, (name, verdict) in enumerate(outcome.verdicts.items(), 1):
        if name == outcome.blamed:
            marks[:0] = _pointer(chart, number, name)
        level = levels.get(number)
        said = "not compared" if level is None else f"{level:.1f} dB"
        dot = tag(
            "circle",
            tag("title", f"{name}: {said}"),
            cx=chart.x(number),
            cy=chart.y(chart.up.low if level is None else np.nan_to_num(level)),
            r=2 if len(verdicts) > _CROWDED else 4,
            class_=_style(verdict),
        )
        marks.append(tag("a", dot, href=f"#tensor-{number}"))
    caption = "Higher is better: 20 dB more is a tenth of the error. Each dot leads to its row."
    caption += " Hollow dots were not compared." * bool(outcome.unpaired)
    figure = tag("figure", tag("figcaption", caption), chart.drawn(*marks))
    yield tag("section", tag("h2", "Error along the network"), figure)


def _level(verdict: Verdict | None) -> float | None:
    """Return the SQNR, without any mask, whose values would lift it by hundreds of decibels."""
    if verdict is None or (sqnr := verdict.comparison.sqnr) is None:
        return None
    unmasked = verdict.evidence.noise if verdict.evidence else sqnr
    return unmasked if sqnr > unmasked + _MASKED else sqnr


def _decibel_axis(levels: list[float]) -> Axis:
    """Return an axis from 0 or below. Equal tensors get a tick of their own on top."""
    finite = [0.0, *filter(isfinite, levels)]
    low, high = floor(min(finite) / _DECADE) * _DECADE, (ceil(max(finite) / _DECADE)) * _DECADE
    axis = Axis("SQNR in dB", low, max(high, _DECADE))
    if np.inf not in levels:
        return axis
    return axis._replace(high=axis.high + (axis.high - low) * _HEADROOM, top_label="equal")


def _pointer(chart: Chart, number: int, name: str) -> list[Markup]:
    x, on_left = chart.x(number), chart.across.share(number) > 0.5
    label = (
        name if len(name) <= _LONGEST_LABEL else f"\N{HORIZONTAL ELLIPSIS}{name[-_LONGEST_LABEL:]}"
    )
    place = {"x": x - 8 if on_left else x + 8, "text_anchor": "end" if on_left else "start"}
    return [
        chart.line([(number, chart.up.low), (number, chart.up.high)], "pointer"),
        tag("text", label, **place, y=chart.y(chart.up.high) + 16, class_="blamed"),
    ]


def _first_bad(outcome: Outcome) -> Iterator[Markup]:
    verdict = outcome.verdicts.get(outcome.first_bad or "")
    if verdict is None or verdict.measures is None:
        return
    actual, expected = read_values(verdict)
    if expected.size and actual.shape == expected.shape:
        facts = f"{expected.dtype} {expected.shape}"
        worst = verdict.comparison.worst_index
        heading = tag("h2", "Inside ", tag("code", verdict.name), tag("small", facts))
        yield tag("section", heading, *pictures(actual, expected, worst))


def _table(outcome: Outcome) -> Markup:
    titles, *rows = rendering.table(outcome)
    styles = ["number" if title in _NUMBERS else None for title in titles]

    def cells(kind: str, first: object, texts: list[str]) -> Iterator[Markup]:
        yield tag(kind, first, class_="number")
        yield from (
            tag(kind, text, class_=style) for text, style in zip(texts, styles, strict=True)
        )

    body = []
    for number, (row, name) in enumerate(zip(rows, outcome.verdicts, strict=True), 1):
        style = _style(outcome.verdicts[name]) + " blamed" * (name == outcome.blamed)
        body.append(tag("tr", *cells("td", number, row), id=f"tensor-{number}", class_=style))
    table = tag("table", tag("thead", tag("tr", *cells("th", "#", titles))), tag("tbody", *body))
    return tag("section", tag("h2", "Every tensor"), tag("div", table, class_="scroll"))
