"""Write docs/api.md and the record of the public surface: `python -m tools.api_reference`."""

import argparse
import inspect
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tools import public_surface
from tools.docstrings import arguments, sections
from tools.public_surface import HANDED_OUT, MODULES, exports, members, parameters, public_name

ROOT = Path(__file__).parent.parent
PAGE = ROOT / "docs" / "api.md"
RECORD = ROOT / "tests" / "public_surface.txt"
COMMAND = "python -m tools.api_reference"

INTRODUCTION = f"""\
# API reference

Every public name, with its docstring; `{COMMAND}` writes this page. All else is internal.
`sw` is `stridewise`, `F` is `sw.nn.functional` and `np` is `numpy`.
A `pool` of `...` is [the one that the thread has entered](devices.md#pools).
Classes show their public module, so `inspect.getsource` finds their methods but not a whole class.
"""


def page() -> str:
    """Return the whole reference, in Markdown."""
    contents = " · ".join(f"[`{name}`](#{name.replace('.', '')})" for name in MODULES)
    blocks = [INTRODUCTION.strip(), contents]
    for prefix, module in MODULES.items():
        blocks += _module(prefix, exports(module))
    blocks.append("## Objects that you are handed")
    for name, cls in HANDED_OUT.items():
        blocks += [f"### {name}", _prose(cls), *_members(cls)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _module(prefix: str, names: dict[str, Any]) -> Iterator[str]:
    classes = {name: value for name, value in names.items() if inspect.isclass(value)}
    large = {name: cls for name, cls in classes.items() if any(members(cls).values())}
    errors = {name: cls for name, cls in classes.items() if issubclass(cls, Exception)}
    dtypes = [name for name, value in names.items() if isinstance(value, np.dtype)]
    values = [name for name, value in names.items() if not callable(value) and name not in dtypes]
    yield f"## {prefix}"
    yield _names("dtypes", dtypes)
    yield _names("Values", values)
    yield "\n".join(
        _entry(name + parameters(value), _summary(value))
        for name, value in names.items()
        if callable(value) and name not in large | errors
    )
    for name, cls in large.items():
        yield f"### {prefix}.{name}"
        yield f"`{name}{parameters(cls)}`" if parameters(cls) else ""
        yield _prose(cls)
        yield _bases(cls)
        yield from _members(cls)
    if errors:
        yield f"### Errors of {prefix}"
        yield "\n".join(_entry(name, _summary(cls)) for name, cls in errors.items())


def _members(cls: type) -> Iterator[str]:
    found = members(cls)
    special = [name for name in found if name.startswith("__")]
    yield _names("Attributes", [name for name, value in found.items() if value is None])
    yield "\n".join(
        _entry(name + parameters(value, method=True), _prose(value))
        for name, value in found.items()
        if value and name not in special
    )
    yield _names("Special methods", special)


def _summary(value: Any) -> str:
    """Return the text for a function, or for a class that has no methods of its own."""
    if not inspect.isclass(value):
        return _prose(value)
    parts = [_prose(value), _bases(value), _names("Attributes", list(members(value)))]
    return ("\n" if "Example" in sections(value) else " ").join(filter(None, parts))


def _bases(cls: type) -> str:
    if issubclass(cls, Exception):
        paths = [f"{base.__module__}.{base.__name__}" for base in cls.__bases__]
        bases = [path.removeprefix("builtins.") for path in paths if "stridewise" not in path]
    else:
        bases = list(filter(None, map(public_name, cls.__mro__[1:])))[:1]
    return _names("Extends", bases, ending="")


def _names(title: str, names: list[str], ending: str = ":") -> str:
    return f"{title}{ending} {', '.join(f'`{name}`' for name in names)}." if names else ""


def _entry(head: str, text: str) -> str:
    indented = re.sub(r"\n(?=.)", "\n  ", text)
    return f"- `{head}`\\\n  {indented}"


def _prose(value: Any) -> str:
    """Return a docstring as Markdown, with a list for its arguments and a block for its example."""
    if not value.__doc__:
        raise ValueError(f"{value!r} is public, so it needs a docstring.")
    parts = []
    for title, text in sections(value).items():
        if title == "Example":
            parts.append(f"```pycon\n{text}\n```")
        elif title == "Args":
            parts += [f"- `{name}`: {_escaped(text)}" for name, text in arguments(value).items()]
        else:
            parts.append(_escaped(f"\n{title}: {text}" if title else text))
    return "\n".join(parts)


def _escaped(text: str) -> str:
    """Return text as one paragraph: code spans stay, and any markup outside them is escaped."""
    pieces = re.split(r"(`[^`]*`)", text)
    pieces[::2] = [re.sub(r"[*<\[]", r"\\\g<0>", piece) for piece in pieces[::2]]
    return re.sub(r"\n\n(?=\S)", "\n", "".join(pieces))


def recorded_breaks() -> list[str]:
    """Return how the public surface breaks the promises in its record."""
    recorded = public_surface.from_record(RECORD.read_text("utf-8"))
    return public_surface.breaks(recorded, public_surface.surface(inherited=True))


def main() -> None:
    """Rewrite both files, unless that would record a break that was not asked for."""
    parser = argparse.ArgumentParser(prog=COMMAND, description=__doc__)
    parser.add_argument("--allow-breaks", action="store_true", help="record removals too")
    if not parser.parse_args().allow_breaks and (found := recorded_breaks()):
        sys.exit("\n".join([*found, "Nothing was written. If this is meant, add --allow-breaks."]))
    PAGE.write_text(page(), "utf-8")
    RECORD.write_text(public_surface.to_record(public_surface.surface()), "utf-8")


if __name__ == "__main__":
    main()
