"""From a traced program to the kernel IR, for one element or for one vector of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from stridewise.core.dtypes import DType, int64, kind
from stridewise.core.layout import inverse
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder
from stridewise.ir.casts import cast, from_storage, to_storage, value_type
from stridewise.ir.values import F32, Value, as_index, constant, greater, halves, select
from stridewise.plans.maps import Tabulated
from stridewise.tensors.primitives import arithmetic
from stridewise.transforms.user_kernels.graph import Loop, Node, Op, Program, walk
from stridewise.transforms.user_kernels.reads import Lanes, read

_LONGEST_STEP = 1 << 31  # so that a run whose ends are in range cannot have wrapped in between


@dataclass(frozen=True)
class ProgramRule:
    """A program's `ElementRule`, for a result with its axes in `order` and tensors in `axes`."""

    program: Program
    order: tuple[int, ...]
    axes: tuple[tuple[int, ...], ...]

    @property
    def cost(self) -> int:
        """The operations in it, counting those in a loop once."""
        return sum(node.op in (Op.READ, Op.APPLY) for node in walk(self.program.nodes)) or 1

    @property
    def has_loops(self) -> bool:
        """Whether it has loops."""
        return any(node.op is Op.FOLD for node in self.program.nodes)

    @property
    def dtypes(self) -> set[DType]:
        """Those that it computes in."""
        return {node.dtype for node in walk(self.program.nodes)}

    def __call__(
        self, k: Builder, given: Tabulated, at: Sequence[Value], lanes: int, axis: int
    ) -> Value:
        """Emit the program, and return its result in every lane."""
        point = [Lanes(i, step=int(lanes > 1 and number == axis)) for number, i in enumerate(at)]
        lowering = _Lowering(k, self, given, [point[i] for i in inverse(self.order)], lanes)
        lowering.run(self.program.nodes)
        return _ready_to_store(
            k, lowering.value(self.program.result).spread(lanes), given.out.dtype
        )


def _ready_to_store(k: Builder, value: Value, dtype: DType) -> Value:
    """Return `value`, such that a GPU can cast it to `dtype` without float64."""
    narrow_float = kind(dtype) == "f" and dtype.itemsize == 2
    return value.to(F32) if k.target.is_gpu and narrow_float and value.type.kind != "f" else value


class _Lowering:
    """The values of nodes. Those that are the same in all lanes stay scalars."""

    def __init__(
        self, k: Builder, element: ProgramRule, given: Tabulated, at: Sequence[Lanes], lanes: int
    ) -> None:
        self._k, self._element, self._given, self._at, self._lanes = k, element, given, at, lanes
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
        element, given, target = self._element, self._given, self._k.target
        match node.op:
            case Op.CONSTANT:
                return constant(node.detail, value_type(node.dtype))
            case Op.SCALAR:
                scalar: Array = given.scalars[node.detail]
                return scalar[()]
            case Op.SIZE:
                position, axis = node.detail
                x = given.out if position is None else given.tensors[position]
                axes = element.order if position is None else element.axes[position]
                return as_index(x.shape[inverse(axes)[axis]] if isinstance(x, Array) else x[axis])
            case Op.READ:
                position, clamped = node.detail
                array, axes = given.tensors[position], element.axes[position]
                if not isinstance(array, Array):
                    return constant(0, value_type(node.dtype))
                return read(array, [self._known[node.args[i]] for i in axes], self._lanes, clamped)
            case Op.CAST:
                value = _ready_to_store(self._k, self.value(node.args[0]), node.dtype)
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
