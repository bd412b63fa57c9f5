"""Nested lists, tuples, dicts and dataclasses, taken apart and put together again."""

from collections.abc import Iterable, Iterator
from dataclasses import fields, is_dataclass
from typing import Any, NamedTuple


class Structure(NamedTuple):
    """The containers of a tree without its leaves. It is hashable, and None stands for a leaf."""

    kind: type
    keys: tuple[Any, ...] | None  # of a dict, or a dataclass's fields
    children: tuple["Structure | None", ...]


def flatten(tree: Any) -> tuple[list[Any], Structure | None]:
    """Return the leaves in order, and what `unflatten` needs to restore the tree."""
    leaves: list[Any] = []
    return leaves, _take_apart(tree, leaves)


def _take_apart(tree: Any, leaves: list[Any]) -> Structure | None:
    if isinstance(tree, dict):
        return Structure(
            type(tree), tuple(tree), tuple([_take_apart(x, leaves) for x in tree.values()])
        )
    if isinstance(tree, (list, tuple)):
        return Structure(type(tree), None, tuple([_take_apart(x, leaves) for x in tree]))
    if is_dataclass(tree) and not isinstance(tree, type):
        names = tuple(field.name for field in fields(tree))
        return Structure(
            type(tree), names, tuple([_take_apart(getattr(tree, n), leaves) for n in names])
        )
    leaves.append(tree)
    return None


def unflatten(structure: Structure | None, leaves: Iterable[Any]) -> Any:
    """Return a tree of that structure with these leaves."""
    return _put_together(structure, iter(leaves))


def _put_together(structure: Structure | None, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, children = structure
    items = [_put_together(child, leaves) for child in children]
    if keys is not None and not issubclass(kind, dict):
        instance: Any = object.__new__(kind)
        for name, item in zip(keys, items, strict=True):
            object.__setattr__(instance, name, item)
        return instance
    if keys is not None:
        mapping = kind()
        mapping.update(zip(keys, items, strict=True))
        return mapping
    return kind(*items) if hasattr(kind, "_fields") else kind(items)
