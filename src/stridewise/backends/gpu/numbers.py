"""Numbers as a kernel's arguments: a scalar on the host travels with the launch, not before it.

Schedules know only operands in memory. So a kernel is written as usual, and here each load from a
scalar's memory gives way to the bits of a further parameter.
"""

from collections.abc import Mapping, Sequence

from stridewise.ir.builder import Builder, Statement, Variable
from stridewise.ir.values import POINTER, U64, Type, Value


def pass_by_value(k: Builder, pointers: Sequence[int]) -> None:
    """Add a parameter for each of these pointers, by rank among the kernel's, to stand for it."""
    given = [parameter for parameter in k.parameters if parameter.type == POINTER]
    words = {given[rank]: k.parameter(U64) for rank in pointers}
    written = k.body[:]
    k.body.clear()  # what holds the numbers is declared first
    k.body += _without_loads(k, written, words)


def _without_loads(
    k: Builder, statements: Sequence[Statement], words: Mapping[Value, Value]
) -> list[Statement]:
    found = []
    for statement in statements:
        if statement.op == "load" and (pointer := _origin(statement.args[0])) in words:
            assert statement.result is not None
            number = Variable(k, _from_bits(words[pointer], statement.result.type))
            found.append(Statement("get", [number.cell], statement.result))
        else:
            found.append(statement._replace(body=_without_loads(k, statement.body, words)))
    return found


def _origin(pointer: Value) -> Value:
    while pointer.op == "advance":
        pointer = pointer.args[0]
    return pointer


def _from_bits(word: Value, type: Type) -> Value:
    return word.to(Type("u", type.bits)).reinterpret(type).spread(type.lanes)
