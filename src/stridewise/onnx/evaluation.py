"""Applying rules to values. What follows from shapes and constants alone is folded on the way."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from stridewise.backends.cpu.device import CPU
from stridewise.backends.device import Device
from stridewise.core.dtypes import DType, float_limits
from stridewise.core.errors import ArgumentError, Error, ShapeError, UnsupportedError
from stridewise.onnx.graph import Graph, Node
from stridewise.onnx.registry import Nature, Passing, Value
from stridewise.ops.importing import asarray
from stridewise.tensors.calls import Call
from stridewise.tensors.devices import NoKernelError
from stridewise.tensors.modes import Interceptor, intercepting, is_tracing
from stridewise.tensors.tensor import Tensor

# Elements. A trace keeps a copy of what is folded, and a kernel makes more as fast as it reads.
MOST_FOLDED = 1 << 16
_MOST_COMPARED = 64  # elements: enough for any shape

# What a trace has moved to a GPU, by the id of the copy, whose values the trace does not know.
_SOURCES: dict[int, Tensor] = {}


class Placement(NamedTuple):
    """Where a model computes, and the dtype that stands in for its own float, if another does."""

    device: Device = CPU
    stored: DType | None = None
    computed: DType | None = None

    @property
    def is_narrowed(self) -> bool:
        """Whether a shorter float stands in."""
        stored, computed = self.stored, self.computed
        return stored is not None and computed is not None and computed.itemsize < stored.itemsize

    def of(self, x: Any) -> Any:
        """Return a value there."""
        if not isinstance(x, Tensor):
            return x and [self.of(item) for item in x]
        if self.stored is not None and x.dtype == self.stored:
            return x.to(self.device, dtype=self.computed)
        if x.device is self.device:
            return x
        moved = x.to(self.device)
        if is_tracing():
            _SOURCES[id(moved)] = x
            weakref.finalize(moved, _SOURCES.pop, id(moved))
        return moved

    def of_constant(self, x: Tensor) -> Tensor:
        """Return a constant there. Under `compile`, it is a constant of the trace."""
        if self.stored is not None and x.dtype == self.stored:
            # Masks are made of the lowest float, which as infinity would give NaN for their zeros.
            limit, values = float(float_limits(self.computed or x.dtype).max), x._array
            wide = values.astype(np.float64)
            x = asarray(np.where(np.isinf(wide), wide, wide.clip(-limit, limit)).astype(x.dtype))
        elif is_tracing():
            x = asarray(x._array.copy())  # a copy that the trace makes would have no values
        placed: Tensor = self.of(x)
        return placed


class _TooLarge(Exception):
    """Folding would make more than `MOST_FOLDED` elements."""


class _Folding(Interceptor):
    """Computes at once, even inside a trace, and refuses a large result before allocating it."""

    computes = True

    def execute(self, call: Call, inputs: Sequence[Tensor]) -> Tensor:
        if call.result.size > MOST_FOLDED:
            raise _TooLarge
        return call.execute(inputs)

    def write(self, call: Call, inputs: Sequence[Tensor], out: Tensor) -> None:
        if out.size > MOST_FOLDED:
            raise _TooLarge
        call.runner(out._form)(out, inputs)


_FOLDING = _Folding()

BodyRunner = Callable[[Graph, Mapping[str, Value], Placement, Sequence[Value]], list[Value]]


def known_copy(x: Tensor) -> Tensor:
    """Return a tensor's present values as a constant. A trace refuses if it cannot know them."""
    values = np.array(_SOURCES.get(id(x), x).tolist(), x.dtype).reshape(x.shape)
    with intercepting(_FOLDING):
        return asarray(values)


def content_of(x: Tensor) -> Hashable:
    """Return what two constants share only if their forms and values are the same."""
    return x._form, x._array.tobytes()


class Evaluation:
    """One pass over some nodes. Each name is among `values`, or is `known` while tracing too."""

    def __init__(
        self,
        values: dict[str, Value],
        known: dict[str, Tensor],
        placement: Placement,
        run_body: BodyRunner | None = None,
    ) -> None:
        self.values, self.known = values, known
        self._placement, self._run_body = placement, run_body
        self._unrounded = set[str]()  # the results of exact nodes, which other readers round
        self._folded: dict[Hashable, list[Tensor]] = {}

    def __getitem__(self, name: str) -> Value:
        if name not in self.values:
            self.values[name] = self._placement.of_constant(self.known[name])
        x = self.values[name]
        return self._placement.of(x) if name in self._unrounded else x

    def _exactly(self, name: str) -> Value:
        """Return a value in the model's own float."""
        device, stored, computed = self._placement
        if name in self.known:
            return Placement(device).of_constant(self.known[name])
        x: Value = Placement(device, computed, stored).of(self.values[name])
        return x

    def step(self, node: Node) -> None:
        """Find a node's outputs."""
        if self.fold(node):
            return
        value_of, placement = self.__getitem__, self._placement
        if node.is_exact and placement.is_narrowed:
            value_of, placement = self._exactly, Placement(placement.device)
            self._unrounded.update(node.outputs)
        try:
            results = self._apply(node, value_of)
        except NoKernelError:  # such as sorting; a user cannot move one node's operands
            results = self._apply(node, lambda name: Placement(CPU).of(value_of(name)))
        for name, x in results:
            self.values[name] = placement.of(x)
        for part in () if results else node.spelled:
            self.step(part)

    def fold(self, node: Node) -> bool:
        """Make a node's outputs known if they follow from what is, and say whether they are."""
        nature, known = node.rule.nature, self.known
        is_shape = nature is Nature.SHAPE and node.inputs[0] in self.values
        is_pure = nature is Nature.PURE or nature is Nature.SHAPE
        if not (is_shape or (is_pure and all(map(known.__contains__, node.reads)))):
            return False
        key = self._key_of(node, is_shape)
        results = self._folded.get(key) or self._computed_now(node, is_shape)
        if not results:
            return False
        if key:
            self._folded[key] = results
        known.update(zip(filter(None, node.outputs), results, strict=True))
        return True

    def _key_of(self, node: Node, is_shape: bool) -> Hashable:
        """Return what nodes share only if they fold alike, as each layer's sizes do; or None."""
        if node.kind is None:
            return None
        if is_shape:
            x = self.values[node.inputs[0]]
            return (node.kind, x._form) if isinstance(x, Tensor) else None
        inputs = [self.known[name] for name in node.inputs if name]
        if any(x.size > _MOST_COMPARED for x in inputs):
            return None
        return node.kind, *map(content_of, inputs)

    def _computed_now(self, node: Node, is_shape: bool) -> list[Tensor]:
        """Return a node's outputs, or none if they are not all small tensors."""
        try:
            with intercepting(_FOLDING):
                pairs = self._apply(node, (self.values if is_shape else self.known).__getitem__)
        except _TooLarge:
            return []
        results = [x for _, x in pairs]
        return (
            results if all(isinstance(x, Tensor) and x.size <= MOST_FOLDED for x in results) else []
        )

    def _apply(self, node: Node, value_of: Callable[[str], Value]) -> list[tuple[str, Any]]:
        try:
            inputs = [
                self._argument(name, how, value_of) if name else None
                for name, how in zip(node.inputs, node.passings, strict=True)
            ]
            results = node.rule.function(*inputs, **self._keywords(node))
            if results is NotImplemented:
                return []
            results = results if isinstance(results, tuple) else (results,)
            if any(node.outputs[len(results) :]):
                raise UnsupportedError(f"only its first {len(results)} outputs are supported.")
        except Error as error:
            error.args = (f"{node}: {error}",)
            raise
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            given = ", ".join(
                _described(self.known.get(x, self.values.get(x))) for x in node.inputs
            )
            message = f"{node}: its attributes do not fit its inputs, {given}: {error}"
            raise ArgumentError(message) from error
        return [(name, x) for name, x in zip(node.outputs, results, strict=False) if name]

    def _argument(self, name: str, how: Passing, value_of: Callable[[str], Value]) -> Any:
        if how is Passing.TENSOR:
            return value_of(name)
        known = self.known.get(name)
        if how is Passing.NUMBER_IF_KNOWN:
            return value_of(name) if known is None or known.ndim else known._array.item()
        if known is None:
            raise UnsupportedError(f"{name!r} comes from more than {MOST_FOLDED} elements.")
        if how is Passing.LIST:
            return known._array.ravel().tolist()
        if known.size != 1:
            raise ShapeError(f"{name!r} must be one number, not {known._form}.")
        return known._array.item() if how is Passing.NUMBER else known._array.flat[0]

    def _keywords(self, node: Node) -> dict[str, Any]:
        if not node.bodies:
            return node.attributes
        return node.attributes | {name: self._bound(x) for name, x in node.bodies.items()}

    def _bound(self, body: Graph) -> Callable[..., list[Value]]:
        assert self._run_body is not None
        run = partial(self._run_body, body, {x: self[x] for x in body.captured}, self._placement)
        return lambda *inputs: run([*map(self._placement.of, inputs)])


def _described(x: Value) -> str:
    return str(x._form) if isinstance(x, Tensor) else "none" if x is None else "a sequence"


def fold_constants(graph: Graph, outer: Mapping[str, Tensor] | None = None) -> Graph:
    """Return a graph without the nodes that constants alone decide. `outer` surround a body."""
    is_body, outer = outer is not None, outer or {}
    constants = {name: outer[name] for name in graph.captured if name in outer} | graph.constants
    known = {name: x for name, x in constants.items() if x.size <= MOST_FOLDED}
    evaluation, nodes = Evaluation({}, known, Placement()), []
    for node in graph.nodes:
        is_folded = False
        # A branch may be wrong for constants with which it is never taken.
        with suppress(Error) if is_body else nullcontext():
            is_folded = evaluation.fold(node)
        if not is_folded:
            bodies = {name: fold_constants(x, known) for name, x in node.bodies.items()}
            nodes.append(node.with_attributes(bodies) if bodies else node)
    return Graph(graph.inputs, graph.outputs, nodes, constants | known)
