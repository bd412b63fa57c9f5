"""Builds Python's operators from the public functions."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, TypeAlias, cast

import numpy as np

import stridewise as sw
from stridewise.tensors import making
from stridewise.tensors.calls import recent
from stridewise.tensors.dispatch import apply, deliver, run
from stridewise.tensors.primitive import Primitive

Operator: TypeAlias = Callable[["sw.Tensor", Any], "sw.Tensor"]

_OPERAND_TYPES = (float, int, complex, np.generic, np.ndarray, list, tuple)
# The operators whose result is dense though the other operand is sparse.
_DENSE_WITH_SPARSE = {"add": operator.add, "subtract": operator.sub, "matmul": operator.matmul}


def forward(name: str, shortcut: Primitive | None = None) -> Operator:
    """Return the method for `tensor <op> other`; a repeat goes straight to a primitive."""

    def method(self: sw.Tensor, other: Any) -> Any:
        if isinstance(other, making.Tensor):
            if call := recent.get((shortcut, self._form, other._form)):
                return run(call, (self, other))
        elif not isinstance(other, _OPERAND_TYPES):
            return NotImplemented
        return getattr(sw, name)(self, other)

    return method


def reflected(name: str) -> Operator:
    """Return the method for `other <op> tensor`."""

    def method(self: sw.Tensor, other: Any) -> Any:
        return (
            getattr(sw, name)(other, self) if isinstance(other, _OPERAND_TYPES) else NotImplemented
        )

    return method


def in_place(name: str, shortcut: Primitive | None = None) -> Operator:
    """Return the method for `tensor <op>= other`."""

    def method(self: sw.Tensor, other: Any) -> Any:
        if isinstance(other, making.Tensor) and (shortcut, self._form, other._form) in recent:
            return apply(cast("Primitive", shortcut), self, other, out=self)
        foreign = not isinstance(other, (sw.Tensor, _OPERAND_TYPES))  # so `sparse` loads late
        if foreign and name in _DENSE_WITH_SPARSE and isinstance(other, sw.sparse.SparseTensor):
            return deliver(_DENSE_WITH_SPARSE[name](self, other), self, name)
        return getattr(sw, name)(self, other, out=self)

    return method


def all_three(name: str, shortcut: Primitive | None = None) -> tuple[Operator, Operator, Operator]:
    """Return the forward, reflected and in-place methods."""
    return forward(name, shortcut), reflected(name), in_place(name, shortcut)
