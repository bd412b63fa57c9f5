"""`ParamGroup`: parameters and the settings that they share."""

import math
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from numbers import Real
from typing import Any, SupportsIndex

from stridewise.core.errors import ArgumentError
from stridewise.ops.creation import zeros
from stridewise.ops.manipulation import broadcast_to
from stridewise.tensors.devices import widest_float
from stridewise.tensors.making import take_over
from stridewise.tensors.tensor import Tensor

_ABSENT_OPTIONS = ("amsgrad", "maximize")  # PyTorch's, which would pass for notes of the user's own


class Rate(Tensor):
    """A learning rate as it was read. Like a float it never changes: `*=` makes a new number."""

    def __init__(self, rate: Tensor) -> None:
        take_over(self, broadcast_to(rate.copy(), ()))

    __iadd__, __isub__, __imul__ = Tensor.__add__, Tensor.__sub__, Tensor.__mul__
    __itruediv__, __ipow__ = Tensor.__truediv__, Tensor.__pow__

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return Rate, (self.copy(),)


class ParamGroup(MutableMapping[str, Any]):
    """A mapping that keeps "lr" in one tensor for life, of the widest float, and hands out copies.

    A traced step therefore follows a schedule without being traced again.
    """

    def __init__(
        self, entries: Mapping[str, Any], check: Callable[[Mapping[str, Any]], None]
    ) -> None:
        self._check_settings = check
        self._check(entries)
        device = entries["params"][0].device
        rate = zeros((), dtype=widest_float(device), device=device)
        self._entries = {**entries, "lr": rate}
        self["lr"] = entries["lr"]

    @property
    def _rate(self) -> Tensor:
        rate: Tensor = self._entries["lr"]
        return rate

    def _check(self, entries: Mapping[str, Any]) -> None:
        for option in _ABSENT_OPTIONS:
            if entries.get(option):
                raise ArgumentError(f"no optimiser has the option {option}={entries[option]!r}.")
        self._check_settings(entries)

    def __getitem__(self, key: str) -> Any:
        return Rate(self._rate) if key == "lr" else self._entries[key]

    def __setitem__(self, key: str, value: Any) -> None:
        if key == "params":
            raise ArgumentError("a group's params cannot be replaced. Use add_param_group.")
        if key != "lr":
            self._check({**self._entries, key: value})
            self._entries[key] = value
        elif not isinstance(value, Tensor):
            check_number("lr", value)
            self._rate.fill(value)
        else:
            self._rate.fill(value.detach())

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
