"""`Environment`: the variables that a running function has named, and all that they lead to.

Names are not tied to objects: once a line has named `k`, the `k` of every object in reach counts.
That takes in too much, and never too little. Each holder is read before the function can change it.
"""

from __future__ import annotations

import operator
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from stridewise.tensors.tensor import Tensor
from stridewise.transforms.state import contents
from stridewise.transforms.state.contents import Extent, Part, Selection
from stridewise.transforms.state.holders import (
    ABSENT,
    Attributes,
    Holder,
    Members,
    Namespace,
    Variables,
    differences,
)
from stridewise.transforms.state.mentions import Listing, Mention, Scope, Use
from stridewise.transforms.state.obstacles import Untraceable
from stridewise.transforms.state.trust import (
    IMPURE_METHODS,
    is_opaque,
    is_trusted,
    is_value,
    module_of,
    package_of,
)

# Every call looks at each guarded variable, for about 15 ns.
LONGEST_CONTAINER = 10_000
_MOST_VARIABLES = 200_000
_TAKE_ANY_NAME = (
    *(getattr, setattr, hasattr, delattr, vars, dir),
    *(operator.attrgetter, operator.methodcaller),
)
_SHOW_ALL_NAMES = {
    "__dict__", "__getattribute__", "__setattr__", "__delattr__", "__getstate__", "__reduce_ex__",
}  # fmt: skip
TOO_MANY = "Pass in only what the function needs of it, such as its length, or a tensor."


@dataclass
class Names:
    """Those that have been named as members. After `getattr(x, name)`, that could be any."""

    listed: set[str] = field(default_factory=set)
    any: bool = False


@dataclass(eq=False)
class Held:
    """A holder in reach, with what its variables held before the function touched them."""

    holder: Holder
    extent: Extent | Selection
    label: str  # by which the user knows its owner
    names: Names
    before: Variables
    followed: set[Any] = field(default_factory=set)

    def counts(self, key: Any, value: Any) -> bool:
        """Whether the function could have seen a variable."""
        if self.extent is Extent.WHOLE or key in self.followed or key in self.names.listed:
            return True
        if self.extent is not Extent.NAMED and self.extent(key, value):
            return True
        return self.names.any and isinstance(key, str) and self._is_open_to_any(key)

    def _is_open_to_any(self, name: str) -> bool:
        owner = self.holder.owner
        is_ours = isinstance(owner, ModuleType) and package_of(owner.__name__) == "stridewise"
        return not (is_ours or name.startswith("__"))

    def changes(self) -> list[tuple[Any, Any, Any]]:
        """Return the `differences` of the variables that count."""
        found = differences(self.before, self.holder.read())
        if not self.holder.is_assignable:
            return found
        return [
            (k, old, new) for k, old, new in found if self.counts(k, old) or self.counts(k, new)
        ]

    def label_of(self, key: Any) -> str:
        """Return what to call a variable in a message."""
        is_item = self.extent is Extent.WHOLE and not isinstance(self.holder, Namespace)
        return key if isinstance(key, str) and not is_item else self.label


Variable = tuple[Held, Any]


class Environment:
    """Raises `Untraceable` on coming to what it cannot see into.

    `found` hears of each tensor and array, with the variable that holds it if one does.
    """

    def __init__(self, found: Callable[[Any, Variable | None, str], None]) -> None:
        self.held: list[Held] = []  # each after one that leads to it
        self.objects: dict[int, Any] = {}  # by id
        self.fixed: set[int] = set()  # the ids of those that are reached by no variable
        self.names = Names()
        self.uses: defaultdict[str, list[Use]] = defaultdict(list)
        self._found = found
        self._pending: list[tuple[Any, Variable | None, str]] = []
        self._unnamed: defaultdict[Any, list[Held]] = defaultdict(list)  # by key
        self._namespaces: dict[int, Held] = {}  # by the id of their dict
        self._functions: dict[int, list[tuple[FunctionType, str]]] = {}  # by id of code
        self._running: set[int] = set()
        self._size = 0

    def add(self, value: Any, label: str) -> None:
        """Take in an object that the function is given."""
        self._pending.append((value, None, label))
        self._drain()

    def knows(self, code: CodeType) -> bool:
        """Whether code belongs to a function in reach, or is nested in one that ran."""
        return id(code) in self._functions

    def enter(self, code: CodeType) -> None:
        """Take in what the functions with some code read, now that one of them starts."""
        if id(code) not in self._running:
            self._running.add(id(code))
            self.objects[id(code)] = code
            for inner in code.co_consts:
                if isinstance(inner, CodeType):
                    self._functions.setdefault(id(inner), [])
            for function, label in self._functions.get(id(code), ()):
                self._hold_all(contents.holders_when_run(function), label)
            self._drain()

    def mention(self, mention: Mention, listing: Listing, frame: FrameType) -> None:
        """Take in what a name on the line that is about to run leads to."""
        for position, name in enumerate(mention.path, mention.position):
            self.uses[name].append(Use(listing, position))
        if mention.scope is Scope.GLOBAL:
            self._follow_global(mention.path, frame)
        elif mention.scope is Scope.IMPORT:
            self._follow_import(mention.path[0], frame)
        elif mention.scope is Scope.MEMBER:
            self._name(mention.path[0])
        else:
            self._name_all()
        self._drain()

    def undo(self) -> None:
        """Put back what the function changed."""
        for held in self.held:
            if held.extent is Extent.WHOLE:
                held.holder.restore(held.before)
            else:
                for key, old, _ in held.changes():
                    held.holder.assign(key, old)

    # Names

    def _follow_global(self, path: tuple[str, ...], frame: FrameType) -> None:
        """Go exactly through modules, so that `np.sqrt` does not bring in the rest of NumPy."""
        held, taken = self._namespace(frame.f_globals, path[0]), 1
        if path[0] not in held.before:
            held = self._namespace(frame.f_builtins, path[0])
        value = held.before.get(path[0], ABSENT)
        while type(value) is ModuleType and taken < len(path):
            if is_trusted(value.__name__):
                getattr(value, path[taken], None)  # NumPy and we import some parts on first use
                if path[taken] not in vars(value):
                    return
            elif path[taken] not in vars(value):
                break
            held = self._namespace(vars(value), path[taken])
            value, taken = held.before.get(path[taken], ABSENT), taken + 1
        if value is not ABSENT:
            self._pending.append((value, (held, path[taken - 1]), ".".join(path[:taken])))
        for name in path[taken:]:
            self._name(name)

    def _namespace(self, variables: dict[str, Any], name: str) -> Held:
        if id(variables) not in self._namespaces:
            self._namespaces[id(variables)] = self._hold(Namespace(variables), Extent.WHOLE, "")
        held = self._namespaces[id(variables)]
        assert isinstance(held.holder, Namespace)
        if name not in held.holder.names:
            held.holder.names.append(name)
            if name in variables:
                held.before[name] = variables[name]
        return held

    def _follow_import(self, name: str, frame: FrameType) -> None:
        if level := len(name) - len(name.lstrip(".")):
            parent = (frame.f_globals.get("__package__") or "").rsplit(".", level - 1)[0]
            name = f"{parent}.{name[level:]}".rstrip(".")
        if name not in sys.modules:
            remedy = "Import it at the top of the file."
            raise Untraceable(f"it imports {name}", remedy, may_pass=True)
        for module in {name, name.partition(".")[0]}:
            held = self._namespace(sys.modules, module)
            self._pending.append((held.before[module], (held, module), module))

    def _name(self, name: str) -> None:
        if name in IMPURE_METHODS:
            raise Untraceable(f"it calls `{name}`")
        if name in _SHOW_ALL_NAMES:
            self._name_all()
        self.names.listed.add(name)
        for held in self._unnamed.pop(name, ()):
            self._follow(held, name)

    def _name_all(self) -> None:
        if not self.names.any:
            self.names.any = True
            for key, holders in self._unnamed.items():
                for held in holders:
                    if held.counts(key, held.before[key]):
                        self._follow(held, key)

    # Objects

    def _follow(self, held: Held, key: Any) -> None:
        if key not in held.followed:
            held.followed.add(key)
            if not is_value(value := held.before[key]):
                self._pending.append((value, (held, key), held.label_of(key)))

    def _hold(self, holder: Holder, extent: Extent | Selection, label: str) -> Held:
        held = Held(holder, extent, label, self.names, holder.read())
        self.held.append(held)
        self._size += len(held.before)
        if self._size > _MOST_VARIABLES:
            cause = f"`{label}` leads to over {_MOST_VARIABLES:,} variables, too many to guard"
            raise Untraceable(cause, TOO_MANY)
        for key, value in held.before.items():
            if held.counts(key, value):
                self._follow(held, key)
            else:
                self._unnamed[key].append(held)
            if not is_value(key):
                self._pending.append((key, None, label))
        return held

    def _hold_all(self, parts: Iterable[Part], label: str) -> None:
        for holder, extent in parts:
            self._hold(holder, extent, label)

    def _drain(self) -> None:
        while self._pending:
            value, variable, label = self._pending.pop()
            if variable is None:
                self.fixed.add(id(value))
            if issubclass(type(value), (Tensor, np.ndarray)) and not is_opaque(value):
                self.objects[id(value)] = value
                self._found(value, variable, label)
                self._pending.append((type(value), None, label))
            elif id(value) not in self.objects and not is_value(value):
                self.objects[id(value)] = value
                self._open(value, label)

    def _open(self, value: Any, label: str) -> None:
        if value is sys.stdout or value is sys.stderr:  # printing may stay at tracing
            return
        if is_opaque(value):
            raise _unseen(value, label)
        if contents.is_inert(value):
            return
        if any(value is function for function in _TAKE_ANY_NAME) or type(value) in _TAKE_ANY_NAME:
            self._name_all()
        if isinstance(value, (dict, *Members.KINDS)) and _is_too_long(value):
            if isinstance(value, (tuple, frozenset)) and all(map(is_value, value)):
                return
            cause = f"`{label}` has over {LONGEST_CONTAINER:,} items, too many to guard"
            raise Untraceable(cause, TOO_MANY)
        self._pending += [(part, None, label) for part in contents.fixed_parts(value)]
        if isinstance(value, FunctionType):
            self._open_function(value, label)
        elif isinstance(value, ModuleType):
            self._hold(Attributes(value), lambda name, _: name == "__getattr__", label)
        else:
            self._hold_all(contents.holders_of(value), label)

    def _open_function(self, function: FunctionType, label: str) -> None:
        is_watched = not is_trusted(module_of(function))
        self._functions.setdefault(id(function.__code__), []).append((function, label))
        if is_watched:
            self._hold(Attributes(function), Extent.NAMED, label)
        if not is_watched or id(function.__code__) in self._running:
            self._hold_all(contents.holders_when_run(function), label)


def _is_too_long(container: Any) -> bool:
    base: Any = next(kind for kind in (dict, *Members.KINDS) if isinstance(container, kind))
    return bool(base.__len__(container) > LONGEST_CONTAINER)


def _unseen(value: Any, label: str) -> Untraceable:
    cause = f"it uses `{label}`, whose state or effects cannot be traced"
    homes = (module_of(value), module_of(type(value)), label)
    if any("random" in str(home) for home in homes):
        return Untraceable(cause, "Draw from sw.random, or pass the numbers in as a tensor.")
    return Untraceable(cause, "Do that outside the compiled function, and pass in what it gives.")
