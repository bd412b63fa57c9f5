"""Giving public classes and functions the module from which users import them."""

import sys
from collections.abc import Iterable
from types import FunctionType


def publish(module: str, values: Iterable[object]) -> None:
    """Make `repr`, `help`, tracebacks and pickles name `module`, which will never move.

    What another public module already shows stays there. `inspect` looks for a class in the module
    that it names, so it then finds the source of methods and functions only.
    """
    for value in values:
        if not isinstance(value, (type, FunctionType)):
            continue
        if value.__name__ not in getattr(sys.modules[value.__module__], "__all__", ()):
            value.__module__ = module
