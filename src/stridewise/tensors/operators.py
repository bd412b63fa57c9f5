"""Builds Python's operators from the public functions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

import stridewise as sw
from stridewise.tensors.dispatch import apply
from stridewise.tensors.primitive import Primitive

Operator: TypeAlias = Callable[["sw.Tensor", Any], "sw.Tensor"]

_OPERAND_TYPES = (int, float, complex, np.generic, np.ndarray, list, tuple)


def forward(name: str, shortcut: Primitive | None = None) -> Operator:
    """Return the method for `tensor <op> other`; two tensors may go straight to a primitive."""

    def method(self: sw.Tensor, other: Any) -> Any:
        if shortcut is not None and type(other) is type(self):
            return apply(shortcut, self, other)
        if isinstance(other, (sw.Tensor, _OPERAND_TYPES)):
            return getattr(sw, name)(self, other)
        return NotImplemented

    return method


def reflected(name: str) -> Operator:
    """Return the method for `other <op> tensor`."""

    def method(self: sw.Tensor, other: Any) -> Any:
        return (
            getattr(sw, name)(other, self) if isinstance(other, _OPERAND_TYPES) else NotImplemented
        )

    return method


def in_place(name: str) -> Operator:
    """Return the method for `tensor <op>= other`."""

    def method(self: sw.Tensor, other: Any) -> Any:
        return getattr(sw, name)(self, other, out=self)

    return method


def all_three(name: str, shortcut: Primitive | None = None) -> tuple[Operator, Operator, Operator]:
    """Return the forward, reflected and in-place methods."""
    return forward(name, shortcut), reflected(name), in_place(name)
