"""What tracing a user's kernel leaves: typed nodes that know nothing of lanes, layouts or sizes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple, TypeAlias

from stridewise.core.dtypes import DType
from stridewise.core.errors import DTypeError, TraceError
from stridewise.core.origins import user_line
from stridewise.ir.casts import has_kernels


class Op(Enum):
    """What a node does. The comments say what its `detail` is."""

    CONSTANT = auto()  # the number
    SCALAR = auto()  # a position in `Program.scalars`
    COORDINATE = auto()  # an axis of the result
    SIZE = auto()  # a tensor's position, or None for the result, and an axis
    READ = auto()  # a tensor's position, and whether the coordinates are clamped
    APPLY = auto()  # an `Elementwise` primitive
    CAST = auto()
    FOLD = auto()  # a `Loop`; the arguments are the count and the initial values
    BOUND = auto()  # a fold gives it its value


@dataclass(frozen=True, eq=False)
class Node:
    """One value for each element of the result."""

    op: Op
    dtype: DType
    args: Sequence[Node] = ()
    detail: Any = None


class Loop(NamedTuple):
    """The body of a fold, which takes `carried` to `following`. The last of those are `results`."""

    counter: Node
    carried: Sequence[Node]
    body: Sequence[Node]
    following: Sequence[Node]
    results: Sequence[Node]


@dataclass(frozen=True, eq=False)
class Number:
    """A Python number, which has no dtype until it meets a value that has one."""

    kind: str
    evaluate: Callable[[Sequence[Any]], Any]  # of a call's positional arguments
    is_constant: bool

    def then(self, function: Callable[[Any], Any], kind: str) -> Number:
        """Return a function of this number."""
        return Number(kind, lambda given: function(self.evaluate(given)), self.is_constant)


Term: TypeAlias = Node | Number


@dataclass(frozen=True, eq=False)
class Program:
    """Nodes in order. A call passes each of `scalars` as a tensor, after the user's tensors."""

    nodes: Sequence[Node]
    result: Node
    scalars: Sequence[tuple[Number, DType]]


def walk(nodes: Sequence[Node]) -> Iterator[Node]:
    """Yield nodes, and those inside their loops."""
    for node in nodes:
        yield node
        if node.op is Op.FOLD:
            yield from walk(node.detail.body)


def check_dtype(dtype: DType) -> DType:
    """Return `dtype` if kernels can compute with it."""
    if not has_kernels(dtype):
        raise DTypeError(
            f"a kernel cannot compute with {dtype}.\nUse real dtypes other than float8."
        )
    return dtype


class Recorder:
    """Collects the nodes of one trace, and refuses those that have left their scope."""

    def __init__(self) -> None:
        self.scalars: list[tuple[Number, DType]] = []
        self._blocks: list[list[Node]] = []
        self._visible: set[Node] = set()

    def add(self, op: Op, dtype: DType, args: Sequence[Node] = (), detail: Any = None) -> Node:
        """Append a node to the open block."""
        self.check(*args)
        node = Node(op, check_dtype(dtype), args, detail)
        self._blocks[-1].append(node)
        self._visible.add(node)
        return node

    def check(self, *nodes: Node) -> None:
        """Raise unless these nodes can be used here."""
        if not (self._blocks and self._visible.issuperset(nodes)):
            raise TraceError(
                f"{user_line()} uses a traced value outside the kernel or loop that made it.\n"
                "A value leaves k.fold only by being returned from its body."
            )

    @contextmanager
    def block(self) -> Iterator[list[Node]]:
        """Collect nodes that cannot be used afterwards."""
        nodes: list[Node] = []
        self._blocks.append(nodes)
        try:
            yield nodes
        finally:
            self._visible.difference_update(self._blocks.pop())
