"""Prints a Markdown table of our error, time and memory on whole models, beside each peer's.

Exporting ResNet-50, ViT and distilgpt2 needs transformers, which pins an older tokenizers than the
examples do. So install it apart, and put that folder on PYTHONPATH:
pip install --target build/hf --no-deps transformers regex 'tokenizers<0.24'
"""

import argparse
from importlib.metadata import version
from pathlib import Path

import stridewise as sw
from benchmarks import results
from benchmarks.models.catalog import CASES
from benchmarks.models.measuring import PEERS, TOLERANCE, Measured, measure, startup
from stridewise.backends.cpu.device import CPU

_COLUMNS = (
    "Model", "Error: first call, compiled", "Ours", *PEERS, "Fastest / ours", "Goal",
    "Peak MiB: ours, peers",
)  # fmt: skip


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.models", description=__doc__)
    add = parser.add_argument
    add("words", nargs="*", help="run only the rows with one of these in the title, or: startup")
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


def _line(measured: Measured) -> str:
    row = measured.row
    cells = [
        f"{row.family} {row.label}",
        ", ".join(f"{error:.1e}" for error in measured.errors),
        *map(results.duration, (row.ours, *row.peers.values())),
        f"{row.ratio:.2f}",
        f"{row.goal:g}{', missed' * row.missed}" if row.goal else "",
        ", ".join(f"{peak >> 20}" for peak in measured.peaks),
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
    if not chosen and not selected("startup"):
        parser.error(f"no title has any of: {', '.join(options.words)}")
    for case in chosen:  # before the table, since exporters print
        case.source.path(options.folder)
    versions = ", ".join(f"{name} {version(name)}" for name in ("llvmlite", "onnxruntime"))
    print(setting := f"{CPU.target.cpu}, {options.threads} threads; {versions}")
    how, done = (options.folder, options.threads, options.rounds), []
    if chosen:
        print(f"\n| {' | '.join(_COLUMNS)} |\n{'|---' * len(_COLUMNS)}|")
    for case in chosen:
        done.append(measure(case, *how))
        print(_line(done[-1]), flush=True)
    if options.json:
        results.save(options.json, setting, [x.row for x in done])
    if selected("startup"):
        print(f"\n{startup(CASES[0], *how)}")
    if wrong := [f"{x.row.family} {x.row.label}" for x in done if not x.is_right]:
        raise SystemExit(f"Our error is above {TOLERANCE:g} in: {'; '.join(wrong)}.")


if __name__ == "__main__":
    main()
