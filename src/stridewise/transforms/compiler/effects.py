"""Which of a function's results, and of its changes to variables, a replay can make anew."""

from __future__ import annotations

import gc
from collections.abc import Iterable
from numbers import Number
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from stridewise.tensors.tensor import Tensor
from stridewise.transforms import trees
from stridewise.transforms.compiler.attempt import Attempt
from stridewise.transforms.state.contents import is_inert
from stridewise.transforms.state.environment import Environment, Held
from stridewise.transforms.state.guards import alike
from stridewise.transforms.state.holders import ABSENT, Cache, Members
from stridewise.transforms.state.obstacles import Untraceable
from stridewise.transforms.state.trust import (
    is_standard,
    is_trusted,
    is_value,
    module_of,
    package_of,
)

_RETURN_IT = "Return what is to be kept, and store it outside the compiled function."
_ELSEWHERE = "Keep that in another object."
_IN_A_TENSOR = "Keep it in a tensor, or change it outside the compiled function."


class Assignment(NamedTuple):
    """A variable that each call rebinds: its holder's number, its key, and the traced value."""

    number: int
    key: Any
    value: Any


def assignments(attempt: Attempt) -> list[Assignment]:
    """Return what the function did to the variables, if that can be done again."""
    if attempt.arguments.were_changed():
        raise Untraceable("it changes a list, dict or dataclass that it was given", _RETURN_IT)
    added = (name for x in attempt.tracer.inputs for name in added_attributes(x))
    if name := next((name for name in added if name in attempt.environment.names.listed), None):
        raise Untraceable(f"it uses `{name}`, an attribute that was added to a tensor", _ELSEWHERE)
    found = []
    for number, held in enumerate(attempt.environment.held):
        changes = held.changes()
        _check_shape(held, changes)
        for key, old, new in changes:
            if _counts_on(old, new):
                raise Untraceable(f"it changes `{held.label_of(key)}`", _IN_A_TENSOR)
            found.append(Assignment(number, key, new))
    return found


def _check_shape(held: Held, changes: list[tuple[Any, Any, Any]]) -> None:
    """Refuse changes that are more than the rebinding of variables."""
    holder = held.holder
    if changes and isinstance(holder, Cache):
        remedy = "Call that outside the compiled function."
        raise Untraceable(f"it fills the cache of `{held.label}`", remedy, may_pass=True)
    is_resized = any(old is ABSENT or new is ABSENT for _, old, new in changes)
    if changes and (not holder.is_assignable or (is_resized and isinstance(holder, Members))):
        raise Untraceable(f"it changes `{held.label}`", _RETURN_IT)
    if holder.is_ordered:
        now = holder.read()
        if [*now] != [key for key in {**held.before, **now} if key in now]:
            raise Untraceable(f"it reorders `{held.label}`")
        if not all(_is_constant(key) for key in now if key not in held.before):
            raise Untraceable(f"it adds to `{held.label}`", _RETURN_IT, may_pass=True)


def _counts_on(old: Any, new: Any) -> bool:
    """Whether a number gave way to another, so that each call would need a trace of its own."""
    numbers = all(isinstance(x, Number) and not isinstance(x, bool) for x in (old, new))
    return numbers and not alike(new, old)


class Products:
    """Takes apart what a call hands back or stores. `kept` are the ids of what it did not make."""

    def __init__(self, attempt: Attempt) -> None:
        self.kept: set[int] = set()
        self._attempt, self._outside = attempt, attempt.environment.objects
        self._made: set[int] = set()

    def flatten(self, tree: Any, *, is_stored: bool) -> tuple[list[Any], trees.Structure | None]:
        """Return leaves that are tensors, or that all calls can share."""
        leaves, structure = trees.flatten(tree, self._stays_whole)
        for x in leaves:
            if id(x) in self._outside:
                self.kept.add(id(x))
            elif not (isinstance(x, Tensor) or x is ABSENT or _is_constant(x)):
                raise self._new_object(x, is_stored)
            elif isinstance(x, Tensor) and self._attempt.tracer.is_own(x) and added_attributes(x):
                raise Untraceable("it adds an attribute to a tensor", _ELSEWHERE)
        return leaves, structure

    def _stays_whole(self, container: Any) -> bool:
        if id(container) in self._outside and not isinstance(container, tuple):
            return True
        if not isinstance(container, tuple):
            if id(container) in self._made or self._attempt.arguments.were_given(container):
                kind = type(container).__name__
                raise Untraceable(
                    f"it returns or stores a {kind} that is also held elsewhere",
                    "Use a tuple, or a copy.",
                )
            self._made.add(id(container))
        return not _is_rebuilt_simply(container)

    @staticmethod
    def _new_object(x: Any, is_stored: bool) -> Untraceable:
        cause = f"it {'stores' if is_stored else 'returns'} a new {type(x).__name__}"
        remedy = "Use tensors, alone or in a list, tuple, dict or dataclass."
        return Untraceable(cause, remedy, may_pass=is_stored)


def _is_constant(x: Any) -> bool:
    if isinstance(x, slice):
        return _is_constant((x.start, x.stop, x.step))
    if type(x) in (tuple, frozenset):
        return all(map(_is_constant, x))
    if isinstance(x, type):
        return is_trusted(module_of(x)) or module_of(x) == "builtins"
    return is_value(x) or is_inert(x)


def _is_rebuilt_simply(container: Any) -> bool:
    """Whether `trees.unflatten` gives its like, with no code of the user's run."""
    if not isinstance(container, (list, tuple, dict)):
        return True
    bases = (vars(x) for x in type(container).__mro__ if not is_standard(x.__module__))
    is_customised = any("__init__" in base or "__setitem__" in base for base in bases)
    return not (is_customised or getattr(container, "__dict__", None))


def added_attributes(x: Tensor) -> set[str]:
    """Return the attributes that a user has put on a tensor, which no trace carries along."""
    return {name for name in vars(x) if not name.startswith("_") and name != "name"}


def hold_tensors(rules: Iterable[Any], environment: Environment) -> bool:
    """Whether gradient rules that the call made, and all calls would share, lead to tensors."""
    functions = (x for x in environment.objects.values() if isinstance(x, FunctionType))
    seen = {id(cell) for function in functions for cell in function.__closure__ or ()}
    pending = list(rules)
    while pending:
        x = pending.pop()
        if isinstance(x, Tensor):
            return True
        if id(x) in seen or id(x) in environment.objects or isinstance(x, (type, ModuleType)):
            continue
        seen.add(id(x))
        if isinstance(x, FunctionType):
            pending += [x.__closure__, x.__defaults__, x.__kwdefaults__]
        elif package_of(type(x).__module__) != "stridewise" or isinstance(x, tuple):
            pending += gc.get_referents(x)
    return False
