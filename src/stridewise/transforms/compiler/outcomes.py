"""What a traced call hands back, as a recipe that each replay follows with its own memory.

The recipe covers the part of the gradient graph that results still reach. So a compiled call is
recorded node for node as the eager one would be, with what the rules saved among its results.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from stridewise.backends.buffer import Buffer
from stridewise.tensors.autograd import tape
from stridewise.tensors.autograd.nodes import Backward, Node
from stridewise.tensors.autograd.saved import Saved
from stridewise.tensors.form import Form
from stridewise.tensors.making import base_of, wrap
from stridewise.tensors.primitive import Routing
from stridewise.tensors.tensor import Tensor
from stridewise.transforms.compiler.tracing import Tracer
from stridewise.transforms.state.obstacles import Untraceable


class _View(NamedTuple):
    form: Form
    anchor: int | None  # the input that the offset counts from, in an argument's memory
    result: int  # or else which result's memory
    offset: int

    def resolve(
        self, inputs: Sequence[Tensor], results: Sequence[Buffer]
    ) -> tuple[Form, Buffer, int]:
        if self.anchor is None:
            return self.form, results[self.result], self.offset
        anchor = inputs[self.anchor]
        return self.form, anchor._buffer, anchor._offset + self.offset


class _TensorRecipe(NamedTuple):
    view: _View
    base: int | None  # a tensor's number, or for the base of an input, ~index
    node: int | None
    name: str | None
    kind: type[Tensor]


class _NodeRecipe(NamedTuple):
    name: str
    form: Form
    parents: list[int | None]
    backward: Backward | None
    routing: Routing | None
    saved: dict[int, tuple[_View, bool]]  # with whether it was still intact
    keeps_grad: bool
    grad: int | None


class OutcomeWriter:
    """Writes the recipe. A negative number, ~index, stands for an input or for its node."""

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._tensors: list[_TensorRecipe] = []
        self._nodes: dict[int, _NodeRecipe] = {}  # by birth
        self._stale: set[int] = set()  # tensors that were overwritten behind their node's back
        self._numbers: dict[int, tuple[int, Tensor]] = {}  # by id
        self._pending: list[Node] = []
        self._results: dict[int, int] = {}  # by slot
        self._outer_nodes: dict[int, None] = {}

    def add(self, x: Tensor) -> int:
        """Return the number by which `Outcomes.build` will give the counterpart of `x`."""
        tracer = self._tracer
        if (index := tracer.index_of(x)) is not None:
            return ~index
        if id(x) not in self._numbers:
            tracer.operand(x)
            base, base_number, node = base_of(x), None, None
            if base is not x:
                index = tracer.input_with_base(base)
                base_number = self.add(base) if index is None else ~index
            elif x._node is not None:
                node = x._node.birth
                self._pending.append(x._node)
                if x._node.version not in (None, x._buffer.version):
                    self._stale.add(len(self._tensors))
            self._numbers[id(x)] = len(self._tensors), x
            self._tensors.append(
                _TensorRecipe(
                    self._view(x._form, x._buffer, x._offset), base_number, node, x.name, type(x)
                )
            )
        return self._numbers[id(x)][0]

    def finish(self) -> Outcomes:
        """Take in the nodes that the tensors reach, and return the recipe."""
        tracer = self._tracer
        boundary = {x._node: index for index, x in reversed([*enumerate(tracer.inputs)])}
        while self._pending:
            node = self._pending.pop()
            if node.birth in self._nodes:
                continue
            if node.birth < tracer.start:
                raise Untraceable(
                    "its results depend on a gradient graph that it was not given",
                    "Pass that tensor as an argument, or detach() it.",
                )
            parents = [
                None if p is None else ~boundary[p] if p in boundary else p.birth
                for p in node.parents
            ]
            self._pending += [p for p in node.parents if p and p not in boundary]
            self._outer_nodes.update(
                (boundary[p], None) for p in node.parents if p and p in boundary
            )
            saved = {position: self._kept(x) for position, x in node.saved.items()}
            grad = None if node._grad is None else self.add(node._grad)
            self._nodes[node.birth] = _NodeRecipe(
                node.name,
                node.form,
                parents,
                node.backward,
                node.routing,
                saved,
                node.keeps_grad,
                grad,
            )
        return Outcomes(
            self._tensors, dict(sorted(self._nodes.items())), self._stale, [*self._outer_nodes]
        )

    def _kept(self, saved: Saved) -> tuple[_View, bool]:
        x = saved.snapshot or saved
        return self._view(x.form, x.buffer, x.offset), saved.version == saved.buffer.version

    def _view(self, form: Form, buffer: Buffer, offset: int) -> _View:
        tracer = self._tracer
        operand, graph = tracer.locate(form, buffer, offset), tracer.graph
        if operand.slot in tracer.anchors:
            return _View(form, tracer.anchors[operand.slot], 0, operand.offset)
        if operand.slot not in self._results:
            self._results[operand.slot] = len(graph.results)
            graph.results.append(operand.slot)
        return _View(form, None, self._results[operand.slot], operand.offset)


class Outcomes(NamedTuple):
    """The recipe."""

    tensors: list[_TensorRecipe]
    nodes: dict[int, _NodeRecipe]
    stale: set[int]
    joined_inputs: list[int]

    def outer_nodes(self, inputs: Sequence[Tensor]) -> dict[int, Node | None]:
        """Return the inputs' nodes that the recipe joins. Find them before the call writes."""
        return {~index: tape.node_of(inputs[index]) for index in self.joined_inputs}

    def build(
        self, inputs: Sequence[Tensor], results: Sequence[Buffer], nodes: dict[int, Node | None]
    ) -> list[Tensor]:
        """Return a list in which each tensor's number, negative ones too, is its index."""
        with_grads: list[tuple[Node, int]] = []
        for birth, recipe in self.nodes.items():
            name, form, parents, backward, routing, saved, keeps_grad, grad = recipe
            node = nodes[birth] = Node(
                name, form, [None if p is None else nodes[p] for p in parents], backward, routing
            )
            node.keeps_grad = keeps_grad
            for position, (view, intact) in saved.items():
                kept = Saved(wrap(*view.resolve(inputs, results)))
                if position < 0 or node.parents[position]:
                    kept.buffer.tracked = True  # or a gradient's own gradient would stop here
                kept.version = kept.version if intact else -1
                node.saved[position] = kept
            if grad is not None:
                with_grads.append((node, grad))

        tensors: list[Tensor] = []
        for number, (view, base, node_number, label, kind) in enumerate(self.tensors):
            x = wrap(*view.resolve(inputs, results))
            x.name, x.__class__ = label, kind
            if base is not None:
                x._base = tensors[base] if base >= 0 else base_of(inputs[~base])
            elif node_number is not None and (own := nodes[node_number]):
                tape.attach(x, own, follows_writes=own.backward is None)
                own.version = -1 if number in self.stale else own.version
            tensors.append(x)
        tensors += reversed(inputs)
        for node, grad in with_grads:
            node.grad = tensors[grad]
        return tensors
