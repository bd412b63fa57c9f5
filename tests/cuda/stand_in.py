"""Builds and loads the stand-in driver, and plays the part of another CUDA library.

`python -m tests.cuda.stand_in FOLDER -m MODULE ...` runs any module on it.
"""

import ctypes
import hashlib
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np

from tests.cuda.driver_source import DRIVER, KERNEL_PRELUDE

# A GPU faults on a misaligned access, which most processors would let pass.
_KERNEL_OPTIONS = ("-fsanitize=alignment", "-fsanitize-undefined-trap-on-error", "-fno-builtin")


def build(folder, text, *options):
    """Return a shared library made from C++. Several processes may share the folder."""
    path = Path(folder) / f"{hashlib.sha256(text.encode()).hexdigest()}.so"
    if not path.exists():
        draft = path.with_suffix(f".{os.getpid()}")
        command = ["g++", "-std=c++17", "-shared", "-fPIC", "-pipe", "-w", "-o", draft, *options]
        subprocess.run([*command, "-xc++", "-"], input=text.encode(), check=True)
        draft.replace(path)
    return path


def build_driver(folder):
    """Return the stand-in. Once loaded, it is what a search for libcuda.so.1 finds."""
    return build(folder, DRIVER, "-U_FORTIFY_SOURCE", "-Wl,-soname,libcuda.so.1,-Bsymbolic")


class StandIn:
    """Loading this cannot be undone, so only child processes do."""

    def __init__(self, folder):
        self._folder, self._library = folder, ctypes.CDLL(str(build_driver(folder)))
        from stridewise.backends.cuda import device, driver

        self._driver, self._compile = driver, device.compile_image
        self.images = []  # all that NVRTC has made
        device.compile_image = self._compile_twice

    def _compile_twice(self, source, architecture):
        """Return NVRTC's cubin or PTX, having told the driver what to run in its place."""
        from stridewise.backends.cuda.prelude import PRELUDE

        cubin = self._compile(source, architecture)
        self.images.append(cubin)
        parameters = re.search(rf"{source.name}\((.*?)\)", source.text)[1].split(", ")
        kinds = "".join("p" if "*" in parameter else "i" for parameter in parameters)
        words = ", ".join(f"({'u8*' if k == 'p' else 'i64'})w[{i}]" for i, k in enumerate(kinds))
        entry = f'extern "C" void entry(Place* p, u64* w) {{ place = p; {source.name}({words}); }}'
        text = KERNEL_PRELUDE + PRELUDE + source.text + entry
        library = build(self._folder, text, *_KERNEL_OPTIONS, "-nostdlib", "-Wl,-Bsymbolic")
        self._library.add_kernel(
            cubin,
            ctypes.c_uint64(len(cubin)),
            source.name.encode(),
            kinds.encode(),
            ctypes.CDLL(str(library)).entry,
            "BARRIER" in source.text,
            int(architecture.removeprefix("sm_")),
        )
        return cubin

    def __getitem__(self, name):
        return ctypes.c_uint64.in_dll(self._library, name).value

    def __setitem__(self, name, value):
        ctypes.c_uint64.in_dll(self._library, name).value = value

    def used(self, device=0):
        """Return the bytes that the driver has handed out."""
        return self._library.used(device)

    def depth(self):
        """Return how many contexts this thread has pushed."""
        return self._library.depth()

    def call(self, name, *arguments, device=0):
        """Call the driver in a device's primary context."""
        context = self._driver.call(
            "cuDevicePrimaryCtxRetain", self._driver.find_hardware()[device]
        )
        with self._driver.Current(context):
            return self._driver.call(name, *arguments)

    def stream(self, device=0):
        """Return a new stream's handle."""
        return int(self.call("cuStreamCreate", 1, device=device))

    def filled(self, count, value, stream, device=0):
        """Return the address of new float32 memory, which a stream has yet to fill."""
        address = int(self.call("cuMemAlloc", 4 * count, device=device))
        bits = int(np.float32(value).view(np.uint32))
        self.call("cuMemsetD32Async", address, bits, count, stream, device=device)
        return address

    def read(self, address, count, stream, dtype=np.float32, device=0):
        """Return what a stream sees at an address. No other runs, unless this one waits for it."""
        values = np.empty(count, dtype)
        arguments = (values.ctypes.data, address, values.nbytes, stream)
        self.call("cuMemcpyDtoHAsync", *arguments, device=device)
        return values


if __name__ == "__main__":
    _, folder, _, *sys.argv = sys.argv
    StandIn(folder)
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
