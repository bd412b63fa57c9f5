"""Epilogues: elementwise work done on a kernel's sums just before they are stored."""

from dataclasses import dataclass
from typing import NamedTuple

from stridewise.ir.values import Value
from stridewise.kernels.elementwise import Function, identity
from stridewise.kernels.plan import Operand, Operation


class Epilogue(NamedTuple):
    """`function(sum, *extras)` is what is stored. The extras have the shape of the result."""

    function: Function = identity
    extras: tuple[Operand, ...] = ()


@dataclass(frozen=True)
class WithEpilogue(Operation):
    """An operation whose vectors run along the last axis of `out`."""

    out: Operand
    epilogue: Epilogue


def biased(bias: Operand | None, out: Operand) -> Epilogue:
    """Return the epilogue that adds a bias which broadcasts to `out`, if there is one."""
    return Epilogue(_add_bias, (bias.broadcast(out.shape),)) if bias else Epilogue()


def _add_bias(total: Value, bias: Value) -> Value:
    return total + bias.to(total.type)
