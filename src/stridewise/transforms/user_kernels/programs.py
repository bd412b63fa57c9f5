"""`Programs`: a kernel's traces, each kept while the variables that it read stay the same."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from stridewise.tensors.modes import is_tracing
from stridewise.transforms.state.arrays import Arrays
from stridewise.transforms.state.environment import Environment, Held, Variable
from stridewise.transforms.state.guards import Guards
from stridewise.transforms.state.obstacles import Untraceable
from stridewise.transforms.state.watch import Watch
from stridewise.transforms.user_kernels.graph import Program
from stridewise.transforms.user_kernels.tracing import Signature, trace

_KEPT = 128


class Programs:
    """A function whose variables cannot be guarded is traced at each call."""

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self._function, self._name = function, name
        self._kept: dict[Signature, tuple[Program, Guards]] = {}

    def find(self, signature: Signature) -> Program:
        """Return what the function would compute now."""
        run = partial(trace, self._function, self._name, signature)
        if is_tracing():  # `compile` must see the variables too
            return run()
        kept = self._kept.get(signature)
        if kept and kept[1].check():
            return kept[0]
        program, guards = _watched(run, [self._function, *signature.options.values()])
        if guards:
            self._kept = dict([*self._kept.items()][1 - _KEPT :]) | {signature: (program, guards)}
        return program


def _watched(run: Callable[[], Program], roots: list[Any]) -> tuple[Program, Guards | None]:
    def take_in(value: Any, variable: Variable | None, label: str) -> None:
        if not isinstance(value, np.ndarray):
            raise Untraceable(f"it reads the tensor `{label}`")
        arrays.add(value, variable, label)

    def give_up(obstacle: Untraceable) -> None:
        watch.is_on = False

    arrays, environment = Arrays(), Environment(take_in)
    watch = Watch(environment, give_up)
    try:
        for root in roots:
            environment.add(root, "")
    except Untraceable:
        return run(), None
    program = watch.run(run)
    environment.held = [held for held in environment.held if not _is_a_log(held, environment)]
    if not watch.is_on or any(held.changes() for held in environment.held):
        return program, None
    try:
        return program, Guards(environment, arrays.exposed(environment, watch))
    except Untraceable:
        return program, None


def _is_a_log(held: Held, environment: Environment) -> bool:
    """Whether a list is only appended to, which shows in no result."""
    uses = environment.uses.get(held.label, [])
    taken = {use.listing.attributes_after(use.position) for use in uses}
    return type(held.holder.owner) is list and taken == {("append",)}
