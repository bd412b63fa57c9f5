"""Giving each expression a position, which every renderer does alike."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from operator import attrgetter
from typing import Generic, TypeVar

from stridewise.ir.values import Value

Name = TypeVar("Name", bound=Hashable)

_type_of = attrgetter("type")


class Placement(ABC, Generic[Name]):
    """The text of one function in the making.

    Each open block has a list of lines, which joins its parent's only when the block closes. An
    expression is appended to the outermost list that has its operands, so it leaves every loop
    that it does not depend on.
    """

    def __init__(self) -> None:
        self._blocks: list[list[str]] = [[]]
        self._placed: dict[Value, tuple[Name, int]] = {}  # with the depth of its block
        self._computed: list[dict[object, Name]] = [{}]

    @abstractmethod
    def _constant(self, value: Value) -> Name:
        """Return the text of a constant."""

    @abstractmethod
    def _expression(self, value: Value, operands: Sequence[Name], lines: list[str]) -> Name:
        """Append to `lines` what computes `value` from its operands, and return its name."""

    def _operands(self, value: Value) -> Sequence[Value]:
        return value.args

    def bind(self, value: Value | None, name: Name) -> None:
        """Name a parameter, or a value that a statement of the open block defines."""
        assert value is not None
        self._placed[value] = name, len(self._blocks) - 1

    def _place(self, value: Value) -> Name:
        """Compute a value and all that it needs, without recursion: fused chains are deep."""
        placed, pending = self._placed, [value]
        while pending:
            top = pending.pop()
            if top in placed:
                continue
            if top.op == "constant":
                placed[top] = self._constant(top), 0
                continue
            if not top.args:
                raise ValueError("A kernel uses a value before or outside its block.")
            names, depth, missing = [], 0, []
            for arg in self._operands(top):
                if found := placed.get(arg):
                    names.append(found[0])
                    depth = found[1] if found[1] > depth else depth
                elif arg.op == "constant":
                    names.append(self._constant(arg))
                else:
                    missing.append(arg)
            if missing:
                pending += top, *missing[::-1]
            else:
                placed[top] = self._compute(top, names, depth), depth
        return placed[value][0]

    def _compute(self, value: Value, names: list[Name], depth: int) -> Name:
        key = value.op, value.type, value.detail, *names, *map(_type_of, value.args)
        computed = self._computed[depth]
        if (name := computed.get(key)) is None:
            name = computed[key] = self._expression(value, names, self._blocks[depth])
        return name

    def _write(self, *lines: str) -> None:
        self._blocks[-1].extend(lines)

    def _open(self) -> None:
        self._blocks.append([])
        self._computed.append({})

    def _close(self, *last_lines: str) -> None:
        self._computed.pop()
        lines = self._blocks.pop()
        self._write(*lines, *last_lines)
