"""How long a new process takes to import Stridewise, and to get its first result."""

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
from benchmarks.peers import ours
from stridewise.backends.cpu.device import CPU
ours.resnet_module.download_weights = lambda path=ours.resnet_module.download_weights(): path
start = time.perf_counter()
ours.{}((1, 3, 224, 224), "NHWC")()
print(time.perf_counter() - start, CPU.compiler.compiled)
"""


def _run(code: str, **environment: str) -> list[float]:
    output = subprocess.check_output([sys.executable, "-c", code], env=os.environ | environment)
    return [float(word) for word in output.split()]


def report(rounds: int) -> Iterator[str]:
    """Yield one line for each figure."""
    # An installer leaves bytecode for both libraries, which a checkout may lack.
    compileall.compile_dir(Path(stridewise.__file__).parent, quiet=1)
    pairs = [
        [_run(_IMPORT.format(name))[0] for name in ("stridewise", "numpy")]
        for _ in range(2 * rounds)
    ]
    ours, numpy = map(statistics.median, zip(*pairs, strict=True))
    yield f"import stridewise: {ours * 1e3:.0f} ms, {ours / numpy:.2f} times import numpy"
    with tempfile.TemporaryDirectory() as cache:
        for state in ("empty", "filled"):
            seconds, compiled = _run(_FIRST_RESULT.format("resnet"), STRIDEWISE_CACHE_DIR=cache)
            yield f"first ResNet-18 result, cache {state}: {seconds:.2f} s, {compiled:.0f} compiled"
