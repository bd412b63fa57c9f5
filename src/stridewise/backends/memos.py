"""What has been worked out about tensors that seldom change, such as a model's weights.

Looking at each of hundreds at every call would take longer than a small model does. So a memo marks
their buffers as `relied_on`, and whatever amends such a buffer or a tensor on it drops all memos.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Generic, TypeVar

if TYPE_CHECKING:
    from stridewise.backends.buffer import Buffer

_Value = TypeVar("_Value")

_era = object()  # another after each amendment
_begun: set[weakref.ref[Memo[Any]]] = set()


class Memo(Generic[_Value]):
    """One value, kept until the next amendment.

    That is a change of a tensor's form, memory or place in the gradient graph; or a write to, or
    an export of, a buffer whose `contents` were asked for.
    """

    def __init__(self) -> None:
        self._kept: tuple[object, list[_Value]] = None, []

    def get(self) -> _Value | None:
        """Return the value, if it still holds."""
        era, cell = self._kept
        return cell[0] if era is _era and cell else None

    def begin(self, buffers: Iterable[Buffer]) -> Callable[[_Value], None]:
        """Return what keeps a value worked out from now on, unless an amendment comes first."""
        cell: list[_Value] = []
        self._kept = _era, cell
        _begun.add(weakref.ref(self, _begun.discard))
        for buffer in buffers:
            buffer.relied_on = True
        return cell.append


def drop_memos() -> None:
    """Call this just after an amendment. The memos also let go of the memory that they held."""
    global _era
    _era = object()  # first, since another thread may be halfway through the loop
    with suppress(KeyError):  # another thread took the last
        while _begun:
            if memo := _begun.pop()():
                memo._kept = None, []
