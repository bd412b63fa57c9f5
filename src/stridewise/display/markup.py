"""Building HTML and SVG so that text stays text: only what `tag` returns goes in unescaped."""

from html import escape

from stridewise.display.escaping import printable


class Markup(str):
    """Text that is already HTML."""


def tag(name: str, /, *children: object, **attributes: object) -> Markup:
    """Return an element. In attributes' names, "_" stands for "-", and a last one is dropped."""
    listed = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_text(value)}"'
        for key, value in attributes.items()
        if value is not None
    )
    inside = "".join(child if isinstance(child, Markup) else _text(child) for child in children)
    return Markup(f"<{name}{listed}>" + ("" if name in ("img", "meta") else f"{inside}</{name}>"))


def _text(value: object) -> str:
    return escape(printable(f"{value:.1f}" if isinstance(value, float) else value))
