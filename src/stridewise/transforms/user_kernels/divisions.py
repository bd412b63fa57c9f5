"""Finding where a kernel's result comes from an integer divided by zero.

A kernel cannot raise, and computes both branches of `k.where`. So a second program runs first, and
follows such divisions to the result. It is needed only if the call leaves a divisor in doubt.
"""

from collections.abc import Sequence
from functools import lru_cache, reduce

from stridewise.core.dtypes import bool_
from stridewise.tensors.primitives import arithmetic, logic
from stridewise.tensors.primitives.elementwise import Elementwise
from stridewise.tensors.tensor import Tensor
from stridewise.transforms.user_kernels.graph import Loop, Node, Op, Program, walk

_PROGRAMS_KEPT = 256


def soundness(program: Program, given: Sequence[object]) -> Program | None:
    """Return a program that is false where the result is spoilt, unless this call spoils none."""
    tensors = [x for x in given if isinstance(x, Tensor)]

    def may_be_zero(divisor: Node) -> bool:
        if divisor.op is Op.CONSTANT:
            return not divisor.detail
        if divisor.op is Op.SCALAR:
            return not program.scalars[divisor.detail][0].evaluate(given)
        if divisor.op is Op.SIZE:
            position, axis = divisor.detail
            return position is not None and not tensors[position].shape[axis]
        return True

    doubtful = frozenset(node for node in _divisions(program) if may_be_zero(node.args[1]))
    return _soundness(program, doubtful) if doubtful else None


@lru_cache(_PROGRAMS_KEPT)
def _divisions(program: Program) -> list[Node]:
    return [
        node
        for node in walk(program.nodes)
        if node.op is Op.APPLY
        and node.detail in (arithmetic.floor_divide, arithmetic.remainder)
        and node.dtype.kind in "iu"
    ]


@lru_cache(_PROGRAMS_KEPT)
def _soundness(program: Program, doubtful: frozenset[Node]) -> Program:
    follower = _Follower(doubtful)
    nodes = follower.block(program.nodes)
    return Program([follower.always, *nodes], follower.sound(program.result), program.scalars)


class _Follower:
    """Adds, beside each node that a division may spoil, one that says whether it is sound."""

    def __init__(self, doubtful: frozenset[Node]) -> None:
        self.always = Node(Op.CONSTANT, bool_, detail=True)
        self._doubtful = doubtful
        self._sound: dict[Node, Node] = {}

    def sound(self, node: Node) -> Node:
        return self._sound.get(node, self.always)

    def block(self, nodes: Sequence[Node]) -> list[Node]:
        block: list[Node] = []
        for node in nodes:
            if node.op is Op.FOLD:
                self._fold(block, node)
                continue
            block.append(node)
            needs = [self._sound[x] for x in node.args if x in self._sound]
            if node in self._doubtful:
                needs.append(_added(block, logic.logical_and, node.args[1], self.always))
            elif needs and node.detail is logic.where:
                condition, *branches = node.args
                chosen = _added(block, logic.where, condition, *map(self.sound, branches))
                needs = [self.sound(condition), chosen]
            if needs:
                self._sound[node] = reduce(
                    lambda a, b: _added(block, logic.logical_and, a, b), needs
                )
        return block

    def _fold(self, block: list[Node], node: Node) -> None:
        """Carry each value's soundness round the loop with it."""
        loop: Loop = node.detail
        count, *initial = node.args
        carried, results = ([Node(Op.BOUND, bool_) for _ in initial] for _ in range(2))
        self._sound.update(zip(loop.carried, carried, strict=True))
        body = self.block(loop.body)
        both = Loop(
            loop.counter,
            [*loop.carried, *carried],
            body,
            [*loop.following, *map(self.sound, loop.following)],
            [*loop.results, *results],
        )
        block.append(Node(Op.FOLD, node.dtype, [*node.args, *map(self.sound, initial)], both))
        for result, sound in zip(loop.results, results, strict=True):
            self._sound[result] = _added(block, logic.logical_and, sound, self.sound(count))


def _added(block: list[Node], primitive: Elementwise, *args: Node) -> Node:
    block.append(Node(Op.APPLY, bool_, args, primitive))
    return block[-1]
