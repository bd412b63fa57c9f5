"""`stridewise info`: the devices, the processor and the kernel cache."""

import platform
from importlib import metadata

import stridewise as sw
from stridewise.backends.cpu.cores import usable_cores
from stridewise.backends.cpu.device import CPU
from stridewise.backends.disk_cache import CAPACITY, cache_directory
from stridewise.backends.registry import as_device
from stridewise.cli.columns import byte_size, counted, say_table
from stridewise.core.errors import DeviceError

_LIBRARIES = ("numpy", "llvmlite", "ml_dtypes")
_GPU_FAMILIES = ("cuda", "opencl")


def info() -> None:
    """Describe the devices, the processor and the kernel cache.

    For a kind of GPU that cannot be used, it says why.
    """
    libraries = ", ".join(f"{name} {metadata.version(name)}" for name in _LIBRARIES)
    say_table(
        [
            ("stridewise", f"{sw.__version__} on Python {platform.python_version()}; {libraries}"),
            ("cpu", _processor()),
            ("threads", f"{sw.get_num_threads()}, on {counted(usable_cores(), 'usable core')}"),
            *_gpus(),
            ("cache", _cache()),
        ]
    )


def _processor() -> str:
    target = CPU.target
    vectors = f"{target.vector_registers} vector registers of {8 * target.vector_bytes} bits"
    float16 = "hardware" if target.converts_float16 else "software"
    return f"{target.cpu} ({target.triple}), {vectors}, float16 converted in {float16}"


def _gpus() -> list[tuple[str, str]]:
    rows = []
    for family in _GPU_FAMILIES:
        try:
            as_device(family)
        except DeviceError as error:
            rows.append((family, f"unavailable: {' '.join(str(error).split())}"))
    usable = [(str(device), device.target.cpu) for device in sw.devices() if device.is_gpu]
    return usable + rows


def _cache() -> str:
    try:
        directory = cache_directory()
        sizes = [path.stat().st_size for path in directory.glob("*.swk*")]
    except (OSError, RuntimeError) as error:
        return f"unavailable: {error}"
    used = f"{byte_size(sum(sizes))} of {byte_size(CAPACITY)}"
    return f"{directory}: {counted(len(sizes), 'kernel')}, {used}"
