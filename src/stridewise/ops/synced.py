"""`Synced`: one tensor, with a twin on the host and one on a device."""

from stridewise.backends.registry import DeviceLike, as_device
from stridewise.core.errors import DeviceError, SharingError
from stridewise.ops.creation import empty_like
from stridewise.tensors.autograd.saved import Saved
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
        home = "device" if given.device == device else "host"
        self._twins[home].copy_from(given)
        self._asked_to_write: str | None = home  # since the last copy
        self._lent: set[str] = set()  # the sides that someone may still hold, and write to
        self._as_copied: dict[str, Saved] = {}  # those sides, as the last copy left them
        self._copies = 0

    @property
    def state(self) -> str:
        """Which side is up to date: "host", "device", "synced" for both, or "diverged"."""
        changed = [
            side
            for side in self._twins
            if side == self._asked_to_write
            or (side in self._as_copied and not self._as_copied[side].is_current())
        ]
        return "diverged" if len(changed) > 1 else changed[0] if changed else "synced"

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
        return f"Synced({self._twins['device']._form}, state={self.state!r})"

    def _refreshed(self, side: str) -> Tensor:
        state = self.state
        if state == "diverged":
            raise SharingError(
                "both twins have been written to since they were last alike, so a copy would lose "
                "one's changes.\nMake a new Synced from the side to keep, and ask with "
                "write_host() or write_device() before each write."
            )
        if state not in (side, "synced"):
            self._twins[side].copy_from(self._twins[state])
            self._asked_to_write, self._copies = None, self._copies + 1
            self._as_copied = {name: Saved(self._twins[name]) for name in self._lent}
        return self._twins[side]

    def _for_reading(self, side: str) -> Tensor:
        twin = self._refreshed(side)
        return apply(Broadcast(twin.shape), twin)

    def _for_writing(self, side: str) -> Tensor:
        twin, self._asked_to_write = self._refreshed(side), side
        self._lent.add(side)
        self._as_copied.pop(side, None)
        return twin
