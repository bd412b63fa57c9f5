"""The lines that only a model can give: what each stretch adds to its inputs' errors."""

from collections.abc import Iterator, Sequence
from math import inf

from stridewise.comparison.diff.verdicts import OwnError, Verdict

_MOST_OPERATORS = 4
_MOST_RANKED = 10


def heading(verdict: Verdict, own: OwnError) -> str:
    """Return a tensor with the operators that make it, its file, and its own error."""
    said = f"{_named(verdict, own)} <- {verdict.pair.other.place}"
    if own.level is None:
        return f"{said}   {str(verdict.comparison).splitlines()[0]}"
    handed = "" if own.handed is None else f"; it was handed {own.handed:.1f} dB"
    return f"{said}   its own error {own.level:.1f} dB{'' if own.handed == inf else handed}"


def ranking(verdicts: Sequence[Verdict], indent: str) -> Iterator[str]:
    """Yield the layers whose own errors cost the outputs the most, if that was measured."""
    traced = [
        (v.own.at_output, v, v.own) for v in verdicts if v.own and v.own.at_output is not None
    ]
    if traced:
        yield f"{'LOSSES':{len(indent)}}at output    own  (dB, of each layer alone)"
    for level, verdict, own in sorted(traced, key=lambda found: found[0])[:_MOST_RANKED]:
        yield f"{indent}{level:9.1f} {own.level:6.1f}  {_named(verdict, own)}"


def _named(verdict: Verdict, own: OwnError) -> str:
    operators = list(own.operators)
    if len(operators) > _MOST_OPERATORS:
        operators[1 : 2 - _MOST_OPERATORS] = [f"{len(operators) - _MOST_OPERATORS + 1} more"]
    return f"{verdict.name} ({', '.join(operators) or 'an input'})"
