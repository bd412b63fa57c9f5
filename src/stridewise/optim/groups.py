"""`ParamGroup`: parameters and the settings that they share."""

import math
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from numbers import Real
from typing import Any

from stridewise.core.errors import ArgumentError
from stridewise.ops.creation import zeros
from stridewise.tensors.devices import widest_float
from stridewise.tensors.tensor import Tensor


class ParamGroup(MutableMapping[str, Any]):
    """A mapping whose "lr" is one tensor for life, of the widest float: assignments write into it.

    A traced step therefore follows a schedule without being traced again.
    """

    def __init__(
        self, entries: Mapping[str, Any], check: Callable[[Mapping[str, Any]], None]
    ) -> None:
        check(entries)
        self._check = check
        device = entries["params"][0].device
        rate = zeros((), dtype=widest_float(device), device=device)
        self._entries = {**entries, "lr": rate}
        self["lr"] = entries["lr"]

    def __getitem__(self, key: str) -> Any:
        return self._entries[key]

    def __setitem__(self, key: str, value: Any) -> None:
        if key == "params":
            raise ArgumentError("a group's params cannot be replaced. Use add_param_group.")
        if key != "lr":
            self._check({**self._entries, key: value})
            self._entries[key] = value
        elif not isinstance(value, Tensor):
            check_number("lr", value)
            self._entries[key].fill(value)
        elif value is not self._entries[key]:  # as it is after `group["lr"] *= 0.1`
            self._entries[key].fill(value.detach())

    def __delitem__(self, key: str) -> None:
        raise ArgumentError(f"{key!r} cannot be removed from a parameter group.")

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        shown = {**self._entries, "params": len(self["params"]), "lr": float(self["lr"])}
        return f"ParamGroup({', '.join(f'{key}={value!r}' for key, value in shown.items())})"


def check_number(name: str, value: object, below: float = math.inf) -> None:
    """Refuse a setting that is not a number from 0 up to, but without, `below`."""
    if not (isinstance(value, Real) and 0 <= float(value) < below):
        limit = "finite" if below == math.inf else f"below {below}"
        raise ArgumentError(f"{name} must be a number, 0 or more and {limit}, not {value!r}.")
