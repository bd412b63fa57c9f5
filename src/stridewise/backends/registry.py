"""Finding devices by name."""

from typing import TypeAlias

from stridewise.backends.cpu.device import CPU
from stridewise.backends.device import Device
from stridewise.core.errors import DeviceError

DeviceLike: TypeAlias = Device | str


def devices() -> list[Device]:
    """Return the devices that tensors can live on."""
    return [CPU]


def as_device(spec: DeviceLike | None) -> Device:
    """Return the device that `spec` names; None means the CPU."""
    if spec is None:
        return CPU
    for device in devices():
        if device == spec:
            return device
    raise DeviceError(f"there is no device {spec!r}; there is: {', '.join(map(str, devices()))}.")
