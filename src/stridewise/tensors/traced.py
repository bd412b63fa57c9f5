"""Tensors without values, which stand for results while `compile` traces a function."""

from stridewise.backends.buffer import Buffer
from stridewise.core.errors import TraceError
from stridewise.core.origins import user_line
from stridewise.tensors.modes import modes


def values_needed() -> TraceError:
    """Return the error for wanting values that a trace does not have."""
    if modes.interceptor is None:
        return escaped()
    return TraceError(
        f"{user_line()} needs a tensor's values, which are not known inside sw.compile.\n"
        "For a branch or a mask use sw.where, which keeps shapes fixed. Otherwise do this outside "
        "the compiled function, pass a Python value as an argument, or run under sw.no_compile()."
    )


def escaped() -> TraceError:
    """Return the error for using a traced tensor after its trace."""
    return TraceError(
        f"{user_line()} uses a tensor that was made while sw.compile traced a function, and has "
        "no values.\nReturn it from that function, alone or in a list, tuple, dict or dataclass."
    )


class TracedBuffer(Buffer):
    """A size with no memory behind it."""

    holds_values = on_host = False

    def __init__(self, nbytes: int) -> None:
        self._nbytes = nbytes

    def become(self, real: Buffer) -> None:
        """Turn into a new buffer, so that all the tensors on this one have memory."""
        self.__class__ = type(real)  # type: ignore[assignment]
        vars(self).update(vars(real))

    @property
    def address(self) -> int:
        """There is none."""
        raise values_needed()
