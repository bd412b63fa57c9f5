"""The tracer: it stands at the dispatch point and notes steps in place of computing them.

The function runs on the caller's own tensors, whose memory is neither read nor written. Whatever
else it does to them, `undo` takes back, and each replay does anew.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from stridewise.backends.buffer import Buffer
from stridewise.core.dtypes import NDArray
from stridewise.kernels.plan import Operand
from stridewise.tensors import tape
from stridewise.tensors.calls import Call
from stridewise.tensors.differentiable import detach
from stridewise.tensors.form import Form
from stridewise.tensors.graph import Node, clock
from stridewise.tensors.making import wrap
from stridewise.tensors.modes import Event, Interceptor
from stridewise.tensors.primitive import Computation
from stridewise.tensors.tensor import Tensor
from stridewise.tensors.traced import TracedBuffer, escaped, values_needed
from stridewise.transforms.compiler.graph import Graph, Memory, Role, Step


class Untraceable(BaseException):
    """The call must run eagerly. It is no `Exception`, so that the traced function lets it pass."""


class GradientOf(NamedTuple):
    """An input that is found at each call as the `.grad` of an earlier one, or must be None."""

    owner: int
    present: bool


class _Place(NamedTuple):
    slot: int
    origin: int  # the byte in the buffer from which the slot's offsets count


class Tracer(Interceptor):
    """Builds a `Graph`. `inputs` are the tensors that each call must supply, in order."""

    def __init__(self, inputs: Sequence[Tensor], captured_arrays: Sequence[NDArray]) -> None:
        self.graph = Graph()
        self.inputs: list[Tensor] = []
        self.discovered: list[Tensor | GradientOf] = []  # where those beyond the given are found
        self.anchors: dict[int, int] = {}  # for each argument slot, the input that it counts from
        self.written: set[int] = set()  # slots
        self.grads_before: dict[int, Tensor | None] = {}  # by input
        self._captured_arrays = captured_arrays
        self._places: dict[Buffer, _Place] = {}
        self._reaches: dict[int, tuple[int, int]] = {}  # the bytes of an argument that inputs cover
        self._made: WeakValueDictionary[int, Tensor] = WeakValueDictionary()  # by id
        self._filled: set[Buffer] = set()
        self._indices: dict[int, int] = {}  # by the id of an input
        self._bases: dict[int, int] = {}  # by the id of an input's base
        self._before: list[tuple[Tensor, Tensor | None, Node | None, int]] = []
        self._leaves: dict[Node, int] = {}
        self.start = next(clock)
        for x in inputs:
            self._declare(x)

    def execute(self, call: Call, inputs: Sequence[Tensor]) -> Tensor:
        """Note a step, and return a tensor without values."""
        buffer = TracedBuffer(call.result.span.high_byte)
        self._places[buffer] = _Place(self.graph.add(Memory(Role.TEMPORARY, buffer.nbytes)), 0)
        result = wrap(call.result, buffer, 0)
        self._note(call, inputs, result)
        return result

    def write(self, call: Call, inputs: Sequence[Tensor], out: Tensor) -> None:
        """Note a step that writes into existing memory."""
        if out._buffer in self._filled and out._buffer.shared:
            raise Untraceable("it writes to an array that no guarded variable holds")
        self.written.add(self._note(call, inputs, out).slot)

    def _note(self, call: Call, inputs: Sequence[Tensor], out: Tensor) -> Operand:
        assert isinstance(call.primitive, Computation)
        target, *reads = (self.operand(x) for x in (out, *inputs))
        if out.size:
            self.graph.steps.append(Step(call.primitive, target, reads, [out._form, *call.inputs]))
        return target

    def notice(self, event: Event, subject: Any) -> None:
        """Account for something that is no computation."""
        if event is Event.MADE:
            self._made[id(subject)] = subject
        elif event is Event.FILLED:
            if not subject._buffer.on_host:  # an import, which is read afresh like any capture
                return
            memory = subject._buffer.memory
            if not (
                subject._buffer.imported
                and any(np.may_share_memory(memory, a) for a in self._captured_arrays)
            ):
                self._filled.add(subject._buffer)
        elif event is Event.READ:
            place = self._places.get(subject._buffer)
            if subject._buffer not in self._filled or (place and place.slot in self.written):
                raise values_needed()
        elif event is Event.MOVED:
            if not hasattr(subject, "_buffer"):  # it is only now being made, as a Parameter is
                self._made[id(subject)] = subject
            elif not self.is_own(subject):
                raise Untraceable("it resizes or converts in place a tensor from outside")
        elif subject.birth < self.start:
            self._touch_grad(subject, reads=event is Event.GRAD_READ)

    def _touch_grad(self, node: Node, reads: bool) -> None:
        if node not in self._leaves:
            raise Untraceable("its backward pass leads into a graph that was recorded outside it")
        owner, grad = self._leaves[node], node._grad
        if owner not in self.grads_before:
            self.grads_before[owner] = grad
            if reads:
                self.discovered.append(GradientOf(owner, grad is not None))
                if grad is not None:
                    self._declare(grad)

    def index_of(self, x: Tensor) -> int | None:
        """Return the position of `x` among the inputs, if it came from outside."""
        if id(x) not in self._indices and not self.is_own(x):
            self._discover(x)
        return self._indices.get(id(x))

    def input_with_base(self, base: Tensor) -> int | None:
        """Return the position of an input that is `base` or a view of it."""
        return self._bases.get(id(base))

    def operand(self, x: Tensor) -> Operand:
        """Return `x` as a view of a slot."""
        base = tape.base_of(x)
        if id(x) not in self._indices and not self.is_own(x):
            self._discover(x)
        elif id(base) not in self._bases and not self.is_own(base):
            self._discover(base)
        elif x._buffer not in self._places and x._buffer not in self._filled:
            self._discover(detach(base))  # whatever is done to `base` itself, each call does anew
        return self.locate(x._form, x._buffer, x._offset)

    def locate(self, form: Form, buffer: Buffer, offset: int) -> Operand:
        """Return a view of a buffer that the trace has met, as a view of a slot."""
        if buffer not in self._places:
            if buffer not in self._filled:
                raise Untraceable("it saves for its gradient a tensor that it never computes with")
            copy = Buffer(_bytes_of(buffer).copy())
            self._places[buffer] = _Place(
                self.graph.add(Memory(Role.CONSTANT, copy.nbytes, copy)), 0
            )
        slot, origin = self._places[buffer]
        constant = self.graph.memory[slot].constant
        if constant and buffer.shared and not np.array_equal(constant.memory, _bytes_of(buffer)):
            raise Untraceable("it changes an array after computing with a tensor on its memory")
        offset -= origin
        if slot in self._reaches and form.size:
            low, high = self._reaches[slot]
            if offset + form.span.low_byte < low or offset + form.span.high_byte > high:
                raise Untraceable("as_strided reaches outside a tensor that it was given")
        return form.operand(slot)._replace(offset=offset)

    def is_own(self, x: Tensor) -> bool:
        """Whether the function made `x`."""
        return id(x) in self._made

    def _discover(self, x: Tensor) -> None:
        """Take as an input a tensor that the function reached by a path that is not guarded."""
        self.discovered.append(x)
        self._declare(x)

    def _declare(self, x: Tensor) -> None:
        if not x._buffer.holds_values:
            raise escaped()
        index, base = len(self.inputs), tape.base_of(x)
        self.inputs.append(x)
        self._indices.setdefault(id(x), index)
        self._bases.setdefault(id(base), index)
        self._before += [(t, t._base, t._node, t._buffer.version) for t in (x, base)]
        if base is x and x._node is not None and x._node.backward is None:
            self._leaves.setdefault(x._node, index)
        if x._buffer not in self._places:
            self._places[x._buffer] = _Place(self.graph.add(Memory(Role.ARGUMENT)), x._offset)
            self.anchors[len(self.graph.memory) - 1] = index
        slot, origin = self._places[x._buffer]
        if self.graph.memory[slot].role is Role.ARGUMENT:
            low, high = (x._offset - origin + end for end in (x.span.low_byte, x.span.high_byte))
            known = self._reaches.get(slot, (low, high))
            self._reaches[slot] = min(low, known[0]), max(high, known[1])

    def check_inputs_kept_their_nodes(self) -> None:
        """Refuse a trace that changed the place in the gradient graph of a tensor from outside."""
        for x, base, node, _ in self._before:
            if x._base is not base or (tape.base_of(x) is x and x._node is not node):
                raise Untraceable(
                    "it sets requires_grad on a tensor from outside, or records a write to one"
                )

    def undo(self) -> None:
        """Put the inputs' gradients, nodes and versions back as they were."""
        owners = {index: node for node, index in self._leaves.items()}
        for index, grad in self.grads_before.items():
            owners[index]._grad = grad
        for x, base, node, version in reversed(self._before):
            x._base, x._node, x._buffer.version = base, node, version

    def void_written_constants(self) -> None:
        """Take away values that are out of date, from tensors that outlive the trace."""
        for x in list(self._made.values()):
            place = self._places.get(x._buffer)
            if place and place.slot in self.written and x._buffer in self._filled:
                x._buffer = TracedBuffer(x._buffer.nbytes)
                vars(x).pop("_array", None)


def _bytes_of(buffer: Buffer) -> NDArray:
    return buffer.memory.reshape(-1).view(np.uint8)
