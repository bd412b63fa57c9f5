"""The tracer: it stands at the dispatch point and notes steps in place of computing them.

The function runs on the caller's own tensors, whose memory is neither read nor written. Whatever
else it does to them, `undo` takes back, and each replay does anew.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from stridewise.backends.buffer import Buffer
from stridewise.backends.memos import drop_memos
from stridewise.core.dtypes import NDArray
from stridewise.plans.operands import Operand
from stridewise.tensors.autograd.nodes import Node, clock
from stridewise.tensors.autograd.saved import Saved
from stridewise.tensors.calls import Call, find_call
from stridewise.tensors.form import Form
from stridewise.tensors.making import base_of, detach, wrap
from stridewise.tensors.modes import Event, Interceptor, modes
from stridewise.tensors.primitive import Computation
from stridewise.tensors.primitives.copies import Copy
from stridewise.tensors.tensor import Tensor
from stridewise.tensors.traced import TracedBuffer, escaped, values_needed
from stridewise.transforms.compiler.backlog import Backlog
from stridewise.transforms.compiler.graph import Graph, Memory, Role, Step
from stridewise.transforms.state.arrays import AS_TENSOR, Arrays
from stridewise.transforms.state.obstacles import Untraceable
from stridewise.transforms.state.watch import Watch


class GradientOf(NamedTuple):
    """The input at `position` is at each call the `.grad` of another. With none, that is None."""

    owner: int
    position: int | None


class _Place(NamedTuple):
    slot: int
    origin: int  # the byte in the buffer from which the slot's offsets count


class _Before(NamedTuple):
    tensor: Tensor
    base: Tensor | None
    node: Node | None
    name: str | None
    version: int


class Tracer(Interceptor):
    """Builds a `Graph`. `inputs` are the tensors that each call must supply, in order.

    It tells `give_up` of an obstacle, and computes at once if that has called `catch_up`.
    """

    def __init__(
        self,
        given: Sequence[Tensor],
        arrays: Arrays,
        watch: Watch,
        give_up: Callable[[Untraceable], None],
    ) -> None:
        self.graph = Graph()
        self.inputs: list[Tensor] = []
        self.gradients: list[GradientOf] = []
        self.anchors: dict[int, int] = {}  # for each argument slot, the input that it counts from
        self.written: set[int] = set()  # slots
        self.grads_before: dict[int, Tensor | None] = {}  # by input
        self._arrays, self._watch, self._give_up = arrays, watch, give_up
        self._backlog = Backlog()
        self._places: dict[Buffer, _Place] = {}
        self._extents: dict[int, tuple[int, int]] = {}  # the bytes of an argument that inputs cover
        self._made: WeakValueDictionary[int, Tensor] = WeakValueDictionary()  # by id
        self._filled: set[Buffer] = set()
        self._used: set[Buffer] = set()  # of those that other libraries can reach
        self._as_read: dict[Buffer, Buffer] = {}  # copies of constants, and of arrays in reach
        self._indices: dict[int, int] = {}  # by the id of an input
        self._bases: dict[int, int] = {}  # by the id of an input's base
        self._before: list[_Before] = []
        self._leaves: dict[Node, int] = {}
        self.start = next(clock)
        for x in given:
            self.declare(x)

    def execute(self, call: Call, inputs: Sequence[Tensor]) -> Tensor:
        """Note a step, and return a tensor without values."""
        buffer = TracedBuffer(call.result.span.high_byte)
        self._places[buffer] = _Place(self.graph.add(Memory(Role.TEMPORARY, buffer.nbytes)), 0)
        result = wrap(call.result, buffer, 0)
        try:
            self._note(call, inputs, result)
        except Untraceable as obstacle:
            self._give_up(obstacle)
            return call.execute(inputs)
        return result

    def write(self, call: Call, inputs: Sequence[Tensor], out: Tensor) -> None:
        """Note a step that writes into existing memory."""
        try:
            if any(self._is_open_to_numpy(x._buffer) for x in call.written(inputs, out)):
                raise Untraceable("it writes to a tensor on an array's memory", AS_TENSOR)
            self.written.update(x.slot for x in self._note(call, inputs, out).writes)
        except Untraceable as obstacle:
            self._give_up(obstacle)
            call.runner(out._form)(out, inputs)

    def _note(self, call: Call, inputs: Sequence[Tensor], out: Tensor) -> Step:
        assert isinstance(call.primitive, Computation)
        target, *reads = (self.operand(x) for x in (out, *inputs))
        step = Step(call.primitive, target, reads, [out._form, *call.inputs])
        if self._watch.is_in_try() and step.may_fail:
            raise Untraceable(
                f"it may catch an error of {call.primitive.name}, which values decide"
            )
        if out.size:
            self.graph.steps.append(step)
        self._backlog.add(call, inputs, out)
        return step

    def catch_up(self) -> None:
        """Compute what has been noted, and stand aside."""
        if modes.interceptor is self:
            modes.interceptor = None
        self._places.clear()
        self._backlog.catch_up(self._as_read)

    def notice(self, event: Event, subject: Any) -> None:
        """Account for something that is no computation."""
        try:
            self._account_for(event, subject)
        except Untraceable as obstacle:
            self._give_up(obstacle)

    def _account_for(self, event: Event, subject: Any) -> None:
        if event is Event.MADE:
            self._made[id(subject)] = subject
        elif event is Event.FILLED:
            self._note_filling(subject._buffer)
        elif event is Event.READ:
            if not self._is_known(subject._buffer):
                raise values_needed()
        elif event is Event.MOVED:
            if not hasattr(subject, "_buffer"):  # it is only now being made, as a Parameter is
                self._made[id(subject)] = subject
            elif not self.is_own(subject):
                raise Untraceable("it resizes or converts in place a tensor from outside")
        elif event is Event.SHOWN:
            site = self._watch.site()
            if (
                site
                and not self._is_known(subject._buffer)
                and not site.listing.is_printed(site.span)
            ):
                raise Untraceable("it turns a tensor into text")
        elif event is Event.SAVED:
            self._save(subject)
        elif event is Event.ENTROPY:
            raise Untraceable("it seeds a generator from the system's entropy")
        elif subject.birth < self.start:
            self._touch_grad(subject, reads=event is Event.GRAD_READ)

    def _is_known(self, buffer: Buffer) -> bool:
        """Whether a buffer holds now what it will at each call."""
        place = self._places.get(buffer)
        return buffer in self._filled and not (place and place.slot in self.written)

    def _note_filling(self, buffer: Buffer) -> None:
        """New memory is a constant. An array in reach, or a GPU's memory, is read afresh."""
        if buffer.on_host and not (buffer.imported and self._arrays.overlap(buffer.memory)):
            self._filled.add(buffer)
        elif buffer.on_host and (site := self._watch.site()):
            self._arrays.note_import(buffer.memory, site)

    def _is_open_to_numpy(self, buffer: Buffer) -> bool:
        """Whether the function has an array on some of a buffer's memory."""
        return (
            buffer.on_host
            and buffer.shared
            and (buffer in self._filled or self._arrays.overlap(buffer.memory))
        )

    def _save(self, saved: Saved) -> None:
        if not self._is_open_to_numpy(saved.buffer):
            self._backlog.saved.add(saved)
            return
        x = wrap(saved.form, saved.buffer, saved.offset)
        copy = self.execute(find_call((Copy(x._form.fresh()), x._form)), [x])
        copy._buffer.version = saved.version
        saved.snapshot = Saved(copy)

    def check_untouched(self, array: NDArray, label: str) -> None:
        """Refuse an array that comes into reach after its memory has been computed with."""
        if any(np.may_share_memory(x.memory, array) for x in self._used - self._as_read.keys()):
            raise Untraceable(f"it uses both `{label}` and a tensor on its memory", AS_TENSOR)

    def _touch_grad(self, node: Node, reads: bool) -> None:
        if node not in self._leaves:
            raise Untraceable(
                "its backward pass leads into a graph that was recorded outside it",
                "Compile the forward pass with it, or call backward outside.",
            )
        owner, grad = self._leaves[node], node._grad
        if owner not in self.grads_before:
            self.grads_before[owner] = grad
            if reads:
                self.gradients.append(
                    GradientOf(owner, None if grad is None else self.declare(grad))
                )

    def index_of(self, x: Tensor) -> int | None:
        """Return the position of `x` among the inputs, if it came from outside."""
        if id(x) not in self._indices and not self.is_own(x):
            self.declare(x)
        return self._indices.get(id(x))

    def input_with_base(self, base: Tensor) -> int | None:
        """Return the position of an input that is `base` or a view of it."""
        return self._bases.get(id(base))

    def operand(self, x: Tensor) -> Operand:
        """Return `x` as a view of a slot."""
        base = base_of(x)
        if id(x) not in self._indices and not self.is_own(x):
            self.declare(x)
        elif id(base) not in self._bases and not self.is_own(base):
            self.declare(base)
        elif x._buffer not in self._places and x._buffer not in self._filled:
            self.declare(detach(base))  # whatever is done to `base` itself, each call does anew
        return self.locate(x._form, x._buffer, x._offset)

    def locate(self, form: Form, buffer: Buffer, offset: int) -> Operand:
        """Return a view of a buffer that the trace has met, as a view of a slot."""
        if buffer not in self._places:
            if buffer not in self._filled:
                raise Untraceable("it saves for its gradient a tensor that it never computes with")
            copy = self._as_read[buffer] = Buffer(_bytes_of(buffer).copy())
            self._places[buffer] = _Place(
                self.graph.add(Memory(Role.CONSTANT, copy.nbytes, copy)), 0
            )
        slot, origin = self._places[buffer]
        if buffer.on_host and buffer.shared:
            self._used.add(buffer)
            if buffer not in self._as_read and self._is_open_to_numpy(buffer):
                self._as_read[buffer] = Buffer(_bytes_of(buffer).copy())
            self._check_as_read(buffer)
        offset -= origin
        if slot in self._extents and form.size:
            low, high = self._extents[slot]
            if offset + form.span.low_byte < low or offset + form.span.high_byte > high:
                raise Untraceable(
                    "as_strided reaches outside a tensor that it was given", "Pass the whole."
                )
        return form.operand(slot)._replace(offset=offset)

    def _check_as_read(self, buffer: Buffer) -> None:
        copy = self._as_read.get(buffer)
        if copy and not np.array_equal(copy.memory, _bytes_of(buffer)):
            raise Untraceable("it changes an array after computing with it", "Use a new array.")

    def is_own(self, x: Tensor) -> bool:
        """Whether the function made `x`."""
        return id(x) in self._made

    def declare(self, x: Tensor) -> int:
        """Take a tensor from outside as an input, and return its position."""
        if not x._buffer.holds_values:
            raise escaped()
        index, base = len(self.inputs), base_of(x)
        self.inputs.append(x)
        self._indices.setdefault(id(x), index)
        self._bases.setdefault(id(base), index)
        self._before += [_Before(t, t._base, t._node, t.name, t._buffer.version) for t in (x, base)]
        if base is x and x._node is not None and x._node.backward is None:
            self._leaves.setdefault(x._node, index)
        if x._buffer not in self._places:
            self._places[x._buffer] = _Place(self.graph.add(Memory(Role.ARGUMENT)), x._offset)
            self.anchors[len(self.graph.memory) - 1] = index
        slot, origin = self._places[x._buffer]
        if self.graph.memory[slot].role is Role.ARGUMENT:
            low, high = (x._offset - origin + end for end in (x.span.low_byte, x.span.high_byte))
            known = self._extents.get(slot, (low, high))
            self._extents[slot] = min(low, known[0]), max(high, known[1])
        return index

    def check_outside_is_unchanged(self) -> None:
        """Refuse a trace that did to what came from outside more than a replay would."""
        for buffer in self._used - self._filled:
            self._check_as_read(buffer)
        for x, base, node, name, _ in self._before:
            if x.name != name:
                raise Untraceable("it names a tensor from outside")
            if x._base is not base or (base_of(x) is x and x._node is not node):
                raise Untraceable(
                    "it sets requires_grad on a tensor from outside, or records a write to one"
                )

    def undo(self) -> None:
        """Put the inputs' gradients, nodes, names and versions back as they were."""
        owners = {index: node for node, index in self._leaves.items()}
        for index, grad in self.grads_before.items():
            owners[index]._grad = grad
        for x, base, node, name, version in reversed(self._before):
            x._base, x._node, x.name, x._buffer.version = base, node, name, version
        drop_memos()
        self._void_written_constants()

    def _void_written_constants(self) -> None:
        """Take away values that are out of date, from tensors that outlive the trace."""
        for x in list(self._made.values()):
            place = self._places.get(x._buffer)
            if place and place.slot in self.written and x._buffer in self._filled:
                x._buffer = TracedBuffer(x._buffer.nbytes)
                vars(x).pop("_array", None)


def _bytes_of(buffer: Buffer) -> NDArray:
    return buffer.memory.reshape(-1).view(np.uint8)
