"""What a function's run leaves for later calls: a `Trace` to replay, or a `Refusal`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from stridewise.backends.buffer import Buffer
from stridewise.backends.memos import Memo
from stridewise.core.errors import Error, TraceError
from stridewise.tensors.making import base_of
from stridewise.tensors.tensor import Tensor
from stridewise.transforms import trees
from stridewise.transforms.compiler import effects, pipeline, write_locks
from stridewise.transforms.compiler.arguments import Arguments
from stridewise.transforms.compiler.attempt import Attempt
from stridewise.transforms.compiler.executable import Executable
from stridewise.transforms.compiler.graph import Graph
from stridewise.transforms.compiler.outcomes import OutcomeWriter
from stridewise.transforms.compiler.placement import Placement
from stridewise.transforms.compiler.steady import Checked
from stridewise.transforms.state.contents import Extent
from stridewise.transforms.state.environment import TOO_MANY, Environment
from stridewise.transforms.state.guards import Guards, Sight
from stridewise.transforms.state.holders import Holder, Members
from stridewise.transforms.state.obstacles import Untraceable

# What an eager call takes, in the time that it takes to guard one item of a container.
_GUARDS_PER_STEP, _ELEMENTS_PER_GUARD = 100, 100
_FREE_GUARDS = 2000
_MOST_FLAGS = 100  # holders of them, which a refusal looks at

_buffer_of = attrgetter("_buffer")


class Match(NamedTuple):
    """What one call hands to a trace."""

    inputs: list[Tensor]
    sight: Sight
    checked: Checked | None = None  # if the last call's still held


class Trace:
    """One tracing of a function, with what decides whether a later call may replay it."""

    def __init__(self, attempt: Attempt) -> None:
        tracer, environment = attempt.tracer, attempt.environment
        tracer.check_outside_is_unchanged()
        exposed = attempt.arrays.exposed(environment, attempt.watch)
        _check_guards_pay(environment, tracer.graph)
        kept = self._write_outcomes(attempt)
        self._placement = Placement(tracer.graph)
        attempt.undo()

        self.replays = 0
        self._gradients = tracer.gradients
        reads_names = environment.names.any or "name" in environment.names.listed
        self._description = describe(tracer.inputs)
        self._names = [x.name for x in tracer.inputs] if reads_names else None
        self._anchors = list(tracer.anchors.values())
        self._written = {index for slot, index in tracer.anchors.items() if slot in tracer.written}
        varying = len(attempt.arguments.varying)  # the first inputs, and so the first anchors
        self._varying_anchors = [index for index in self._anchors if index < varying]
        # Those that each call supplies in another way are not kept alive.
        supplied = {
            *range(len(attempt.arguments.tensors)),
            *(index for _, index in self._gradients),
        }
        captured: list[Any] = [None if i in supplied else x for i, x in enumerate(tracer.inputs)]
        self._guards = Guards(environment, exposed, captured, attempt.positions, kept)
        self.agenda = pipeline.arrange(tracer.graph, self._placement.device.target)
        self._executable: Executable | None = None
        self._memo = Memo[Checked]()

    def _write_outcomes(self, attempt: Attempt) -> set[int]:
        """Note what each call returns and assigns; return the ids of the objects that stay."""
        tracer, assignments = attempt.tracer, effects.assignments(attempt)
        self._assigned = [(x.number, x.key) for x in assignments]
        read = {gradient.owner for gradient in tracer.gradients}
        # A `.grad` needs no assigning only if it ends as the very one that each call finds there.
        self._grad_owners = [
            owner
            for owner, old in tracer.grads_before.items()
            if owner not in read or tracer.inputs[owner].grad is not old
        ]
        grads = [tracer.inputs[owner].grad for owner in self._grad_owners]
        products = effects.Products(attempt)
        stored, self._stored = products.flatten((*(x.value for x in assignments),), is_stored=True)
        returned, self._returned = products.flatten(attempt.result, is_stored=False)

        writer = OutcomeWriter(tracer)
        self._parts = [
            (writer.add(x), None) if isinstance(x, Tensor) else (None, x)
            for x in (*grads, *stored, *returned)
        ]
        self._outcomes = writer.finish()
        if effects.hold_tensors(
            [x.backward for x in self._outcomes.nodes.values()], attempt.environment
        ):
            raise Untraceable(
                "a custom gradient's rule uses a tensor that is not among its arguments",
                "Pass that tensor as an argument.",
            )
        return products.kept

    @property
    def broken_by(self) -> str:
        """The variable whose change last kept a call from this trace, if that was the cause."""
        return self._guards.broken_by

    def match(self, arguments: Arguments) -> Match | None:
        """Return what a call with these arguments supplies, if it fits this trace."""
        sight = self._guards.check()
        if sight is None:
            return None
        varying, steady = arguments.varying, arguments.steady
        memo: Memo[Checked] = steady.memo_of(self) if steady else self._memo
        checked = memo.get()
        if (
            checked
            and checked.sight is sight
            and checked.others == describe(varying)
            and checked.distinct.isdisjoint(map(_buffer_of, varying))
        ):
            match: Match | None = Match(varying + checked.tensors, sight, checked)
        else:
            match = self._match_all(arguments, sight, memo)
        if match and self._names is not None and self._names != [x.name for x in match.inputs]:
            return None
        return match

    def _match_all(self, arguments: Arguments, sight: Sight, memo: Memo[Checked]) -> Match | None:
        given, varying = arguments.tensors, arguments.varying
        inputs = [*given, *sight.tensors[len(given) :]]
        if self._gradients:  # which no memo follows
            for owner, index in self._gradients:
                grad = inputs[owner].grad
                if (grad is None) != (index is None):
                    return None
                if grad is not None and index is not None:
                    inputs[index] = grad
            return Match(inputs, sight) if describe(inputs) == self._description else None
        rest = inputs[len(varying) :]
        keep = memo.begin(map(_buffer_of, rest))
        if describe(inputs) != self._description:
            return None
        distinct = {*map(_buffer_of, rest)}
        if distinct.isdisjoint(map(_buffer_of, varying)):
            keep(Checked(sight, rest, distinct, describe(varying)))
        return Match(inputs, sight)

    def overlaps_unseen(self, inputs: Sequence[Tensor]) -> bool:
        """Whether a written input shares memory with an array, or through a separate import."""
        for written in (inputs[index]._buffer for index in self._written):
            if not written.shared:
                continue
            others = (x._buffer for x in inputs if x._buffer is not written and x._buffer.shared)
            arrays = (x.array for x in self._guards.arrays if written.on_host)
            if any(map(written.overlaps, others)) or any(
                np.may_share_memory(written.memory, array) for array in arrays
            ):
                return True
        return False

    def replay(self, match: Match) -> Any:
        """Do what the function would, and return its result."""
        self.replays += 1
        inputs = match.inputs
        nodes = self._outcomes.outer_nodes(inputs)
        if self._written:
            with write_locks.writing([inputs[index]._buffer for index in self._written]):
                results = self._run(inputs, match.checked)
        else:
            results = self._run(inputs, match.checked)
        tensors = self._outcomes.build(inputs, results, nodes)
        parts = (value if number is None else tensors[number] for number, value in self._parts)
        for owner in self._grad_owners:
            inputs[owner].grad = next(parts)
        if self._assigned:
            values = trees.unflatten(self._stored, parts)
            for (number, key), value in zip(self._assigned, values, strict=True):
                match.sight.assign(number, key, value)
        return trees.unflatten(self._returned, parts)

    def _run(self, inputs: Sequence[Tensor], checked: Checked | None) -> list[Buffer]:
        if self._executable is None:
            self._executable = self._placement.load(self.agenda)
        if checked and checked.bound:
            buffers, offsets = self._memory(inputs, self._varying_anchors)
            kept_buffers, kept_offsets, runners = checked.bound
            return self._executable.run(buffers + kept_buffers, offsets + kept_offsets, runners)
        buffers, offsets = self._memory(inputs, self._anchors)
        results = self._placement.run(self._executable, buffers, offsets)
        if checked and not self._placement.device.is_gpu:
            count = len(self._varying_anchors)
            written = (at for at, index in enumerate(self._anchors) if index in self._written)
            runners = self._executable.bind(buffers, offsets, {*range(count), *written})
            checked.bound = buffers[count:], offsets[count:], runners
        return results

    @staticmethod
    def _memory(inputs: Sequence[Tensor], indices: list[int]) -> tuple[list[Buffer], list[int]]:
        return [inputs[i]._buffer for i in indices], [inputs[i]._offset for i in indices]


class Refusal:
    """Says that calls like one must run eagerly, until a flag such as `training` changes."""

    def __init__(self, attempt: Attempt) -> None:
        assert attempt.obstacle is not None
        self.reason = f"{attempt.obstacle.cause}. {attempt.obstacle.remedy}"
        self.may_pass = attempt.obstacle.may_pass
        self.is_confirmed = False  # by a second attempt
        self._description = describe(attempt.arguments.tensors)
        self._flags: list[tuple[Holder, dict[Any, bool | None]]] = []
        for held in attempt.environment.held:
            now = held.holder.read()
            flags = {key: x for key, x in now.items() if x is None or isinstance(x, bool)}
            flags = {key: x for key, x in flags.items() if held.counts(key, x)}
            if flags and len(self._flags) < _MOST_FLAGS and not isinstance(held.holder, Members):
                self._flags.append((held.holder, flags))

    def applies(self, given: Sequence[Tensor]) -> bool:
        """Whether a call with these tensor arguments would meet the same obstacle."""
        for holder, flags in self._flags:
            now = holder.read()
            if any(now.get(key, ...) is not flag for key, flag in flags.items()):
                return False
        return describe(given) == self._description


def attempt_call(
    function: Callable[..., Any], arguments: Arguments, *, dry: bool
) -> tuple[Trace | Refusal, Any]:
    """Return a trace, with the call still to be made; or a refusal, with the call's result."""
    with closing(Attempt(function, arguments, dry)) as attempt:
        try:
            attempt.run()
            if attempt.obstacle is None and (trace := _trace_of(attempt)):
                return trace, None
        except BaseException as error:
            attempt.undo()
            # A check of an argument's type may have taken a TraceError for the TypeError it is.
            cause = error.__context__ if isinstance(error, Error) else None
            if isinstance(cause, TraceError):
                raise cause from None
            if error is not attempt.obstacle:
                raise
        return Refusal(attempt), attempt.result


def _trace_of(attempt: Attempt) -> Trace | None:
    try:
        return Trace(attempt)
    except Untraceable as obstacle:
        attempt.give_up(obstacle)
        return None


def _check_guards_pay(environment: Environment, graph: Graph) -> None:
    """Refuse a trace whose guards would take longer than the eager call."""
    eager = sum(_GUARDS_PER_STEP + step.out.size // _ELEMENTS_PER_GUARD for step in graph.steps)
    eager += sum(x.nbytes // 4 for x in graph.memory if x.constant)  # which may come from lists
    sizes = Counter[str]()
    for held in environment.held:
        sizes[held.label] += len(held.before) if held.extent is Extent.WHOLE else 0
    if sizes.total() > eager + _FREE_GUARDS:
        cause = f"`{sizes.most_common(1)[0][0]}` has too many items to guard for so little work"
        raise Untraceable(cause, TOO_MANY)


def describe(inputs: Sequence[Tensor]) -> object:
    """Return the inputs' forms, which of them require gradients, and which alias."""
    forms, recorded, buffers = [], [], set()
    for x in inputs:
        buffers.add(x._buffer)
        if x._buffer.holds_values:
            forms.append(x._form)
        # `requires_grad` and `is_leaf`, without their calls: a model has hundreds of inputs.
        base = x if x._base is None else base_of(x)
        recorded.append(base._node and (base is x and base._node.backward is None))
    if len(buffers) == len(inputs):
        return forms, recorded
    first_on: dict[object, int] = {}
    aliases = []
    for index, x in enumerate(inputs):
        first = first_on.setdefault(x._buffer, index)
        same = first_on.setdefault(id(x), index), first_on.setdefault((id(base_of(x)),), index)
        aliases.append((first, x._offset - inputs[first]._offset, same))
    return forms, recorded, tuple(aliases)
