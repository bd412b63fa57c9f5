"""From C to a cubin or PTX, through NVRTC and the disk cache. It needs no driver."""

from typing import Any

from cuda.bindings import nvrtc

from stridewise.backends.cuda.prelude import PRELUDE
from stridewise.backends.disk_cache import DiskCache
from stridewise.backends.gpu.render import Source
from stridewise.core.errors import DeviceError

_disk = DiskCache()


def _call(function: Any, *arguments: Any) -> Any:
    try:
        status, *results = function(*arguments)
    except RuntimeError as error:  # the library could not be loaded
        raise DeviceError(
            f"NVRTC is missing ({error}). Install Stridewise's `cuda` extra."
        ) from None
    if status:
        raise DeviceError(f"{function.__name__} failed with {status.name}.")
    return results[0] if len(results) == 1 else results


def compile_image(source: Source, architecture: str) -> bytes:
    """Return what the driver loads for an architecture such as "sm_90".

    That is machine code, or for a GPU that NVRTC does not know, the PTX of the newest earlier one,
    which the driver compiles.
    """
    number, known = int(architecture.removeprefix("sm_")), _call(nvrtc.nvrtcGetSupportedArchs)
    if number in known or number < min(known):  # NVRTC's own error names one that is too old
        return compile_cubin(source, architecture)
    return _compile(source, f"compute_{max(x for x in known if x < number)}", "PTX")


def compile_cubin(source: Source, architecture: str) -> bytes:
    """Return machine code for an architecture that NVRTC knows."""
    return _compile(source, architecture, "CUBIN")


def _compile(source: Source, architecture: str, product: str) -> bytes:
    # The IR says which multiply-adds may fuse.
    options = [f"--gpu-architecture={architecture}".encode(), b"--fmad=false"]
    text = PRELUDE + source.text
    key = f"nvrtc {_call(nvrtc.nvrtcVersion)} {options}\n{text}"
    if (cached := _disk.read(key)) is not None:
        return cached
    program = _call(nvrtc.nvrtcCreateProgram, text.encode(), source.name.encode(), 0, [], [])
    try:
        if nvrtc.nvrtcCompileProgram(program, len(options), options)[0]:
            log = bytearray(_call(nvrtc.nvrtcGetProgramLogSize, program))
            _call(nvrtc.nvrtcGetProgramLog, program, log)
            reason = log.decode(errors="replace").rstrip("\0\n")
            raise DeviceError(f"NVRTC cannot build {source.name} for {architecture}: {reason}")
        image = bytearray(_call(getattr(nvrtc, f"nvrtcGet{product}Size"), program))
        _call(getattr(nvrtc, f"nvrtcGet{product}"), program, image)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
    _disk.write(key, bytes(image))
    return bytes(image)
