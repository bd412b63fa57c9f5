"""Time `ls` and `diff` on large files, many files and ResNet-18: `python -m benchmarks.diff`."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import stridewise as sw

_EXAMPLE = Path(__file__).parent.parent / "examples" / "debug_port.py"
_COMMAND = (sys.executable, "-m", "stridewise.cli")
_ROW = 1 << 14


def _seconds(*arguments: object, status: int = 0, rounds: int = 3) -> float:
    """Return the median time of a whole run of the command."""
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        run = subprocess.run([*_COMMAND, *map(str, arguments)], capture_output=True, text=True)
        times.append(time.perf_counter() - start)
        assert run.returncode == status, run.stdout + run.stderr
    return statistics.median(times)


def _heap(*arguments: object) -> tuple[float, float, dict]:
    """Return a diff's time, its peak of memory that no file backs in MB (on Linux), and result."""
    start, peak = time.perf_counter(), 0
    command = [*_COMMAND, "diff", *map(str, arguments), "--json"]
    with tempfile.TemporaryFile() as output, subprocess.Popen(command, stdout=output) as child:
        while child.poll() is None:
            fields = Path(f"/proc/{child.pid}/status").read_text().partition("RssAnon:")[2].split()
            peak = max(peak, int(fields[0]) if fields else 0)
            time.sleep(0.02)
        output.seek(0)
        return time.perf_counter() - start, peak * 1024 / 1e6, json.load(output)


def large_files(folder: Path, gigabytes: float) -> Iterator[str]:
    """Yield lines for two files of one tensor each, which is the hardest case for memory."""
    rng = np.random.default_rng(0)
    values = rng.random((round(gigabytes * 1e9 / 4 / _ROW), _ROW), np.float32)
    first, second = folder / "a.safetensors", folder / "b.safetensors"
    sw.save(first, {"weight": values})
    yield f"ls of {first.stat().st_size / 1e9:.2f} GB: {_seconds('ls', first, rounds=5):.2f} s"
    for case, factor, causes in (("that match", 1 + 2e-7, []), ("with a fault", 2, ["scale"])):
        values *= np.float32(factor)
        sw.save(second, {"weight": values})
        seconds, heap, result = _heap(first, second)
        assert result["tensors"][0]["causes"] == causes and result["ok"] == (not causes), result
        yield f"diff of two such files, {case}: {seconds:.1f} s, {heap:.0f} MB of heap"


def many_files(folder: Path, count: int) -> Iterator[str]:
    """Yield lines for small tensors of one shape, in shuffled raw files that only values pair."""
    rng = np.random.default_rng(0)
    values = rng.standard_normal((count, 1, 16, 8, 8), np.float32)
    reference, device = folder / "many.npz", folder / "many"
    np.savez(reference, **{f"layer{number}": x for number, x in enumerate(values)})
    device.mkdir()
    files = [f"op_{number}" for number in rng.permutation(count)]
    for case, noise in (("that match", 0), ("that all differ", 0.3)):
        for name, x in zip(files, values, strict=True):
            dumped = x + noise * rng.standard_normal(x.shape)
            dumped.transpose(0, 2, 3, 1).astype(np.float16).tofile(device / f"{name}.raw")
        seconds, heap, result = _heap(reference, device)
        assert [tensor["other"] for tensor in result["tensors"]] == files
        assert all(tensor["ok"] == (not noise) for tensor in result["tensors"])
        yield f"diff of {count:,} small tensors {case}: {seconds:.1f} s, {heap:.0f} MB of heap"


def layers(folder: Path) -> Iterator[str]:
    """Yield a line for each kind of dump of ResNet-18's 32 activations."""
    import skimage.data

    photo = Path(skimage.data.__path__[0]) / "chelsea.png"
    for dtype in ("float16", "uint8"):
        for fault in ((), ("--fault", "padding")):
            options = (photo, "--dtype", dtype, "--output", folder, *fault)
            subprocess.run([sys.executable, _EXAMPLE, *options], stdout=subprocess.DEVNULL)
            dumps = folder / "reference.safetensors", folder / "device"
            seconds = _seconds("diff", *dumps, status=bool(fault))
            yield f"diff of 32 layers, {dtype}, {'faulty' if fault else 'healthy'}: {seconds:.1f} s"


def main() -> None:
    """Print the figures. The files are in the system's cache, and are removed afterwards."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=2, help="of each large file")
    parser.add_argument("--tensors", type=int, default=3000, help="small ones, of one shape")
    parser.add_argument("--only", choices=("large", "many", "layers"), help="run just this part")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        parts = {
            "large": large_files(Path(folder), options.gigabytes),
            "many": many_files(Path(folder), options.tensors),
            "layers": layers(Path(folder)),
        }
        for part in [options.only] if options.only else parts:
            for line in parts[part]:
                print(line, flush=True)


if __name__ == "__main__":
    main()
