"""Make a corpus of healthy and faulty ports, or score `stridewise diff` on one."""

import argparse
import logging
from pathlib import Path

from benchmarks.ports.cases import read_cases
from benchmarks.ports.scoring import figures, run_diff

_MODES = {"dumps": "from dumps alone", "model": "with the model"}


def _make(options: argparse.Namespace) -> None:
    from benchmarks.ports.corpus import make_cases  # scoring needs none of the runtimes

    logging.disable(logging.WARNING)  # the quantiser's advice
    try:
        for case in make_cases(options.corpus, options.words):
            print(case.name, "" if case.excess_db is None else f"{case.excess_db} dB", flush=True)
    except ModuleNotFoundError as error:
        if error.name != "openvino":
            raise
        raise SystemExit("run `pip install --no-deps openvino`, or select ort-,ncnn") from None


def _score(options: argparse.Namespace) -> None:
    cases = read_cases(options.corpus, options.words)
    groups = {"Tuning networks": [case for case in cases if not case.is_held_out]}
    if options.held_out:
        groups["Held-out networks"] = [case for case in cases if case.is_held_out]
    groups = {title: group[:: options.every] for title, group in groups.items() if group}
    if not groups:
        raise SystemExit(f"{options.corpus} has no such cases: make them, or give --held-out")
    for title, group in groups.items():
        for mode in [options.only] if options.only else _MODES:
            print(f"{title}, {_MODES[mode]}")
            results = []
            for case in group:
                results.append(run_diff(options.corpus, case, with_model=mode == "model"))
                if options.list and (mistake := results[-1].mistake):
                    print(f"  {case.name}: {mistake}", flush=True)
            for figure, count, total in figures(results):
                if total:
                    print(f"  {figure:26}{count:4} of {total:3} {count / total:5.0%}")


def main() -> None:
    """Run one of the two steps."""
    parser = argparse.ArgumentParser("python -m benchmarks.ports", description=__doc__)
    steps = parser.add_subparsers(required=True)
    make = steps.add_parser("make", help="make the cases that the folder lacks")
    score = steps.add_parser("score", help="run diff on the cases in the folder")
    for step, run in ((make, _make), (score, _score)):
        step.set_defaults(run=run)
        step.add_argument("corpus", type=Path, help="a folder")
        step.add_argument("words", nargs="*", help="that a case's name must have; a,b for either")
    score.add_argument("--only", choices=_MODES, help="take just this as the reference")
    score.add_argument("--held-out", action="store_true", help="also score those networks, apart")
    score.add_argument("--list", action="store_true", help="list the cases that go wrong")
    score.add_argument("--every", type=int, default=1, metavar="N", help="score one case in N")
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
