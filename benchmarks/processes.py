"""Figures of whole processes: time to import and to a first result, and peak memory."""

import compileall
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import stridewise

_IMPORT = "import time; t = time.perf_counter(); import {}; print(time.perf_counter() - t)"
_FIRST_RESULT = """
import time
import stridewise as sw
from benchmarks import data
from stridewise.backends.cpu.device import CPU
import resnet
path, x = resnet.download_weights(), data.normal(1, 3, 224, 224)
start = time.perf_counter()
model = resnet.ResNet18().eval()
model.load_state_dict(sw.load_all(path))
loaded = time.perf_counter()
with sw.no_grad():
    (sw.compile(model) if {compiled} else model)(sw.asarray(x))
print(loaded - start, time.perf_counter() - loaded, CPU.compiler.compiled)
"""
_TRACING = """
import time
import stridewise as sw
def chain(x):
    for _ in range({length} // 4):
        x = sw.tanh(x @ x) * 0.5 + x
    return x
start = time.perf_counter()
sw.compile(chain)(sw.zeros((8, 8)))
print(time.perf_counter() - start)
"""
_PEAK_MEMORY = """
import resource
from benchmarks.peers import {library} as peer
step = peer.train({network!r}, {shape}, {layout!r})
for _ in range(3):
    step()
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
"""
_ATTENTION_MEMORY = """
import {library} as xp
from benchmarks import data
def resident(field):
    return 1024 * int(open("/proc/self/status").read().split(field)[1].split()[0])
short, long = ([xp.ones((1, 8, length, 64)) for _ in range(4)] for length in (192, 4096))
first, measured = (data.causal_attention(xp.nn.functional, x, {backward}) for x in (short, long))
first()  # compiles, and starts the threads
before = resident("VmRSS:")
results = measured().nbytes * (4 if {backward} else 1)
print((resident("VmHWM:") - before - results) / 1e6)
"""


def _run(code: str, **environment: str) -> list[float]:
    output = subprocess.check_output([sys.executable, "-c", code], env=os.environ | environment)
    return [float(word) for word in output.split()]


def startup(rounds: int) -> Iterator[str]:
    """Yield a line for the import, and one for each first result."""
    # An installer leaves bytecode for both libraries, which a checkout may lack.
    compileall.compile_dir(Path(stridewise.__file__).parent, quiet=1)
    pairs = [
        [_run(_IMPORT.format(name))[0] for name in ("stridewise", "numpy")]
        for _ in range(2 * rounds)
    ]
    ours, numpy = map(statistics.median, zip(*pairs, strict=True))
    yield f"import stridewise: {ours * 1e3:.0f} ms, {ours / numpy:.2f} times import numpy"
    for mode in ("eager", "compiled"):
        with tempfile.TemporaryDirectory() as cache:
            for state in ("empty", "filled"):
                code = _FIRST_RESULT.format(compiled=mode == "compiled")
                loading, call, kernels = _run(code, STRIDEWISE_CACHE_DIR=cache)
                yield (
                    f"ResNet-18, {mode}, cache {state}: {loading:.2f} s to build and load, "
                    f"{call:.2f} s for the first call, {kernels:.0f} kernels compiled"
                )


def tracing() -> Iterator[str]:
    """Yield a line for the first call of ever longer functions."""
    # The first run only fills the kernel cache.
    seconds = [_run(_TRACING.format(length=length))[0] for length in (100, 1000, 3000, 10_000)][1:]
    yield "first call of 1,000, 3,000 and 10,000 operations: " + ", ".join(
        f"{s:.2f} s" for s in seconds
    )


def peak_memory() -> Iterator[str]:
    """Yield a line for each training step: our larger peak of two layouts, PyTorch's smaller."""
    for network, shape in [("small", (64, 3, 32, 32)), ("resnet", (16, 3, 224, 224))]:
        ours, theirs = (
            [
                _run(
                    _PEAK_MEMORY.format(
                        library=library, network=network, shape=shape, layout=layout
                    )
                )[0]
                for layout in ("NCHW", "NHWC")
            ]
            for library in ("ours", "pytorch")
        )
        yield f"peak memory, training {network}: {max(ours):.0f} MiB; PyTorch {min(theirs):.0f} MiB"


def attention_memory() -> Iterator[str]:
    """Yield a line for each pass: how far the process grows, less the result and the gradients."""
    for backward in (False, True):
        ours, theirs = (
            _run(_ATTENTION_MEMORY.format(library=library, backward=backward))[0]
            for library in ("stridewise", "torch")
        )
        yield (
            f"causal attention 1x8x4096x64{', with gradients' * backward}: {ours:.1f} MB beyond "
            f"its operands and results; PyTorch {theirs:.1f} MB"
        )
