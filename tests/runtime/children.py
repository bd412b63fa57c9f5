"""Running code in a fresh interpreter, where a crash or a hang fails one test and no more."""

import os
import subprocess
import sys
import textwrap

PRELUDE = """\
import os, sys
import numpy as np
import stridewise as sw
from stridewise.backends.cpu.device import CPU
"""


def run_child(code, *, limit=120, cwd=None, **variables):
    """Return the finished process, which must succeed. A variable given as None is unset."""
    merged = {**os.environ, **variables}
    child = subprocess.run(
        [sys.executable, "-c", PRELUDE + textwrap.dedent(code)],
        env={name: str(value) for name, value in merged.items() if value is not None},
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=limit,
    )
    assert child.returncode == 0, f"status {child.returncode}\n{child.stdout}\n{child.stderr}"
    return child


def run_python(code, **options):
    """Return what the code prints. It must succeed, and write nothing to stderr."""
    child = run_child(code, **options)
    assert child.stderr == ""
    return child.stdout.strip()
