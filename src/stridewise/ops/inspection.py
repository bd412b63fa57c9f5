"""What the Array API standard lets a client ask about this library."""

from stridewise.backends import registry
from stridewise.backends.device import Device
from stridewise.backends.registry import DeviceLike, as_device
from stridewise.core import dtypes, promotion
from stridewise.core.dtypes import DType
from stridewise.core.shapes import MAX_RANK
from stridewise.ops.data_types import Kind, isdtype
from stridewise.tensors.devices import widest_float


class Info:
    """The standard's inspection namespace."""

    def capabilities(self) -> dict[str, bool | int]:
        """Return which optional parts of the standard there are, outside `sw.compile`."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": MAX_RANK}

    def default_device(self) -> Device:
        """Return the CPU."""
        return as_device(None)

    def devices(self) -> tuple[Device, ...]:
        """Return `sw.devices()`."""
        return tuple(registry.devices())

    def default_dtypes(self, *, device: DeviceLike | None = None) -> dict[str, DType]:
        """Return the dtypes that Python's numbers take, which are the same on every device."""
        as_device(device)
        return {
            "real floating": promotion.DEFAULTS["f"],
            "complex floating": promotion.DEFAULTS["c"],
            "integral": promotion.DEFAULTS["i"],
            "indexing": dtypes.int64,
        }

    def dtypes(
        self, *, device: DeviceLike | None = None, kind: Kind | None = None
    ) -> dict[str, DType]:
        """Return by name the standard's dtypes in which a device computes."""
        where = as_device(device)
        lacking = {dtypes.complex64, dtypes.complex128} if where.is_gpu else set()
        lacking |= {dtypes.float64} - {widest_float(where)}
        return {
            dtype.name: dtype
            for dtype in dtypes.ARRAY_API_DTYPES
            if dtype not in lacking and (kind is None or isdtype(dtype, kind))
        }


def __array_namespace_info__() -> Info:
    """Return the standard's inspection namespace."""
    return Info()
