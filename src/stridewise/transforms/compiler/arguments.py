"""A compiled call's arguments: what tells one call from another, and what the function receives."""

from __future__ import annotations

from collections.abc import Callable
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from stridewise.tensors.coercion import as_tensor
from stridewise.tensors.modes import modes, settings
from stridewise.tensors.tensor import Tensor
from stridewise.transforms import trees
from stridewise.transforms.compiler.steady import Steady
from stridewise.transforms.state.contents import holders_of
from stridewise.transforms.state.holders import Holder, Variables, differences
from stridewise.transforms.state.keys import key_of

_LONGEST_OF_VALUES = 256  # more items than this are quicker to guard than to describe


class _Borrowed(NamedTuple):
    """One holder of a container that the function receives, and the caller's own container."""

    holder: Holder
    before: Variables
    original: Any

    def has_changed(self) -> bool:
        now = self.holder.read()
        return bool(differences(self.before, now)) or [*now] != [*self.before]


class Arguments:
    """Containers are taken apart, and arrays become tensors. Other `objects` count by identity.

    The function receives the `steady` tensors after `args`. They come last among `tensors`, and
    only the trace looks at their forms.
    """

    def __init__(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], steady: Steady | None = None
    ) -> None:
        self._args, self._kwargs, self.steady = args, kwargs, steady
        self.containers: dict[int, Any] = {}  # by id
        self._imported: dict[int, Tensor] = {}  # by the array's id
        self._borrowed: list[_Borrowed] = []
        self._originals: dict[int, Any] = {}  # by the id of what stands in for each
        given = [*args, *kwargs.values()]
        self._leaves, self._structure, self.varying = given, None, given
        if not all(map(isinstance, given, repeat(Tensor))):
            if any(map(trees.is_container, given)):
                given, self._structure = trees.flatten((*given,), self._stays_whole)
            self._leaves = [self._as_tensor(x) if _is_numeric(x) else x for x in given]
            self.varying = [x for x in self._leaves if isinstance(x, Tensor)]

    @property
    def tensors(self) -> list[Tensor]:
        """Those that are `varying`, and then the steady ones."""
        return self.varying + self.steady.tensors if self.steady else self.varying

    @property
    def objects(self) -> list[Any]:
        """The arguments' parts that are neither tensors nor containers."""
        return [x for x in self._leaves if not isinstance(x, Tensor)]

    def key(self) -> tuple[Any, ...]:
        """Return what two calls must share to use one trace."""
        described = [
            (type(x), x._form) if isinstance(x, Tensor) else key_of(x) for x in self._leaves
        ]
        return modes.recording, settings.winograd, self._structure, *self._kwargs, *described

    def _stays_whole(self, container: Any) -> bool:
        is_repeated = id(container) in self.containers and not isinstance(container, tuple)
        if is_repeated or not _is_plain(container):
            return True
        self.containers[id(container)] = container
        return False

    def _as_tensor(self, array: np.ndarray[Any, Any]) -> Tensor:
        if id(array) not in self._imported:
            self._imported[id(array)] = as_tensor(array)
        return self._imported[id(array)]

    def pass_to(self, function: Callable[..., Any], *, notes_changes: bool = False) -> Any:
        """Call a function. What it does to the copy of a container, it does to the original."""
        args, kwargs = self._args, self._kwargs
        if self._imported:
            args = tuple(map(self._with_tensors, args))
            kwargs = {name: self._with_tensors(x) for name, x in kwargs.items()}
        if self.steady:
            args = (*args, *self.steady.tensors)
        if notes_changes:
            for container in self.containers.values():
                self._borrow(container, container)
        try:
            return function(*args, **kwargs)
        finally:
            for part in self._borrowed:
                if part.original is not part.holder.owner and part.has_changed():
                    now = part.holder.read().items()
                    restored = {key: self._originals.get(id(x), x) for key, x in now}
                    part.holder.on(part.original).restore(restored)

    def _with_tensors(self, value: Any) -> Any:
        """Return a value, or if there are arrays in it, a copy with tensors in their place."""
        if id(value) in self._imported:
            twin = self._imported[id(value)]
        elif id(value) in self.containers:
            parts, structure = trees.flatten(value, lambda x: x is not value)
            twins = list(map(self._with_tensors, parts))
            if all(twin is part for twin, part in zip(twins, parts, strict=True)):
                return value
            twin = trees.unflatten(structure, twins)
            self._borrow(twin, value)
        else:
            return value
        self._originals[id(twin)] = value
        return twin

    def _borrow(self, container: Any, original: Any) -> None:
        self._borrowed += [_Borrowed(x, x.read(), original) for x, _ in holders_of(container)]

    def were_changed(self) -> bool:
        """Whether the function changed a container."""
        return any(part.has_changed() for part in self._borrowed)

    def were_given(self, container: Any) -> bool:
        """Whether the function received a container."""
        return id(container) in self.containers or id(container) in self._originals

    def undo(self) -> None:
        """Put back what the function changed."""
        for part in self._borrowed:
            part.holder.restore(part.before)


def _is_plain(container: Any) -> bool:
    """Whether a container is short or of tensors, and holds nothing beside its items."""
    if not isinstance(container, (list, tuple, dict)):
        return True
    first = next(iter(container.values() if isinstance(container, dict) else container), None)
    is_short = len(container) <= _LONGEST_OF_VALUES or isinstance(first, (Tensor, np.ndarray))
    return is_short and not getattr(container, "__dict__", None)


def _is_numeric(value: Any) -> bool:
    """Whether it is an array that could be a tensor, unlike one of names."""
    return (
        isinstance(value, np.ndarray) and value.dtype.kind not in "OSUTMm" and not value.dtype.names
    )
