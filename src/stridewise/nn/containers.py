"""Modules that hold other modules in order."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self, overload

from stridewise.core.errors import ArgumentError, BoundsError, DTypeError
from stridewise.core.shapes import as_integer
from stridewise.nn.module import Module


class _Ordered(Module):
    """Its members are attributes like any others, named "0", "1" and so on by default."""

    def append(self, module: Module) -> Self:
        """Add a module at the end."""
        number = len(self)
        while str(number) in vars(self):  # a slice of a Sequential keeps its members' names
            number += 1
        self._put(str(number), module)
        return self

    def extend(self, modules: Iterable[Module]) -> Self:
        """Add modules at the end."""
        for module in list(modules):
            self.append(module)
        return self

    def __len__(self) -> int:
        return len(self._own(Module))

    def __iter__(self) -> Iterator[Module]:
        return (module for _, module in self._own(Module))

    @overload
    def __getitem__(self, index: int) -> Any: ...
    @overload
    def __getitem__(self, index: slice) -> "_Ordered": ...
    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return self._of(dict(self._own(Module)[index]))
        return vars(self)[self._name_at(index)]

    def __setitem__(self, index: int, module: Module) -> None:
        self._put(self._name_at(index), module)

    def _of(self, members: dict[str, Module]) -> "_Ordered":
        return ModuleList(members.values())

    def _name_at(self, index: int) -> str:
        members = self._own(Module)
        if not -len(members) <= as_integer(index, "an index") < len(members):
            raise BoundsError(f"index {index} is out of range for {len(members)} modules.")
        return members[index][0]

    def _put(self, name: str, module: Module) -> None:
        if not isinstance(module, Module):
            raise DTypeError(f"{type(self).__name__} holds modules, not {module!r}.")
        setattr(self, name, module)


class ModuleList(_Ordered):
    """A list whose modules belong to the module that holds it."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self.extend(() if modules is None else modules)


class Sequential(_Ordered):
    """Passes its input through each module in turn. One mapping gives the modules names."""

    def __init__(self, *modules: Module | Mapping[str, Module]) -> None:
        super().__init__()
        named: Mapping[str, Any] = {str(number): module for number, module in enumerate(modules)}
        if len(modules) == 1 and isinstance(modules[0], Mapping):
            named = modules[0]
        for name, module in named.items():
            if not isinstance(name, str) or not name or "." in name or hasattr(self, name):
                raise ArgumentError(f"Sequential cannot name a module {name!r}.")
            self._put(name, module)

    def forward(self, input: Any) -> Any:
        """Return the last module's result."""
        for module in self:
            input = module(input)
        return input

    def _of(self, members: dict[str, Module]) -> "Sequential":
        return Sequential(members)
