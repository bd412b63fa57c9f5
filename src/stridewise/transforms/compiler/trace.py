"""`Trace`: one tracing of a function, with what decides whether a later call may replay it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import is_
from typing import Any

from stridewise.core.errors import Error, TraceError
from stridewise.tensors import tape
from stridewise.tensors.making import take_over
from stridewise.tensors.modes import intercepting
from stridewise.tensors.tensor import Tensor
from stridewise.transforms import trees
from stridewise.transforms.compiler import pipeline, turns
from stridewise.transforms.compiler.executable import Executable
from stridewise.transforms.compiler.guards import Guards
from stridewise.transforms.compiler.outcomes import OutcomeWriter
from stridewise.transforms.compiler.placement import Placement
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
        except BaseException as reason:
            # The call fails or is made again eagerly, so this run must count for nothing.
            self._guards.undo_all()
            # A check of an argument's type may have taken a TraceError for the TypeError it is.
            if isinstance(reason, Error) and isinstance(reason.__context__, TraceError):
                raise reason.__context__ from None
            if not isinstance(reason, Untraceable):
                raise
            self.obstacle = str(reason)
        finally:
            tracer.undo()
            tracer.void_written_constants()
        self._discovered = tracer.discovered
        self._description = _describe(tracer.inputs)
        if self.obstacle is None:
            self._guards.settle()
            self._anchors = list(tracer.anchors.values())
            self._written = [
                index for slot, index in tracer.anchors.items() if slot in tracer.written
            ]
            self.schedule = pipeline.schedule(tracer.graph, self._placement.device.target)
            self._executable: Executable | None = None

    def _record(
        self, tracer: Tracer, function: Callable[..., Any], leaves: list[Any], structure: Any
    ) -> None:
        args, kwargs = arguments = trees.unflatten(structure, leaves)
        with intercepting(tracer):
            result = function(*args, **kwargs)
        leaves_after, structure_after = trees.flatten(arguments)
        if structure_after != structure or not all(map(is_, leaves, leaves_after)):
            raise Untraceable("it changes a list, dict or dataclass that it was given")
        tracer.check_inputs_kept_their_nodes()

        rebound, stored = self._guards.sort_changes()
        stored = trees.flatten(stored)[0]
        self._rebound = list(rebound)
        self._strays = [x for x in stored if isinstance(x, Tensor) and tracer.is_own(x)]
        read = {source.owner for source in tracer.discovered if isinstance(source, GradientOf)}
        # A `.grad` needs no assigning only if it ends as the very one that each call finds there.
        self._grad_owners = [
            owner
            for owner, old in tracer.grads_before.items()
            if owner not in read or tracer.inputs[owner].grad is not old
        ]
        grads = [tracer.inputs[owner].grad for owner in self._grad_owners]
        parts, self._structure = trees.flatten((result, [*rebound.values()], grads, self._strays))
        self._guards.undo(rebound)

        writer = OutcomeWriter(tracer)
        self._parts = [(writer.add(x), None) if isinstance(x, Tensor) else (None, x) for x in parts]
        self._outcomes = writer.finish()
        self._placement = Placement(tracer.graph)
        objects = [x for x in (*parts, *stored) if not isinstance(x, Tensor)]
        if self._hide_tensors(objects, tracer, leaves):
            raise Untraceable(
                "it returns or stores tensors in an object that is no list, tuple, dict or "
                "dataclass"
            )
        rules = [node.backward for node in self._outcomes.nodes.values()]
        if self._hide_tensors(rules, tracer, leaves):
            raise Untraceable("a custom gradient uses a tensor that is no positional argument")

    def _hide_tensors(self, objects: list[Any], tracer: Tracer, leaves: list[Any]) -> bool:
        """Whether objects that all calls would share lead to tensors of this call alone."""
        given = set(map(id, leaves)) - set(map(id, self._guards.tensors))
        strays = set(map(id, self._strays))
        return any(
            id(x) in given or (tracer.is_own(x) and id(x) not in strays)
            for x in self._guards.walk.tensors_in(objects)
        )

    @property
    def broken_by(self) -> str:
        """The variable whose change last kept a call from this trace, if that was the cause."""
        return self._guards.broken_by

    def note_eager_call(self) -> None:
        """Let what a function that runs eagerly does to its variables cause no more tracing."""
        self._guards.excuse_changes()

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
                x._buffer is not written and x._buffer.shared and x._buffer.overlaps(written)
                for x in inputs
            ):
                return True
        return False

    def replay(self, inputs: Sequence[Tensor]) -> Any:
        """Do what the function would, and return its result."""
        if self._executable is None:
            self._executable = Executable(self.schedule, self._placement.device)
        nodes = self._outcomes.outer_nodes(inputs)
        anchors = [inputs[index] for index in self._anchors]
        buffers, offsets = [x._buffer for x in anchors], [x._offset for x in anchors]
        if self._written:
            with turns.writing(inputs[index]._buffer for index in self._written):
                results = self._placement.run(self._executable, buffers, offsets)
        else:
            results = self._placement.run(self._executable, buffers, offsets)
        tensors = self._outcomes.build(inputs, results, nodes)
        parts = (value if number is None else tensors[number] for number, value in self._parts)
        result, values, grads, strays = trees.unflatten(self._structure, parts)
        for variable, value in zip(self._rebound, values, strict=True):
            self._guards.assign(variable, value)
        for owner, grad in zip(self._grad_owners, grads, strict=True):
            inputs[owner].grad = grad
        # What the function stored elsewhere while it was traced gets the first call's values.
        for stray, value in zip(self._strays, strays, strict=False):
            take_over(stray, value)
            stray._base = tape.base_of(value)
        self._strays = []
        return result


def _describe(inputs: Sequence[Tensor]) -> object:
    """Return the inputs' forms, which of them require gradients, and which alias."""
    forms = tuple([x._form for x in inputs if x._buffer.holds_values])
    # `requires_grad` and `is_leaf`, without their calls: a model has hundreds of inputs.
    bases = [x if x._base is None else tape.base_of(x) for x in inputs]
    recorded = [
        base._node and (base is x and base._node.backward is None)
        for x, base in zip(inputs, bases, strict=True)
    ]
    if len({x._buffer for x in inputs}) == len(inputs):
        return forms, recorded
    first_on: dict[object, int] = {}
    aliases = []
    for index, x in enumerate(inputs):
        first = first_on.setdefault(x._buffer, index)
        same = first_on.setdefault(id(x), index), first_on.setdefault((id(tape.base_of(x)),), index)
        aliases.append((first, x._offset - inputs[first]._offset, same))
    return forms, recorded, tuple(aliases)
