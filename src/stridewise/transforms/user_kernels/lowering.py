"""From a traced program to the kernel IR, for one element or for one vector of them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from stridewise.core.dtypes import DType, int64, kind
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder
from stridewise.ir.casts import cast, from_storage, to_storage, value_type
from stridewise.ir.values import F32, Value, constant, greater, halves, select
from stridewise.tensors.primitives import arithmetic
from stridewise.transforms.user_kernels.graph import Loop, Node, Op, Program
from stridewise.transforms.user_kernels.reads import Lanes, read

_LONGEST_STEP = 1 << 31  # so that a run whose ends are in range cannot have wrapped in between


class Source(NamedTuple):
    """A tensor argument. Axis i of `array`, which is None if it is empty, is logical `axes[i]`."""

    array: Array | None
    axes: tuple[int, ...]
    shape: Sequence[Value]


class Inputs(NamedTuple):
    """What a program is given at run time. Shapes are logical."""

    shape: Sequence[Value]
    sources: Sequence[Source]
    scalars: Sequence[Value]


def evaluate(
    k: Builder, program: Program, inputs: Inputs, coordinates: Sequence[Lanes], lanes: int
) -> Value:
    """Emit the program at some logical coordinates, and return its result in every lane."""
    lowering = _Lowering(k, inputs, coordinates, lanes)
    lowering.run(program.nodes)
    return lowering.value(program.result).spread(lanes)


def ready_to_store(k: Builder, value: Value, dtype: DType) -> Value:
    """Return `value`, such that a GPU can cast it to `dtype` without float64."""
    narrow_float = kind(dtype) == "f" and dtype.itemsize == 2
    return value.to(F32) if k.target.is_gpu and narrow_float and value.type.kind != "f" else value


class _Lowering:
    """The values of nodes. Those that are the same in all lanes stay scalars."""

    def __init__(self, k: Builder, inputs: Inputs, at: Sequence[Lanes], lanes: int) -> None:
        self._k, self._inputs, self._at, self._lanes = k, inputs, at, lanes
        self._known: dict[Node, Lanes] = {}

    def value(self, node: Node) -> Value:
        return self._known[node].value(self._lanes)

    def run(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            if node.op is Op.FOLD:
                self._fold(node.detail, *node.args)
            elif node.op is Op.COORDINATE:
                self._known[node] = self._at[node.detail]
            elif node.op is not Op.BOUND:
                self._known[node] = self._stepping(node) or Lanes(self._compute(node))

    def _compute(self, node: Node) -> Value:
        inputs, target = self._inputs, self._k.target
        match node.op:
            case Op.CONSTANT:
                return constant(node.detail, value_type(node.dtype))
            case Op.SCALAR:
                return inputs.scalars[int(node.detail)]
            case Op.SIZE:
                position, axis = node.detail
                return (inputs if position is None else inputs.sources[position]).shape[int(axis)]
            case Op.READ:
                position, clamped = node.detail
                array, axes, _ = inputs.sources[position]
                if array is None:
                    return constant(0, value_type(node.dtype))
                return read(array, [self._known[node.args[i]] for i in axes], self._lanes, clamped)
            case Op.CAST:
                value = ready_to_store(self._k, self.value(node.args[0]), node.dtype)
                return from_storage(to_storage(value, node.dtype, target), node.dtype, target)
        values = [self.value(arg) for arg in node.args]
        lanes = max(value.lanes for value in values)
        types = map(value_type, node.detail.rule([arg.dtype for arg in node.args]).operands)
        result: Value = node.detail.on_values(*(x.spread(lanes) for x in map(cast, values, types)))
        return result

    def _stepping(self, node: Node) -> Lanes | None:
        """Return integer arithmetic's result as a first lane and a constant step, if it has one."""
        if node.op is not Op.APPLY or any(x.dtype != int64 for x in (node, *node.args)):
            return None
        args, primitive = [self._known[arg] for arg in node.args], node.detail
        if not all(arg.is_regular for arg in args):
            return None
        first, last = args[0], args[-1]
        if primitive is arithmetic.add:
            step = first.step + last.step
        elif primitive is arithmetic.subtract:
            step = first.step - last.step
        elif primitive is arithmetic.negative:
            step = -first.step
        elif primitive is arithmetic.multiply and node.args[0].op is Op.CONSTANT:
            step = node.args[0].detail * last.step
        elif primitive is arithmetic.multiply and node.args[1].op is Op.CONSTANT:
            step = first.step * node.args[1].detail
        else:
            return None
        base = primitive.on_values(*(arg.base for arg in args))
        return Lanes(base, step) if abs(step) < _LONGEST_STEP else None

    def _fold(self, loop: Loop, count: Node, *initial: Node) -> None:
        k, counts = self._k, self.value(count)
        cells = [k.variable(self.value(node).spread(self._lanes)) for node in initial]
        with k.loop(_largest(counts)) as i:
            before = [cell.value for cell in cells]
            self._known[loop.counter] = Lanes(i)
            self._known.update(zip(loop.carried, map(Lanes, before), strict=True))
            self.run(loop.body)
            for cell, old, node in zip(cells, before, loop.following, strict=True):
                new = self.value(node).to(old.type).spread(self._lanes)
                # Lanes that have finished keep their values while the others go on.
                cell.value = new if counts.lanes == 1 else select(i < counts, new, old)
        self._known.update(zip(loop.results, (Lanes(cell.value) for cell in cells), strict=True))


def _largest(vector: Value) -> Value:
    while vector.lanes > 1:
        vector = greater(*halves(vector))
    return vector
