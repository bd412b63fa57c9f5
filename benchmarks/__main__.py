"""Prints Markdown tables of our time beside each peer's."""

import argparse
from collections.abc import Iterator
from contextlib import ExitStack
from importlib.metadata import version
from itertools import tee
from pathlib import Path

import stridewise as sw
from benchmarks import processes, results, stress
from benchmarks.comparison import compare
from benchmarks.results import Row
from benchmarks.worker import Worker
from benchmarks.workloads import PEERS, WORKLOADS, Workload
from stridewise.backends.cpu.device import CPU

_PACKAGES = ("llvmlite", "numpy", "torch", "jax", "onnxruntime", "opencv-python-headless", "pillow")
# Figures that are not rows of the table, by the word that selects them.
_SECTIONS = {
    "startup": lambda options: processes.startup(options.rounds),
    "tracing": lambda options: processes.tracing(),
    "memory": lambda options: processes.peak_memory(),
    "attention memory": lambda options: processes.attention_memory(),
    "scaling": lambda options: stress.scaling(options.threads),
    "contention": lambda options: stress.contention(options.threads),
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add(
        "words",
        nargs="*",
        help=f"run only the rows with one of these in the title, or any of: {', '.join(_SECTIONS)}",
    )
    add("--rounds", type=int, default=3, help="turns that each library takes (default: 3)")
    add("--threads", type=int, default=sw.get_num_threads(), help="for every library")
    add("--ours-only", action="store_true", help="run no peers in the table, and check no results")
    add("--json", type=Path, metavar="FILE", help="save the table's rows")
    add("--chart", type=Path, metavar="FILE.png", help="draw the rows that have goals")
    add("--load", type=Path, metavar="FILE", help="show rows saved by --json, and measure nothing")
    return parser


def _measure(chosen: list[Workload], options: argparse.Namespace) -> Iterator[Row]:
    wanted = {name for work in chosen for name in work.family.peers if not options.ours_only}
    with ExitStack() as stack:
        ours = stack.enter_context(Worker("ours", options.threads))
        peers = {name: stack.enter_context(Worker(PEERS[name], options.threads)) for name in wanted}
        for work in chosen:
            rivals = {name: peers[name] for name in work.family.peers if name in peers}
            yield from compare(work, ours, rivals, options.rounds)


def _setting(options: argparse.Namespace) -> str:
    packages = _PACKAGES[:2] if options.ours_only else _PACKAGES
    versions = ", ".join(f"{name} {version(name)}" for name in packages)
    return f"{CPU.target.cpu}, {options.threads} threads; {versions}"


def _show(lines: Iterator[str]) -> None:
    for line in lines:
        print(line, flush=True)


def _report(setting: str, arriving: Iterator[Row], options: argparse.Namespace) -> None:
    print(setting)
    shown, kept = tee(arriving)
    _show(results.table(shown))
    rows = list(kept)
    if options.json:
        results.save(options.json, setting, rows)
    if judged := [row for row in rows if row.goal and row.ratio]:
        print()
        _show(results.summary(judged))
        print(f"\nGoals met: {sum(not row.missed for row in judged)} of {len(judged)}.")
    if options.chart:
        if not judged:
            raise SystemExit("There is nothing to draw: no row has both a goal and a peer.")
        from benchmarks import chart  # matplotlib is slow to import, and only needed here

        chart.draw(options.chart, judged)


def main() -> None:
    """Run the benchmarks that the command line selects."""
    parser = _parser()
    options = parser.parse_args()
    if min(options.rounds, options.threads) < 1:
        parser.error("--rounds and --threads must be at least 1")
    for path in (options.json, options.chart):
        if path and not path.parent.is_dir():
            parser.error(f"cannot write {path}: there is no folder {path.parent}")

    def selected(title: str) -> bool:
        return not options.words or any(word.lower() in title.lower() for word in options.words)

    if options.load:
        setting, rows = results.load(options.load)
        _report(setting, (row for row in rows if selected(f"{row.family} {row.label}")), options)
        return
    chosen = [work for work in WORKLOADS if selected(work.title)]
    sections = [section for word, section in _SECTIONS.items() if selected(word)]
    if not chosen and not sections:
        parser.error(f"no title has any of: {', '.join(options.words)}")
    _report(_setting(options), _measure(chosen, options), options)
    for section in sections:
        print()
        _show(section(options))


if __name__ == "__main__":
    main()
