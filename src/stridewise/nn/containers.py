"""Modules that hold other modules, or parameters, in order or by name."""

from abc import abstractmethod
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, Generic, Self, TypeVar, overload

from stridewise.core.errors import ArgumentError, BoundsError, DTypeError
from stridewise.core.shapes import as_integer
from stridewise.nn.module import Module
from stridewise.nn.parameter import Parameter

_Member = TypeVar("_Member")


class _Holder(Module, Generic[_Member]):
    """Its members are attributes like any others."""

    _holds: type[_Member]

    @property
    def _noun(self) -> str:
        return self._holds.__name__.lower()

    def __len__(self) -> int:
        return len(self._members())

    def _members(self) -> dict[str, _Member]:
        return dict(self._own(self._holds))

    def _put(self, name: str, member: _Member) -> None:
        if not isinstance(member, self._holds):
            raise DTypeError(f"{type(self).__name__} holds {self._noun}s, not {member!r}.")
        setattr(self, name, member)

    def _check_name(self, name: str) -> None:
        if not isinstance(name, str) or not name or "." in name or hasattr(self, name):
            raise ArgumentError(f"{type(self).__name__} cannot name a {self._noun} {name!r}.")


class _Ordered(_Holder[_Member]):
    """Its members are named "0", "1" and so on by default."""

    def append(self, module: _Member) -> Self:
        """Add a module at the end."""
        number = len(self)
        while str(number) in vars(self):  # a slice of a Sequential keeps its members' names
            number += 1
        self._put(str(number), module)
        return self

    def extend(self, modules: Iterable[_Member]) -> Self:
        """Add modules at the end."""
        for module in list(modules):
            self.append(module)
        return self

    def __iter__(self) -> Iterator[_Member]:
        return (member for _, member in self._own(self._holds))

    @overload
    def __getitem__(self, index: int) -> Any: ...
    @overload
    def __getitem__(self, index: slice) -> "_Ordered[_Member]": ...
    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return self._of(dict(self._own(self._holds)[index]))
        return vars(self)[self._name_at(index)]

    def __setitem__(self, index: int, module: _Member) -> None:
        self._put(self._name_at(index), module)

    @abstractmethod
    def _of(self, members: dict[str, _Member]) -> "_Ordered[_Member]":
        """Return a container of this kind for a slice's members."""

    def _name_at(self, index: int) -> str:
        names = list(self._members())
        if not -len(names) <= as_integer(index, "an index") < len(names):
            raise BoundsError(f"index {index} is out of range for {len(names)} {self._noun}s.")
        return names[index]


class ModuleList(_Ordered[Module]):
    """A list whose modules belong to the module that holds it."""

    _holds = Module

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self.extend(() if modules is None else modules)

    def _of(self, members: dict[str, Module]) -> "ModuleList":
        return ModuleList(members.values())


class ParameterList(_Ordered[Parameter]):
    """A list whose parameters belong to the module that holds it."""

    _holds = Parameter

    def __init__(self, values: Iterable[Parameter] | None = None) -> None:
        super().__init__()
        self.extend(() if values is None else values)

    def append(self, value: Parameter) -> Self:
        """Add a parameter at the end."""
        return super().append(value)

    def extend(self, values: Iterable[Parameter]) -> Self:
        """Add parameters at the end."""
        return super().extend(values)

    def _of(self, members: dict[str, Parameter]) -> "ParameterList":
        return ParameterList(members.values())


class Sequential(_Ordered[Module]):
    """Passes its input through each module in turn.

    Args:
        *modules: The modules, or one mapping that gives them names.

    Example:
        >>> net = sw.nn.Sequential(sw.nn.Linear(4, 8), sw.nn.ReLU(), sw.nn.Linear(8, 2))
        >>> net(sw.ones((5, 4))).shape, net[0].weight.shape
        ((5, 2), (8, 4))
    """

    _holds = Module

    def __init__(self, *modules: Module | Mapping[str, Module]) -> None:
        super().__init__()
        named: Mapping[str, Any] = {str(number): module for number, module in enumerate(modules)}
        if len(modules) == 1 and isinstance(modules[0], Mapping):
            named = modules[0]
        for name, module in named.items():
            self._check_name(name)
            self._put(name, module)

    def forward(self, input: Any) -> Any:
        """Return the last module's result."""
        for module in self:
            input = module(input)
        return input

    def _of(self, members: dict[str, Module]) -> "Sequential":
        return Sequential(members)


class _Named(_Holder[_Member]):
    """Its members are named by their keys."""

    def __setitem__(self, key: str, member: _Member) -> None:
        if key not in self:
            self._check_name(key)
        self._put(key, member)

    def __getitem__(self, key: str) -> Any:
        return self._members()[key]

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def __contains__(self, key: str) -> bool:
        return key in self._members()

    def __iter__(self) -> Iterator[str]:
        return iter(self._members())

    def keys(self) -> KeysView[str]:
        """Return the names, in order of insertion."""
        return self._members().keys()

    def values(self) -> ValuesView[_Member]:
        """Return the members."""
        return self._members().values()

    def items(self) -> ItemsView[str, _Member]:
        """Return the names with their members."""
        return self._members().items()

    def update(self, members: Mapping[str, _Member] | Iterable[tuple[str, _Member]]) -> None:
        """Add or replace members."""
        for key, member in dict(members).items():
            self[key] = member

    def pop(self, key: str) -> _Member:
        """Remove a member, and return it."""
        member = self._members()[key]
        delattr(self, key)
        return member


class ModuleDict(_Named[Module]):
    """A dict whose modules belong to the module that holds it."""

    _holds = Module

    def __init__(
        self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]] | None = None
    ) -> None:
        super().__init__()
        self.update(modules or ())


class ParameterDict(_Named[Parameter]):
    """A dict whose parameters belong to the module that holds it."""

    _holds = Parameter

    def __init__(
        self, parameters: Mapping[str, Parameter] | Iterable[tuple[str, Parameter]] | None = None
    ) -> None:
        super().__init__()
        self.update(parameters or ())
