"""Running `stridewise diff` on the cases, and counting what it gets right."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from typer.testing import CliRunner

from benchmarks.ports.cases import Case
from stridewise.cli import app

# The product's names for a cause of the corpus, where they are not just the same word.
_ALSO_CALLED = {"padding": {"shift", "border"}, "overflow": {"nonfinite"}}


def _causes_named(report: dict[str, Any]) -> set[str]:
    """Return the causes that the JSON gives for the first bad tensor."""
    blamed = (tensor for tensor in report["tensors"] if tensor["name"] == report["first_bad"])
    return {cause for tensor in blamed for cause in tensor["causes"]}


class Result(NamedTuple):
    """What `diff` said of a case. If it ended in trouble, it neither passed nor blamed."""

    case: Case
    passed: bool = False
    blamed: str | None = None
    causes: frozenset[str] = frozenset()
    trouble: str | None = None

    @property
    def blames_rightly(self) -> bool:
        """Whether it blames the first tensor that the fault reaches."""
        return self.blamed is not None and self.blamed == self.case.first_bad

    @property
    def explains_rightly(self) -> bool:
        """Whether it also names the cause."""
        names = {self.case.cause, *_ALSO_CALLED.get(self.case.cause, ())}
        return self.blames_rightly and not self.causes.isdisjoint(names)

    @property
    def mistake(self) -> str | None:
        """What is wrong with it. A fault within the noise may pass or fail."""
        case = self.case
        if self.trouble is not None:
            return f"TROUBLE {self.trouble}"
        if case.first_bad is None:
            return None if self.passed else f"FAILED at {self.blamed} {sorted(self.causes)}"
        if not case.exceeds_noise or self.explains_rightly:
            return None
        truth = f"{case.first_bad}, {case.first_excess_db} dB over noise ({case.excess_db} at most)"
        if self.passed:
            return f"PASSED; the fault is in {truth}"
        if not self.blames_rightly:
            return f"BLAMED {self.blamed}, not {truth}"
        return f"CAUSE {sorted(self.causes)}, not {case.cause}"


def run_diff(corpus: Path, case: Case, *, with_model: bool = False) -> Result:
    """Run the command as a user would, but in this process."""
    arguments = [corpus / (case.model if with_model else case.reference), corpus / case.port]
    if with_model:
        arguments += ["--input", corpus / case.input]
    if case.precision is not None:
        arguments += ["--precision", case.precision]
    run = CliRunner().invoke(app, ["diff", *map(str, arguments), "--json"])
    if run.exit_code not in (0, 1) or not run.stdout:
        return Result(case, trouble=" ".join(run.stderr.split()) or repr(run.exception))
    report = json.loads(run.stdout)
    return Result(case, run.exit_code == 0, report["first_bad"], frozenset(_causes_named(report)))


def figures(results: list[Result]) -> Iterator[tuple[str, int, int]]:
    """Yield each figure's title, its count, and the number of cases that it is out of."""
    healthy = [result for result in results if result.case.first_bad is None]
    faults = [result for result in results if result.case.exceeds_noise]
    slight = [r for r in results if r.case.first_bad is not None and not r.case.exceeds_noise]
    rows: list[tuple[str, list[Result], Callable[[Result], bool]]] = [
        ("healthy ports failed", healthy, lambda result: not result.passed),
        ("faults passed", faults, lambda result: result.passed),
        ("right tensor blamed", faults, lambda result: result.blames_rightly),
        ("right cause", faults, lambda result: result.explains_rightly),
        ("wrong cause", faults, lambda r: bool(r.causes) and not r.explains_rightly),
        ("faults within noise found", slight, lambda result: result.blames_rightly),
        ("ended in trouble", results, lambda result: result.trouble is not None),
    ]
    for title, among, counts in rows:
        yield title, sum(map(counts, among)), len(among)
