"""`Synced`: one tensor, with a twin on the host and one on a device."""

from stridewise.backends.registry import DeviceLike, as_device
from stridewise.core.errors import DeviceError, SharingError
from stridewise.ops.creation import empty_like
from stridewise.tensors.coercion import TensorLike, as_tensor
from stridewise.tensors.dispatch import apply
from stridewise.tensors.primitives.views import Broadcast
from stridewise.tensors.tensor import Tensor


class Synced:
    """Twins that are copied only when the side that is asked for is stale.

    Both are allocated at once, and start from a copy of `x`. Ask for a side anew before each use:
    one kept from earlier is not brought up to date. A write to it is noticed, and is an error at
    the next request if the other side has changed too.
    """

    def __init__(self, x: TensorLike, device: DeviceLike) -> None:
        given, device = as_tensor(x).detach(), as_device(device)
        if not device.is_gpu:
            raise DeviceError(f"the twin of a tensor on the host must be on a GPU, not {device}.")
        self._twins = {
            "host": empty_like(given, device="cpu"),
            "device": empty_like(given, device=device),
        }
        self._state = "device" if given.device == device else "host"
        self._twins[self._state].copy_from(given)
        self._copies = 0
        self._note_versions()

    @property
    def state(self) -> str:
        """Which side is up to date: "host", "device", or "synced" for both."""
        changed = {
            side
            for side, twin in self._twins.items()
            if side == self._state or twin._buffer.version != self._versions[side]
        }
        if len(changed) > 1:
            raise SharingError(
                "both twins have been written to since they were last alike, so a copy would lose "
                "one's changes.\nAsk with write_host() or write_device() before each write."
            )
        return changed.pop() if changed else "synced"

    @property
    def copies(self) -> int:
        """How often one side has been copied to the other."""
        return self._copies

    def read_host(self) -> Tensor:
        """Return the host's twin, up to date and read-only."""
        return self._for_reading("host")

    def read_device(self) -> Tensor:
        """Return the device's twin, up to date and read-only."""
        return self._for_reading("device")

    def write_host(self) -> Tensor:
        """Return the host's twin, up to date, and mark the device's as stale."""
        return self._for_writing("host")

    def write_device(self) -> Tensor:
        """Return the device's twin, up to date, and mark the host's as stale."""
        return self._for_writing("device")

    def __repr__(self) -> str:
        return f"Synced({self._twins['device']._form}, state={self._state!r})"

    def _refreshed(self, side: str) -> Tensor:
        if (state := self.state) not in (side, "synced"):
            self._twins[side].copy_from(self._twins[state])
            self._state, self._copies = "synced", self._copies + 1
            self._note_versions()
        return self._twins[side]

    def _note_versions(self) -> None:
        self._versions = {side: twin._buffer.version for side, twin in self._twins.items()}

    def _for_reading(self, side: str) -> Tensor:
        twin = self._refreshed(side)
        return apply(Broadcast(twin.shape), twin)

    def _for_writing(self, side: str) -> Tensor:
        twin, self._state = self._refreshed(side), side
        return twin
