"""Checks Stridewise on an NVIDIA GPU within ten minutes, and writes one report.

It installs and downloads nothing. Each check is a process of its own, because a fault in a kernel
spoils all later work in its process.
"""

import argparse
import os
import platform
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent
_TESTS = ROOT / "tests" / "devices"
_MOST_TELLING = ("families", "transfers", "primitives", "compiled", "training")
_SHARING = "other_libraries"
_PACKAGES = (
    *("numpy", "llvmlite", "ml_dtypes", "cuda-bindings", "nvidia-cuda-nvrtc", "pytest"),
    *("torch", "cupy-cuda13x", "numba", "numba-cuda", "onnx", "onnxruntime"),
)
_AT_ONCE = 4  # processes, each with a context that takes hundreds of megabytes of the GPU
_GRACE_SECONDS = 5  # for an interrupted pytest to say what had failed
_TIMED_OUT = (124, -9)  # the statuses of `timeout`, without and with the need to kill
_LINES_AT_EACH_END = 100  # of a long log


class Check(NamedTuple):
    """A command. With none, `absence` says what it lacks."""

    title: str
    command: Sequence[str] = ()
    absence: str = ""
    shows_output: bool = False


class Stage(NamedTuple):
    """Checks that may run side by side, until a share of all the time has gone."""

    checks: Sequence[Check]
    ends_by: float


class Result(NamedTuple):
    """How a check ended: "passed", "skipped", "FAILED" or "OUT OF TIME"."""

    check: Check
    outcome: str
    seconds: float
    log: str

    @property
    def is_bad(self) -> bool:
        """Whether it fails the whole run."""
        return self.outcome not in ("passed", "skipped")

    @property
    def row(self) -> str:
        """Its line of the summary, which ends as its output did."""
        last = "" if self.check.shows_output else self.log.strip().rpartition("\n")[2]
        cells = self.check.title, self.outcome, f"{self.seconds:.0f}", last.strip("= ")
        return f"| {' | '.join(cells)} |"


def stages(python: Sequence[str], small: bool) -> list[Stage]:
    """Return all that is checked, the most telling first."""

    def pytest(name: str, selection: str = "not oclgrind") -> list[str]:
        options = "-q", "-rfEs", "--tb=short", "-k", selection
        return [*python, "-m", "pytest", *options, str(_TESTS / f"test_{name}.py")]

    def sanitized(tool: str) -> Check:
        title = f"compute-sanitizer: {tool}"
        folders = os.pathsep.join([*os.get_exec_path(), "/usr/local/cuda/bin"])
        if not (sanitizer := shutil.which("compute-sanitizer", path=folders)):
            return Check(title, absence="it is not on the PATH")
        # We try calls that may fail, such as an allocation before the cache is released.
        options = "--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"
        return Check(title, [sanitizer, *options, *pytest("families")])

    found = {path.stem.removeprefix("test_") for path in _TESTS.glob("test_*.py")}
    names = *_MOST_TELLING, *sorted(found - {*_MOST_TELLING, _SHARING})
    libraries = "PyTorch", "CuPy", "Numba"
    benchmark = [*python, "-m", "benchmarks.gpu", *["--small"] * small]
    return [
        Stage([Check(f"device: {name}", pytest(name)) for name in names], 0.5),
        Stage([Check(f"sharing: {name}", pytest(_SHARING, name)) for name in libraries], 0.6),
        Stage([sanitized(tool) for tool in ("memcheck", "racecheck", "synccheck")], 0.75),
        Stage([Check("benchmark", benchmark, shows_output=True)], 1),
    ]


def run_check(check: Check, deadline: float) -> Result:
    """Run a check, and at the deadline interrupt it and all that it has started."""
    if check.absence:
        return Result(check, "skipped", 0, check.absence)
    start = time.monotonic()
    if start >= deadline:
        return Result(check, "OUT OF TIME", 0, "it never started")
    limit = "timeout", "--signal=INT", f"--kill-after={_GRACE_SECONDS}", str(deadline - start)
    child = subprocess.run(
        [*limit, *check.command],
        cwd=ROOT,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    end = time.monotonic()
    if child.returncode:
        outcome = "OUT OF TIME" if child.returncode in _TIMED_OUT and end >= deadline else "FAILED"
    else:
        is_all_skipped = " skipped" in child.stdout and " passed" not in child.stdout
        outcome = "skipped" if is_all_skipped else "passed"
    return Result(check, outcome, end - start, child.stdout)


def run_stages(stages: Sequence[Stage], seconds: float, at_once: int) -> Iterator[Result]:
    """Yield the results in order. A stage has whatever time those before it left over."""
    start = time.monotonic()
    with ThreadPoolExecutor(at_once) as threads:
        for checks, ends_by in stages:
            yield from threads.map(run_check, checks, [start + ends_by * seconds] * len(checks))


def report(machine: Sequence[str], results: Sequence[Result]) -> str:
    """Return Markdown: the machine, a row for each check, and the output that is worth reading."""
    lines = ["# Stridewise on a GPU", "", *(f"- {line}" for line in machine), ""]
    lines += "| Check | Outcome | Seconds | Last line |", "|---|---|---:|---|"
    lines += (result.row for result in results)
    for result in results:
        log = _shortened(result.log.splitlines())
        if result.outcome != "passed" and not result.check.absence:
            lines += "", f"## {result.check.title}", "", "````text", *log, "````"
        elif result.check.shows_output:
            lines += "", f"## {result.check.title}", "", *log
    return "\n".join(lines) + "\n"


def _shortened(lines: list[str]) -> list[str]:
    """The first failure often causes the rest, and the summary comes last."""
    if len(lines) <= 2 * _LINES_AT_EACH_END:
        return lines
    return [*lines[:_LINES_AT_EACH_END], "[...]", *lines[-_LINES_AT_EACH_END:]]


def _describe_machine(device: str) -> list[str]:
    """Return the GPU and the versions in use, or exit if no test could run."""
    try:
        import pytest  # noqa: F401

        import stridewise as sw
        from stridewise.backends.cuda.driver import call
    except ImportError as error:
        sys.exit(f'{sys.executable}: {error}. Run `pip install ".[cuda,test]"`.')
    try:
        target = sw.ones(1, device=device).device.target
    except sw.DeviceError as error:
        sys.exit(f"{device} cannot be used: {error}")
    major, minor = divmod(call("cuDriverGetVersion") // 10, 100)
    machine = [f"{device} is {target.cpu}, with a driver for CUDA {major}.{minor}"]
    if shutil.which("nvidia-smi"):
        query = (
            "nvidia-smi",
            "--query-gpu=name,memory.total,driver_version",
            "--format=csv,noheader",
        )
        machine += subprocess.run(query, capture_output=True, text=True).stdout.splitlines()
    machine.append(f"Python {platform.python_version()} on {platform.platform()}")
    return [*machine, ", ".join(map(_version, _PACKAGES))]


def _version(package: str) -> str:
    try:
        return f"{package} {metadata.version(package)}"
    except metadata.PackageNotFoundError:
        return f"no {package}"


def main() -> int:
    """Run the checks, and write the report anew after each, so that any end leaves one."""
    parser = argparse.ArgumentParser(prog="python -m tools.gpu_report", description=__doc__)
    parser.add_argument("--output", type=Path, default=ROOT / "build" / "gpu-report.md")
    parser.add_argument("--seconds", type=float, default=560, help="for all the checks together")
    parser.add_argument("--only", nargs="+", default=[""], metavar="WORD", help="of checks' titles")
    parser.add_argument("--stand-in", action="store_true", help="rehearse on the tests' driver")
    options = parser.parse_args()

    sys.path.insert(0, source := str(ROOT / "src"))
    os.environ.setdefault("STRIDEWISE_CACHE_DIR", str(ROOT / ".pytest_cache" / "stridewise"))
    os.environ.update(
        PYTHONPATH=os.pathsep.join(filter(None, [source, os.environ.get("PYTHONPATH")])),
        PYTHONUNBUFFERED="1",
        PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",  # a shared Python has other projects' plugins
        HF_HUB_OFFLINE="1",
        STRIDEWISE_TEST_DEVICE=(device := "cuda:0"),
    )
    python, remarks = [sys.executable], []
    if options.stand_in:
        from tests.cuda.stand_in import StandIn

        (folder := ROOT / ".pytest_cache" / "stand-in").mkdir(parents=True, exist_ok=True)
        StandIn(folder)
        python += "-m", "tests.cuda.stand_in", str(folder)
        remarks.append("**A rehearsal on the stand-in driver. No GPU took part.**")
    machine = [*remarks, *_describe_machine(device)]

    chosen = [
        Stage([x for x in checks if any(word in x.title for word in options.only)], ends_by)
        for checks, ends_by in stages(python, small=options.stand_in)
    ]
    if not any(stage.checks for stage in chosen):
        parser.error(f"no check's title has any of {options.only}.")
    options.output.parent.mkdir(parents=True, exist_ok=True)
    results = []
    for result in run_stages(chosen, options.seconds, min(_AT_ONCE, os.cpu_count() or 1)):
        results.append(result)
        options.output.write_text(report(machine, results), encoding="utf-8")
        print(result.row, flush=True)
    print(f"The report is in {options.output}.")
    return any(result.is_bad for result in results)


if __name__ == "__main__":
    sys.exit(main())
