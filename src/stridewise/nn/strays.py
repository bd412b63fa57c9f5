"""Finding layers and parameters in plain containers, where a module would leave them out."""

from collections import deque
from collections.abc import Collection, Iterator
from typing import Any

from stridewise.sparse.tensor import SparseTensor
from stridewise.transforms.compiler.compiled import Compiled, uncompiled

CONTAINERS = (list, tuple, dict, set, frozenset, deque, SparseTensor)


def held_in(value: Any, wanted: tuple[type, ...]) -> Iterator[Any]:
    """Yield what is of the `wanted` types in plain containers, however they are nested."""
    pending, seen = [value], {id(value)}
    while pending:
        items = _items(pending.pop())
        # A long list, such as a vocabulary, is passed over at the speed of C.
        if not any(
            issubclass(kind, (*wanted, *CONTAINERS, Compiled)) for kind in set(map(type, items))
        ):
            continue
        for item in map(uncompiled, items):
            if isinstance(item, wanted):
                yield item
            elif isinstance(item, CONTAINERS) and id(item) not in seen:
                seen.add(id(item))
                pending.append(item)


def advice(container: Any, family: str) -> str:
    """Return how to hold a "Module" or a "Parameter" that was found in a container."""
    if isinstance(container, SparseTensor):
        return "Make the values an attribute, and call with_values in forward."
    return f"Use nn.{family}{'Dict' if isinstance(container, dict) else 'List'}."


def _items(container: Any) -> Collection[Any]:
    if isinstance(container, SparseTensor):
        return [container.values]
    items: Collection[Any] = container.values() if isinstance(container, dict) else container
    return items
