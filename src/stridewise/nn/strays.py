"""Finding layers and parameters in Python's own containers, where a module would leave them out."""

from collections import deque
from collections.abc import Collection, Iterator
from typing import Any

CONTAINERS = (list, tuple, dict, set, frozenset, deque)


def held_in(value: Collection[Any], wanted: tuple[type, ...]) -> Iterator[Any]:
    """Yield what is of the `wanted` types in plain containers, however they are nested."""
    pending, seen = [value], {id(value)}
    while pending:
        container = pending.pop()
        items: Collection[Any] = container.values() if isinstance(container, dict) else container
        # A long list, such as a vocabulary, is passed over at the speed of C.
        if not any(issubclass(kind, wanted + CONTAINERS) for kind in set(map(type, items))):
            continue
        for item in items:
            if isinstance(item, wanted):
                yield item
            elif isinstance(item, CONTAINERS) and id(item) not in seen:
                seen.add(id(item))
                pending.append(item)
