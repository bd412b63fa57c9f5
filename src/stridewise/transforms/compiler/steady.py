"""The inputs of a trace that are the same tensors at each call, and what is kept about them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from stridewise.backends.buffer import Buffer
from stridewise.backends.memos import Memo
from stridewise.tensors.tensor import Tensor
from stridewise.transforms.compiler.executable import Runner
from stridewise.transforms.state.guards import Sight


class Steady:
    """Tensors that are passed again and again. The memos about them die with it, and free them."""

    def __init__(self, tensors: Iterable[Tensor] = ()) -> None:
        self.tensors = [*tensors]
        self._memos: WeakKeyDictionary[object, Memo[Any]] = WeakKeyDictionary()

    def memo_of(self, user: object) -> Memo[Any]:
        """Return the memo that something keeps about these tensors."""
        return self._memos.get(user) or self._memos.setdefault(user, Memo())


@dataclass
class Checked:
    """A trace's captured and steady inputs, which fit it so long as the variables show `sight`."""

    sight: Sight
    tensors: list[Tensor]
    distinct: set[Buffer]
    others: object  # the description of the inputs before these, none of which aliased one
    # From the first call that finds it, which a training loop never does:
    bound: tuple[list[Buffer], list[int], list[Runner]] | None = None
