"""Telling arithmetic that is coarser than the dumps' dtype from a fault."""

from math import inf
from statistics import median
from typing import NamedTuple

from stridewise.comparison.diff.places import CLIFF, first_failure, places_of
from stridewise.comparison.diff.verdicts import Verdict
from stridewise.comparison.noise import PRECISIONS, Noise

_ARITHMETICS = ("float32", "float16", "bfloat16", "int8")  # that runtimes choose unasked
_EARLY = 0.1  # of the tensors, and at least two: embeddings and norms are often kept in float32
_THROUGHOUT = 0.8  # of the later tensors, which coarser arithmetic reaches
_ESTABLISHED = 3  # tensors that must pass as coarser arithmetic before a later one is blamed
_FIRST, _OVER_FRESH = 8, 4.0  # so many early tensors are typically so many dB over `fresh`


class Guess(NamedTuple):
    """An arithmetic, and how a run would fare by it."""

    noise: Noise
    passing: int  # tensors, before the first failure
    explains_all: bool
    ends_at_a_cliff: bool  # a fault of its own, and not the slow growth of an earlier one


def coarser_arithmetic(verdicts: list[Verdict]) -> Guess | None:
    """Return the arithmetic that the errors look like, if it is coarser than the dumps' dtype.

    Such errors begin with the first product and reach everything after it. A fault does the same
    only if it lies in the first layer, and is as faint and as even as rounding.
    """
    start = first_failure(verdicts)
    if start == len(verdicts) or verdicts[start].comparison.causes:
        return None
    own = [verdict.evidence.rounding.noise if verdict.evidence else None for verdict in verdicts]
    if (onset := own[start]) is None:
        return None
    is_handed = any(noise and noise.fresh < onset.fresh for noise in own[:start])
    alike = [v for v, noise in zip(verdicts[start:], own[start:], strict=True) if noise == onset]
    is_throughout = sum(not verdict.ok for verdict in alike) >= _THROUGHOUT * len(alike)
    if not (is_handed or (is_throughout and start <= max(_EARLY * len(verdicts), 2))):
        return None
    seen = median([v.evidence.noise for v in alike if v.evidence and not v.ok][:_FIRST])
    coarser = [PRECISIONS[name] for name in _ARITHMETICS if PRECISIONS[name].fresh < onset.fresh]
    nearest = min(coarser, key=lambda noise: abs(noise.fresh + _OVER_FRESH - seen), default=onset)
    guesses = [_guess(verdicts, noise) for noise in coarser if noise.fresh <= nearest.fresh]
    guesses = [x for x in guesses if x.passing >= min(start + _ESTABLISHED, len(verdicts))]
    decisive = (guess for guess in guesses if guess.explains_all or guess.ends_at_a_cliff)
    return next(decisive, guesses[0] if guesses else None)


def _guess(verdicts: list[Verdict], noise: Noise) -> Guess:
    for index, (verdict, place) in enumerate(
        zip(verdicts, places_of(verdicts, noise), strict=True)
    ):
        if place.objection or not (verdict.ok or verdict.evidence):
            foot = min(
                v.evidence.level if v.evidence else -inf for v in verdicts[index : index + 2]
            )
            fall = min(place.context.entered, noise.fresh) - foot
            return Guess(noise, index, False, fall > CLIFF * noise.amplified)
    return Guess(noise, len(verdicts), True, False)
