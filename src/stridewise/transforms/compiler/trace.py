"""`Trace`: one tracing of a function, with what decides whether a later call may replay it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Sequence
from contextlib import nullcontext
from operator import is_
from typing import Any

import numpy as np

from stridewise.backends.cpu.device import CPU
from stridewise.tensors import tape
from stridewise.tensors.making import take_over
from stridewise.tensors.modes import intercepting
from stridewise.tensors.tensor import Tensor
from stridewise.transforms import trees
from stridewise.transforms.compiler import pipeline
from stridewise.transforms.compiler.executable import Executable
from stridewise.transforms.compiler.guards import Guards
from stridewise.transforms.compiler.outcomes import OutcomeWriter
from stridewise.transforms.compiler.tracing import GradientOf, Tracer, Untraceable


class Trace:
    """If `obstacle` is set, it says why calls like this one must run eagerly."""

    def __init__(self, function: Callable[..., Any], leaves: list[Any], structure: Any) -> None:
        given = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        self._guards = Guards(function, [leaf for leaf in leaves if not isinstance(leaf, Tensor)])
        self.obstacle: str | None = None
        tracer = Tracer([*given, *self._guards.tensors], self._guards.arrays)
        try:
            self._record(tracer, function, leaves, structure)
        except Untraceable as reason:
            self.obstacle = str(reason)
        finally:
            tracer.undo()
        self._discovered = tracer.discovered
        self._description = _describe(tracer.inputs)
        if self.obstacle is None:
            self._anchors = list(tracer.anchors.values())
            self._written = [
                index for slot, index in tracer.anchors.items() if slot in tracer.written
            ]
            self.schedule = pipeline.schedule(tracer.graph, CPU.target)
            self._executable: Executable | None = None
            # Calls that update state, such as a generator's, take turns.
            self._turn = threading.Lock() if self._written else nullcontext()

    def _record(
        self, tracer: Tracer, function: Callable[..., Any], leaves: list[Any], structure: Any
    ) -> None:
        args, kwargs = arguments = trees.unflatten(structure, leaves)
        try:
            with intercepting(tracer):
                result = function(*args, **kwargs)
        finally:
            self._rebindings, strays = self._guards.settle()
        leaves_after, structure_after = trees.flatten(arguments)
        if structure_after != structure or not all(map(is_, leaves, leaves_after)):
            raise Untraceable("it changes a list, dict or dataclass that it was given")
        tracer.check_inputs_kept_their_nodes()

        self._grad_owners = [
            i for i, old in tracer.grads_before.items() if not _keeps(tracer, i, old)
        ]
        self._strays = [x for x in strays if not x._buffer.holds_values]
        handed_back = (
            result,
            [rebinding.value for rebinding in self._rebindings],
            [tracer.inputs[owner].grad for owner in self._grad_owners],
            self._strays,
        )
        self._rebindings = [rebinding._replace(value=None) for rebinding in self._rebindings]
        parts, self._structure = trees.flatten(handed_back)
        writer = OutcomeWriter(tracer)
        self._parts = [(writer.add(x), None) if isinstance(x, Tensor) else (None, x) for x in parts]
        self._outcomes = writer.finish()

    def inputs_for(self, given: Sequence[Tensor]) -> list[Tensor] | None:
        """Return all the inputs of a call with these tensor arguments, if it fits this trace."""
        if not self._guards.hold():
            return None
        inputs = [*given, *self._guards.tensors]
        for source in self._discovered:
            found = inputs[source.owner].grad if isinstance(source, GradientOf) else source
            if isinstance(source, GradientOf) and source.present != (found is not None):
                return None
            if found is not None:
                inputs.append(found)
        return inputs if _describe(inputs) == self._description else None

    def overlaps_unseen(self, inputs: Sequence[Tensor]) -> bool:
        """Whether a written input shares memory with another through a separate import."""
        for written in (inputs[index]._buffer for index in self._written):
            if written.shared and any(
                x._buffer is not written
                and x._buffer.shared
                and np.may_share_memory(x._buffer.memory, written.memory)
                for x in inputs
            ):
                return True
        return False

    def replay(self, inputs: Sequence[Tensor]) -> Any:
        """Do what the function would, and return its result."""
        if self._executable is None:
            self._executable = Executable(self.schedule, CPU)
        nodes = self._outcomes.outer_nodes(inputs)
        anchors = [inputs[index] for index in self._anchors]
        with self._turn:
            try:
                results = self._executable.run(
                    [x._buffer for x in anchors], [x._offset for x in anchors]
                )
            finally:
                for index in self._written:
                    inputs[index]._buffer.note_write()
        tensors = self._outcomes.build(inputs, results, nodes)
        parts = (value if number is None else tensors[number] for number, value in self._parts)
        result, values, grads, strays = trees.unflatten(self._structure, parts)
        for (assign, key, _), value in zip(self._rebindings, values, strict=True):
            assign(key, value)
        for owner, grad in zip(self._grad_owners, grads, strict=True):
            inputs[owner].grad = grad
        # What the function stored elsewhere while it was traced gets the first call's values.
        for stray, value in zip(self._strays, strays, strict=False):
            take_over(stray, value)
            stray._base = tape.base_of(value)
        self._strays = []
        return result


def _keeps(tracer: Tracer, owner: int, old: Tensor | None) -> bool:
    """Whether an input's `.grad` ends as the very one that each call finds there."""
    was_read = GradientOf(owner, old is not None) in [
        s for s in tracer.discovered if isinstance(s, GradientOf)
    ]
    return was_read and tracer.inputs[owner].grad is old


def _describe(inputs: Sequence[Tensor]) -> Hashable:
    """Return the inputs' forms, which of them require gradients, and which alias."""
    forms = tuple([x._form for x in inputs])
    recorded = tuple(
        [(i, x.is_leaf) for i, x in enumerate(inputs) if x._buffer.tracked and x.requires_grad]
    )
    if len({x._buffer for x in inputs}) == len(inputs):
        return forms, recorded
    first_on: dict[object, int] = {}
    aliases = []
    for index, x in enumerate(inputs):
        first = first_on.setdefault(x._buffer, index)
        same = first_on.setdefault(id(x), index), first_on.setdefault((id(tape.base_of(x)),), index)
        aliases.append((first, x._offset - inputs[first]._offset, same))
    return forms, recorded, tuple(aliases)
