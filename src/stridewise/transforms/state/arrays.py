"""The NumPy arrays in a function's reach. What NumPy computes from one, a trace does not show.

An array that is only ever named as the operand of a tensor operation is read afresh at each call.
Any other is exposed: it must hold the same bytes as at tracing.
"""

from __future__ import annotations

import dis
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from stridewise.core.dtypes import NDArray
from stridewise.transforms.state.contents import Extent
from stridewise.transforms.state.environment import Environment, Variable
from stridewise.transforms.state.holders import Namespace
from stridewise.transforms.state.mentions import Listing, Use
from stridewise.transforms.state.obstacles import Untraceable
from stridewise.transforms.state.watch import Site, Watch

_MOST_BYTES_GUARDED = 1 << 20  # comparing them takes about 100 µs
_FORM_ONLY = {"dtype", "itemsize", "nbytes", "ndim", "shape", "size"}

_Expression = tuple[Listing, dis.Positions | None]

AS_TENSOR = "Make a tensor of it with sw.asarray outside the function, and use only that inside."


class Exposed(NamedTuple):
    """An array, with the bytes that it must hold."""

    array: NDArray
    label: str
    contents: bytes

    def is_intact(self) -> bool:
        """Whether it holds them."""
        return self.array.tobytes() == self.contents


@dataclass
class _Captured:
    array: NDArray
    label: str
    contents: bytes | None  # as first found, unless there are too many
    variables: list[Variable | None] = field(default_factory=list)
    imports: set[_Expression] = field(default_factory=set)


class Arrays:
    """Collects the arrays, and the expressions that made tensors of them."""

    def __init__(self) -> None:
        self._captured: dict[int, _Captured] = {}  # by id
        self._moments: defaultdict[_Expression, set[int]] = defaultdict(set)  # of any import

    def add(self, array: NDArray, variable: Variable | None, label: str) -> None:
        """Note an array that has come into reach."""
        if id(array) not in self._captured:
            contents = array.tobytes() if array.nbytes <= _MOST_BYTES_GUARDED else None
            self._captured[id(array)] = _Captured(array, label, contents)
        self._captured[id(array)].variables.append(variable)

    def overlap(self, memory: NDArray) -> bool:
        """Whether any of them may lie in some memory."""
        return any(np.may_share_memory(memory, x.array) for x in self._captured.values())

    def note_import(self, memory: NDArray, site: Site) -> None:
        """Note that an expression made a tensor on some memory."""
        for captured in self._captured.values():
            if np.may_share_memory(memory, captured.array):
                captured.imports.add(site[:2])
                self._moments[site[:2]].add(site.moment)

    def exposed(self, environment: Environment, watch: Watch) -> list[Exposed]:
        """Return the arrays to guard, once the function has run."""
        found = []
        for x in self._captured.values():
            if x.contents is not None and x.array.tobytes() != x.contents:
                raise Untraceable(f"it changes the array `{x.label}`", AS_TENSOR)
            uses = [_uses_of(variable, environment) for variable in x.variables]
            if not all(
                own and all(self._is_harmless(use, x, watch) for use in own) for own in uses
            ):
                if x.contents is None:
                    cause = f"NumPy may compute from `{x.label}`, which is too large to guard"
                    raise Untraceable(cause, AS_TENSOR)
                found.append(Exposed(x.array, x.label, x.contents))
        return found

    def _is_harmless(self, use: Use, captured: _Captured, watch: Watch) -> bool:
        """Whether it is of the array's form, or made a tensor each time that it ran."""
        if attributes := use.listing.attributes_after(use.position):
            return attributes[0] in _FORM_ONLY
        taker = use.listing, use.listing.consumer(use.position)
        return taker in captured.imports and len(self._moments[taker]) >= watch.times_run(use)


def _uses_of(variable: Variable | None, environment: Environment) -> list[Use]:
    """Return all the uses of a variable, or none if they are not known."""
    if variable is None or environment.names.any:
        return []
    held, name = variable
    is_item = held.extent is Extent.WHOLE and not isinstance(held.holder, Namespace)
    return [] if is_item else environment.uses.get(name, [])
