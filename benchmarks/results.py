"""Measured rows, as a Markdown table and as JSON."""

import json
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

_VERSION = 1
_HEADER = "| Work | Ours | Peers, fastest first | Fastest / ours | Goal |\n|---|---|---|---|---|"
_SUMMARY_HEADER = "| Work | Fastest peers | Fastest / ours | Goal | Met |\n|---|---|---|---|---|"


class Row(NamedTuple):
    """Our seconds, and each peer's in its best form."""

    family: str
    label: str
    ours: float
    peers: dict[str, float]
    goal: float | None
    gigaflop: float | None

    @property
    def ratio(self) -> float | None:
        """The fastest peer's time over ours."""
        return min(self.peers.values()) / self.ours if self.peers else None

    @property
    def missed(self) -> bool:
        """Whether there is a goal, and the ratio is short of it."""
        return self.goal is not None and self.ratio is not None and self.ratio < self.goal


def duration(seconds: float) -> str:
    """Return a time with its unit."""
    return f"{seconds * 1e6:.2f} µs" if seconds < 1e-4 else f"{seconds * 1e3:.2f} ms"


def table(rows: Iterable[Row]) -> Iterator[str]:
    """Yield lines as the rows arrive: one table of those with goals, and one of the rest."""
    for _, group in groupby(rows, lambda row: row.goal is None):
        yield f"\n{_HEADER}"
        yield from map(_line, group)


def _line(row: Row) -> str:
    rate = f" ({row.gigaflop / row.ours:.0f} GFLOP/s)" if row.gigaflop else ""
    peers = sorted(row.peers, key=row.peers.__getitem__)
    cells = [
        f"{row.family} {row.label}",
        duration(row.ours) + rate,
        ", ".join(f"{name} {duration(row.peers[name])}" for name in peers),
        f"{row.ratio:.2f}" if row.ratio else "",
        f"{row.goal:g}{', missed' if row.missed else ''}" if row.goal else "",
    ]
    return f"| {' | '.join(cells)} |"


def by_family(rows: list[Row]) -> dict[str, list[Row]]:
    """Return each family's rows, in the order in which families first appear."""
    return {row.family: [x for x in rows if x.family == row.family] for row in rows}


def summary(rows: list[Row]) -> Iterator[str]:
    """Yield a table with a line for each family of rows, which all have a ratio and a goal."""
    yield _SUMMARY_HEADER
    for family, members in by_family(rows).items():
        ratios = sorted(row.ratio for row in members)
        fastest = dict.fromkeys(min(row.peers, key=row.peers.__getitem__) for row in members)
        cells = [
            family,
            ", ".join(fastest),
            f"{geometric_mean(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})",
            f"{members[0].goal:g}",
            f"{sum(not row.missed for row in members)} of {len(members)}",
        ]
        yield f"| {' | '.join(cells)} |"


def save(path: Path, setting: str, rows: list[Row]) -> None:
    """Write the rows, and the line that names the machine and the versions."""
    entries = [row._asdict() | {"ratio": row.ratio, "missed": row.missed} for row in rows]
    record = {"version": _VERSION, "setting": setting, "rows": entries}
    path.write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")


def load(path: Path) -> tuple[str, list[Row]]:
    """Return what `save` wrote."""
    record = json.loads(path.read_text(encoding="utf-8"))
    rows = [Row(*(entry[field] for field in Row._fields)) for entry in record["rows"]]
    return record["setting"], rows
