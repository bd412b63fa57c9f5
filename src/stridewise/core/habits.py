"""Errors that answer a habit from PyTorch with our spelling. None of those names works.

A `__getattr__` would slow every attribute of its class, so each absent name is a descriptor.
"""

import inspect
import re
from collections.abc import Callable, Iterator
from functools import cache, wraps
from types import FunctionType
from typing import Any, NoReturn, TypeVar, cast

from stridewise.core.errors import DTypeError
from stridewise.core.habit_table import HABITS, Habit

Function = TypeVar("Function", bound=Callable[..., Any])

_KEYWORDS = {  # PyTorch's, each with the habit that answers it
    **dict.fromkeys(("dim", "dims"), "dim="),
    **{name: f"{name}=" for name in ("keepdim", "unbiased", "requires_grad")},
    **dict.fromkeys(("start_dim", "end_dim"), "x.flatten"),
}
_OWNERS = {"": "torch", "Tensor": "x", "Module": "model"}  # what the table calls them
# Only a function with one of these parameters is likely to be given those keywords.
_INVITING = {"axis", "axes", "start_axis", "device", "dim"}
_ATTRIBUTE = re.compile(r"(?<!torch)\.([a-z]\w*)")


def variants(habit: Habit) -> Iterator[Habit]:
    """Yield a habit with each of the names that it stands for."""
    pairs = [(word.split(":")[0], word.split(":")[-1]) for word in habit.likewise.split()]
    if not pairs:
        yield habit
    for theirs, ours in pairs:
        yield Habit(
            habit.theirs.replace(pairs[0][0], theirs, 1),
            habit.ours.replace(pairs[0][1], ours, 1),
            habit.note if theirs == pairs[0][0] else "",
        )


@cache
def _index() -> dict[str, Habit]:
    """Return the first habit that shows each name, as in "x.view", "torch.cat" and "dim="."""
    found: dict[str, Habit] = {}
    for habit in (variant for row in HABITS for variant in variants(row)):
        owner = habit.theirs.partition(".")[0]
        if owner in ("torch", "model"):
            names = [habit.theirs.partition("(")[0].removesuffix(".is_available")]
        else:
            names = [f"x.{name}" for name in _ATTRIBUTE.findall(habit.theirs)]
        for name in (*names, *re.findall(r"\w+=", habit.theirs)):
            found.setdefault(name, habit)
    return found


def advice(*names: str) -> str:
    """Return a line that gives our spelling for the first name with a habit, or else nothing."""
    habit = next(filter(None, map(_index().get, names)), None)
    if habit is None:
        return ""
    return f"\nPyTorch's {habit.theirs} is {habit.ours} here.{habit.note and f' {habit.note}.'}"


class Absent:
    """An attribute that is not there, even for `hasattr`. An instance may have its own."""

    def __init__(self, owner: str, name: str) -> None:
        self._name, self._advice = name, advice(f"{owner}.{name}")

    def __get__(self, instance: object, owner: type) -> NoReturn:
        raise AttributeError(f"{owner.__name__} has no attribute {self._name!r}.{self._advice}")

    def __repr__(self) -> str:
        return f"<absent: {self._advice.strip()}>"


class _Unassignable(Absent):
    """For `x.data = y`, which would otherwise succeed and change nothing."""

    def __set__(self, instance: object, value: object) -> NoReturn:
        self.__get__(instance, type(instance))


def explain_absences(cls: type, owner: str) -> None:
    """Have a class answer those habits of `owner`, "x" or "model", whose names it lacks."""
    names = [key.partition(".")[2] for key in _index() if key.startswith(f"{owner}.")]
    for name in names:
        if not hasattr(cls, name):
            setattr(cls, name, (_Unassignable if name == "data" else Absent)(owner, name))


def present_names(instance: object) -> list[str]:
    """Return what `dir` should: no absent names, which completion would offer."""
    kind, own = type(instance), vars(instance)
    names = object.__dir__(instance)
    return [x for x in names if x in own or not isinstance(inspect.getattr_static(kind, x), Absent)]


def explain_calls(namespace: dict[str, Any]) -> None:
    """Have a public module's functions answer PyTorch's keywords."""
    for name in namespace["__all__"]:
        function: Any = namespace.get(name)
        is_own = type(function) is FunctionType and function.__module__ == namespace["__name__"]
        if is_own and _INVITING.intersection(_parameters(function)):
            # Its defining module must hold the same object: old pickles look for it there.
            namespace[name] = inspect.unwrap(function).__globals__[name] = explaining(function)


def _parameters(function: Callable[..., Any]) -> tuple[str, ...]:
    code = inspect.unwrap(function).__code__
    names: tuple[str, ...] = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return names


def explaining(function: Function) -> Function:
    """Return the function, with advice added when Python refuses its arguments."""

    @wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        try:
            return function(*arguments, **options) if options else function(*arguments)
        except TypeError as error:
            if line := _advice_on_call(function, len(arguments), options):
                raise DTypeError(f"{error}.{line}") from None
            raise

    return cast("Function", call)


def _advice_on_call(function: Callable[..., Any], count: int, options: dict[str, Any]) -> str:
    names = [_KEYWORDS[x] for x in options if x in _KEYWORDS and x not in _parameters(function)]
    if count > inspect.unwrap(function).__code__.co_argcount:
        owner, _, name = function.__qualname__.rpartition(".")
        names.append(f"{_OWNERS.get(owner)}.{name}")
    if "axis" in options and "dim" in _parameters(function):
        return "\nIn nn.functional it is called dim, as in PyTorch."
    return "".join(map(advice, names))
