"""`Accumulator`: a running result, kept at each vector width that a loop's strips use."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import TypeAlias

from stridewise.ir.builder import Builder
from stridewise.ir.values import Value, halves, shuffle

State: TypeAlias = Sequence[Value]


class Accumulator:
    """Merges states, each one or more values, in an order that depends on the widths alone."""

    def __init__(
        self,
        k: Builder,
        initial: State,
        merge: Callable[[State, State], State],
        widths: Iterable[int],
    ) -> None:
        self._merge = merge
        self._variables = {
            width: [k.variable(part.spread(width)) for part in initial]
            for width in sorted(widths, reverse=True)
        }

    def add(self, *state: Value) -> None:
        """Merge a state into the running one of its width."""
        variables = self._variables[state[0].lanes]
        merged = self._merge([variable.value for variable in variables], state)
        for variable, part in zip(variables, merged, strict=True):
            variable.value = part

    def total(self) -> State:
        """Return everything merged down to the narrowest width."""
        states: list[State] = []
        for variables in self._variables.values():
            state: State = [variable.value for variable in variables]
            while state[0].lanes > min(self._variables):
                low, high = zip(*map(halves, state), strict=True)
                state = self._merge(low, high)
            states.append(state)
        return reduce(self._merge, states)


def sums_of_lanes(vectors: Sequence[Value]) -> Value:
    """Return a vector that has the sum of each one's lanes. Their count is a power of two."""
    count = len(vectors)
    while vectors[0].lanes > count:
        vectors = [low + high for low, high in map(halves, vectors)]
    while half := len(vectors) // 2:
        # Each run of 2 * half lanes is folded in two, which makes room for another vector's.
        low = [i + count - half if i & half else i for i in range(count)]
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [shuffle(pair, low) + shuffle(pair, [i + half for i in low]) for pair in pairs]
    return vectors[0]
