"""When two Python values count as the same to a trace."""

import struct
from types import MethodType
from typing import Any

import numpy as np

from stridewise.core.layout import Layout

_PLAIN = (int, str, bytes, type(None), range, np.dtype, frozenset)


class ByIdentity:
    """A key for an object that is not compared by value. It keeps the object alive."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ByIdentity) and other.value is self.value


def key_of(value: Any) -> Any:
    """Return what two values share only if a trace made with one is right for the other."""
    if isinstance(value, (float, complex)):  # 0.0 equals -0.0, and NaN not even itself
        return type(value), struct.pack("dd", value.real, value.imag)
    if isinstance(value, _PLAIN):
        return type(value), value
    if isinstance(value, np.generic):
        return type(value), value.tobytes()
    if isinstance(value, slice):
        return slice, key_of((value.start, value.stop, value.step))
    if type(value) is tuple:
        return tuple(map(key_of, value))
    if isinstance(value, Layout):
        return Layout, str(value)
    if isinstance(value, MethodType):  # made anew at each lookup
        return ByIdentity(value.__self__), value.__func__
    return ByIdentity(value)
