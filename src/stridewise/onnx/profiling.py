"""Where a model's time goes, in any runtime."""

from collections import defaultdict
from collections.abc import Callable
from statistics import median
from time import perf_counter
from typing import NamedTuple, TypeVar

WARM_UPS = 3  # a part is compiled at its second run, and its memory settles at the third
_FEWEST_RUNS, _MOST_RUNS = 3, 25  # for a median
_PATIENCE = 1.0  # seconds, after which the fewest will do

_Result = TypeVar("_Result")


class Timing(NamedTuple):
    """The median seconds of a node."""

    node: str
    operator: str
    seconds: float


class Profile(NamedTuple):
    """The nodes in order, and a whole run, each with words for how it was timed."""

    nodes: list[Timing]
    nodes_were: str
    whole_seconds: float
    whole_was: str

    def by_operator(self) -> dict[str, list[float]]:
        """Return the seconds of each operator's nodes, with the costliest operator first."""
        groups = defaultdict(list)
        for timing in self.nodes:
            groups[timing.operator].append(timing.seconds)
        return dict(sorted(groups.items(), key=lambda group: -sum(group[1])))


def repeated(call: Callable[[], _Result]) -> list[_Result]:
    """Return the results of enough calls for a median, after some to warm up."""
    for _ in range(WARM_UPS):
        call()
    results, deadline = list[_Result](), perf_counter() + _PATIENCE
    while len(results) < (_MOST_RUNS if perf_counter() < deadline else _FEWEST_RUNS):
        results.append(call())
    return results


def median_seconds(call: Callable[[], object]) -> float:
    """Return how long a call takes once it is warm."""

    def timed() -> float:
        start = perf_counter()
        call()
        return perf_counter() - start

    return median(repeated(timed))
