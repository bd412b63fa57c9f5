"""Nested lists, tuples, dicts and dataclasses, taken apart and put together again."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields, is_dataclass
from typing import Any, NamedTuple

_Test = Callable[[Any], bool]


class Structure(NamedTuple):
    """The containers of a tree without its leaves. It is hashable, and None stands for a leaf."""

    kind: type
    keys: tuple[Any, ...] | None  # of a dict, or a dataclass's attributes
    children: tuple["Structure | None", ...]
    default_factory: Callable[[], Any] | None = None


def is_container(value: Any) -> bool:
    """Whether `flatten` takes a value apart."""
    return isinstance(value, (list, tuple, dict)) or (
        is_dataclass(value) and not isinstance(value, type)
    )


def labels(value: Any) -> list[Any]:
    """Return the objects in a container that belong to its structure."""
    factory = [value.default_factory] if isinstance(value, defaultdict) else []
    return [*value, *factory] if isinstance(value, dict) else []


def flatten(tree: Any, stays_whole: _Test | None = None) -> tuple[list[Any], Structure | None]:
    """Return the leaves in order, and what `unflatten` needs to restore the tree."""
    leaves: list[Any] = []
    return leaves, _take_apart(tree, leaves, stays_whole)


def _take_apart(tree: Any, leaves: list[Any], stays_whole: _Test | None) -> Structure | None:
    if not is_container(tree) or (stays_whole and stays_whole(tree)):
        leaves.append(tree)
        return None
    if isinstance(tree, (list, tuple)):
        return Structure(
            type(tree), None, tuple([_take_apart(x, leaves, stays_whole) for x in tree])
        )
    named = tree if isinstance(tree, dict) else _attributes(tree)
    children = tuple([_take_apart(x, leaves, stays_whole) for x in named.values()])
    factory = tree.default_factory if isinstance(tree, defaultdict) else None
    return Structure(type(tree), tuple(named), children, factory)


def _attributes(instance: Any) -> dict[str, Any]:
    """Return the fields that are set, and whatever `__post_init__` or others have added."""
    names = [field.name for field in fields(instance) if hasattr(instance, field.name)]
    return {name: getattr(instance, name) for name in (*names, *getattr(instance, "__dict__", ()))}


def unflatten(structure: Structure | None, leaves: Iterable[Any]) -> Any:
    """Return a tree of that structure with these leaves."""
    return _put_together(structure, iter(leaves))


def _put_together(structure: Structure | None, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, children, factory = structure
    items = [_put_together(child, leaves) for child in children]
    if keys is not None and not issubclass(kind, dict):
        instance: Any = object.__new__(kind)
        for name, item in zip(keys, items, strict=True):
            object.__setattr__(instance, name, item)
        return instance
    if keys is not None:
        mapping = kind(factory) if factory else kind()
        for key, item in zip(keys, items, strict=True):
            mapping[key] = item
        return mapping
    return kind(*items) if hasattr(kind, "_fields") else kind(items)
