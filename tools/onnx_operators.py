"""Write docs/onnx-operators.md from the registry of rules: `python -m tools.onnx_operators`."""

import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from onnx import defs

from stridewise.onnx.functions import has_body
from stridewise.onnx.reading import NEWEST_OPSET
from stridewise.onnx.registry import RULES, Nature, Rule, find_rule

PAGE = Path(__file__).parent.parent / "docs" / "onnx-operators.md"
COMMAND = "python -m tools.onnx_operators"
OLDEST_OPSET = 9
_WIDTH = 120

_TEMPLATE = """\
# ONNX operators

What `sw.onnx.load` accepts of opsets {oldest} to {newest}; `{command}` writes this page.
A model that uses anything else is refused, as are strings, sparse constants, FLOAT8E8M0
and dtypes of under 8 bits.

## Supported

{supported}

Through the function body that the standard gives them:

{composite}

{foreign}

These read values or loop, so they run between a model's compiled parts:

{eager}

## Not supported

{missing}

## Attributes

Every attribute is honoured or refused. These take only the values listed, in their newest opset.
A combination that is not supported raises `sw.UnsupportedError` when its node runs.

| Operators | Attribute | Values |
|---|---|---|
{limits}
"""


def versions(name: str) -> Iterator[tuple[Any, Rule | None]]:
    """Yield an operator's schema and rule, for each opset that has it."""
    for opset in range(OLDEST_OPSET, NEWEST_OPSET + 1):
        if defs.has(name, opset):
            yield defs.get_schema(name, opset), find_rule("", name, opset)


def _limits(name: str) -> Iterator[tuple[str, str]]:
    """Yield the attributes that an operator's rules refuse or limit, with the values they take."""
    for schema, rule in versions(name):
        for key in schema.attributes:
            if rule is None or key not in rule.signature.parameters:
                yield key, "Refused"
            elif (choices := rule.choices(key)) and choices != [0, 1]:  # a flag has no others
                yield key, ", ".join(str(x) for x in choices if x != "")


def _rows(names: Iterable[str]) -> Iterator[str]:
    operators = defaultdict[tuple[str, str], set[str]](set)
    for name in names:
        for limit in dict(_limits(name)).items():  # the newest opset has the last word
            operators[limit].add(name)
    for (key, values), sharing in operators.items():
        yield f"| {', '.join(sorted(sharing))} | `{key}` | {values} |"


def _listed(names: Iterable[str]) -> str:
    return textwrap.fill(", ".join(sorted(names)) + ".", _WIDTH)


def page() -> str:
    """Return the page's text."""
    standard = {
        schema.name
        for schema in defs.get_all_schemas_with_history()
        if not schema.domain and schema.since_version <= NEWEST_OPSET
    }
    ruled = {name for name in standard if find_rule("", name, NEWEST_OPSET)}
    supported = ruled | {"Constant"}  # which is read with the initializers
    composite = {name for name in standard - supported if has_body("", name, NEWEST_OPSET)}
    eager = {name for (_, name), x in RULES.items() if any(y.nature is Nature.EAGER for y in x)}
    others = defaultdict[str, list[str]](list)
    for domain, name in RULES:
        if domain or name not in standard:
            others[domain or "ai.onnx"].append(name)
    foreign = (f"Beyond the standard, in `{x}`:\n\n{_listed(others[x])}" for x in sorted(others))
    return _TEMPLATE.format(
        oldest=OLDEST_OPSET,
        newest=NEWEST_OPSET,
        command=COMMAND,
        supported=_listed(supported),
        composite=_listed(composite),
        foreign="\n\n".join(foreign),
        eager=_listed(eager),
        missing=_listed(standard - supported - composite),
        limits="\n".join(sorted(_rows(ruled))),
    )


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
