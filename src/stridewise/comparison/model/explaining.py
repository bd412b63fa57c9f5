"""Finding the one mistake in a stretch that accounts for a tensor's own error."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import inf
from typing import NamedTuple

import numpy as np

from stridewise.comparison.model.excess import Errors, Observed
from stridewise.comparison.model.mistakes import mistakes_at, mistakes_in_input
from stridewise.comparison.model.network import Run
from stridewise.comparison.model.references import References
from stridewise.comparison.model.site import UNFIT, Mistake, Site
from stridewise.comparison.samples import scattered, widen
from stridewise.core.dtypes import NDArray
from stridewise.onnx.graph import Node

_MOST_STEPS = 6000  # nodes that one search may run: some seconds, and all of a transformer's block
_SAMPLE = 1 << 14  # elements, to rank mistakes by
_FINALISTS = 4  # which are measured in full
_TIE = 1.1  # of the squared error; within it, the mistake that was tried first is the plainer
_CONCLUSIVE = 3e-3  # of the squared error; the next node's mistakes need not be tried
_OCTAVES, _HALVINGS = 4, 9  # a factor is sought so far from 1, and to within 0.2%


class Suspicion(NamedTuple):
    """A mistake, the value that it changes, and what the tensor would then be."""

    mistake: Mistake
    at: str
    expected: NDArray
    errors: Errors


class Search:
    """Tries the mistakes of the nodes that make one tensor, from the last to the first."""

    def __init__(self, references: References, run: Run, name: str, observed: Observed) -> None:
        self._references, self._run, self._name, self._observed = references, run, name, observed
        self._steps = 0
        self._at = scattered(observed.values.shape or (1,), _SAMPLE)
        self._sample = replace(observed, values=np.atleast_1d(observed.values)[self._at])

    @property
    def was_cut_short(self) -> bool:
        """Whether the stretch is too long for all its mistakes to have been tried."""
        return self._steps >= _MOST_STEPS

    def best(self, nodes: Sequence[Node], unscaled: Sequence[str]) -> Suspicion | None:
        """Return the mistake that leaves the least. `unscaled` inputs have only fitted scales."""
        ranked: list[tuple[float, int, Mistake, str]] = []
        plain = self._error(self._name, partial(self._run.computed, self._name))
        plain = plain if plain < inf else 0
        for at, mistake in self._mistakes(nodes, unscaled):
            if ranked and at != ranked[-1][3] and min(x[0] for x in ranked) < _CONCLUSIVE * plain:
                break
            if (error := self._error(at, mistake.result)) < inf:
                ranked.append((error, len(ranked), mistake, at))
        ranked.sort(key=lambda found: found[:2])
        finalists = []
        for _, _, mistake, at in sorted(ranked[:_FINALISTS], key=lambda found: found[1]):
            expected = self._outcome(at, mistake.result())
            finalists.append(Suspicion(mistake, at, expected, Errors(self._observed, expected)))
        least = min((found.errors.misfit for found in finalists), default=inf)
        return next((x for x in finalists if x.errors.misfit <= _TIE * least), None)

    def _mistakes(
        self, nodes: Sequence[Node], unscaled: Sequence[str]
    ) -> Iterator[tuple[str, Mistake]]:
        run, network = self._run, self._run.network
        if self._observed.step and (low := float(self._observed.values.min())) < 0:
            right = self._references.reals(self._name, run.computed(self._name))
            said = "its codes were written without their zero point, which clips those under 0"
            as_value = partial(self._references.as_value, self._name)
            yield self._name, Mistake("clamp", said, lambda: as_value(right.clip(0) + low))
        read = {self._name, *(name for node in nodes for name in node.reads)}
        for name in read.intersection(network.inputs).difference(run.given.keys() - {self._name}):
            yield from ((name, x) for x in mistakes_in_input(network.stored[name]))
        for node in reversed(nodes):
            if self.was_cut_short:
                return
            yield from ((node.outputs[0], x) for x in mistakes_at(Site(run, node)))
        for node in reversed(nodes):
            if node.operator == "Softmax" and not self.was_cut_short:
                yield node.inputs[0], self._scaled(node.inputs[0], "the scores are times {:.3g}")
        # Last, since a small factor also passes for a term that is left out.
        for name in unscaled:
            yield name, self._scaled(name, "its codes stand for {:.3g} times its values")

    def _scaled(self, name: str, said: str) -> Mistake:
        """Return the factor on a value that leaves the least error."""
        scaled = partial(np.multiply, self._run[name])

        def error(octaves: float) -> float:
            return self._error(name, partial(scaled, 2.0**octaves))

        octaves: float = min(range(-_OCTAVES, _OCTAVES + 1), key=error)
        for step in 0.5 ** np.arange(1, _HALVINGS):
            octaves = float(min(octaves, octaves - step, octaves + step, key=error))
        return Mistake("scale", said.format(2.0**octaves), partial(scaled, 2.0**octaves))

    def _outcome(self, at: str, value: NDArray) -> NDArray:
        self._steps += 1
        value = np.asarray(value, self._references.exact[at].dtype)
        if at != self._name:
            run = self._run.supposing({at: value})
            try:
                value = run.computed(self._name)
            finally:
                self._steps += run.steps
        return np.asarray(self._references.reals(self._name, value))

    def _error(self, at: str, result: Callable[[], NDArray]) -> float:
        try:
            expected = self._outcome(at, result())
        except UNFIT:
            return inf
        if expected.shape != self._observed.values.shape:
            return inf
        return Errors(self._sample, widen(np.atleast_1d(expected)[self._at])).misfit
