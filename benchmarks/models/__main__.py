"""Prints a Markdown table of our error, time and memory on whole models, beside each peer's.

Exporting ResNet-50, ViT and distilgpt2 needs transformers, which pins an older tokenizers than the
examples do. So install it apart, and put that folder on PYTHONPATH. OpenVINO goes without its
telemetry package:
pip install --target build/hf --no-deps transformers regex 'tokenizers<0.24'
pip install --no-deps openvino

Errors are against ONNX Runtime on the float32 model, and ours is the worse of an eager and a
compiled call. Rows of bfloat16 run only on processors that multiply it.
"""

import argparse
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import stridewise as sw
from benchmarks import results
from benchmarks.models.catalog import CASES, ONNX_RUNTIME, OPENVINO, Case
from benchmarks.models.measuring import OURS, Measured, in_python, measure, startup
from stridewise.backends.cpu.device import CPU

_RUNTIMES = (OURS, ONNX_RUNTIME, OPENVINO)
_COLUMNS = ("Model", *_RUNTIMES, "Fastest / ours", "Goal", "Errors, in order", "Peak MiB, in order")
_BFLOAT16_FEATURES = {"+avx512bf16", "+bf16"}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.models", description=__doc__)
    add = parser.add_argument
    add("words", nargs="*", help="run only rows with one of these in the title; or startup, python")
    add("--rounds", type=int, default=3, help="turns that each library takes (default: 3)")
    add("--threads", type=int, default=sw.get_num_threads(), help="for every library")
    add("--json", type=Path, metavar="FILE", help="save the times, for `benchmarks --load`")
    add(
        "--folder",
        type=Path,
        default=Path("build/models"),
        help="where the ONNX files are kept (default: %(default)s)",
    )
    return parser


def _line(case: Case, measured: Measured) -> str:
    row = measured.row
    times = {OURS: row.ours, **row.peers} if row else {}
    cells = [
        case.title,
        *(results.duration(times[name]) if name in times else "" for name in _RUNTIMES),
        f"{row.ratio:.2f}" if row else "",
        f"{row.goal:g}{', missed' * row.missed}" if row and row.goal else "",
        ", ".join(f"{error:.1e}" for error in measured.errors.values()),
        ", ".join(f"{peak >> 20}" for peak in measured.peaks.values()),
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    """Run the cases that the command line selects, and fail if any of our results is wrong."""
    parser = _parser()
    options = parser.parse_args()
    if min(options.rounds, options.threads) < 1:
        parser.error("--rounds and --threads must be at least 1")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"cannot write {options.json}: there is no folder {options.json.parent}")

    def selected(title: str) -> bool:
        return not options.words or any(word.lower() in title.lower() for word in options.words)

    chosen = [case for case in CASES if selected(case.title)]
    if not chosen and not selected("startup python"):
        parser.error(f"no title has any of: {', '.join(options.words)}")
    if _BFLOAT16_FEATURES.isdisjoint(CPU.target.features.split(",")):
        chosen = [case for case in chosen if case.precision != "bfloat16"]
    if not find_spec("openvino"):
        parser.error("run `pip install --no-deps openvino`")
    for case in chosen:  # before the table, since exporters print
        case.source.path(options.folder)
    versions = ", ".join(f"{x} {version(x)}" for x in ("llvmlite", "onnxruntime", "openvino"))
    print(setting := f"{CPU.target.cpu}, {options.threads} threads; {versions}")
    how, rows, wrong = (options.folder, options.threads, options.rounds), [], []
    if chosen:
        print(f"\n| {' | '.join(_COLUMNS)} |\n{'|---' * len(_COLUMNS)}|")
    for case in chosen:
        measured = measure(case, *how)
        print(_line(case, measured), flush=True)
        rows += [measured.row] if measured.row else []
        wrong += [] if measured.is_right else [case.title]
    if options.json:
        results.save(options.json, setting, rows)
    if selected("startup"):
        print(f"\n{startup(CASES[0], *how)}")
    if selected("python"):
        firsts = {case.model: case for case in reversed(CASES) if case.goal}
        print("", *(in_python(x, options.folder) for x in reversed(firsts.values())), sep="\n")
    if wrong:
        raise SystemExit(f"Our error is too large in: {'; '.join(wrong)}.")


if __name__ == "__main__":
    main()
