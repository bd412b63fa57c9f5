"""A case of the corpus, as it lies on disk."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

HELD_OUT = ("efficientnet", "whisper")  # scored apart; only their first score is untuned

# A fault counts if it doubles the error. Two healthy runs differ in theirs by less.
EXCEEDS_NOISE_DB = 6


@dataclass(frozen=True)
class Case:
    """One run of one port, and the truth about it. Paths are relative to the corpus."""

    name: str
    model: str
    input: str
    reference: str
    port: str
    precision: str | None  # for `--precision`, where the dumps' dtype does not show it
    first_bad: str | None = None  # the first dumped tensor that the fault reaches
    cause: str | None = None
    excess_db: float | None = None  # of the error over a healthy port's, where that is greatest
    first_excess_db: float | None = None  # and in `first_bad`

    @property
    def is_held_out(self) -> bool:
        """Whether its network is kept out of tuning."""
        return self.name.startswith(HELD_OUT)

    @property
    def exceeds_noise(self) -> bool:
        """Whether it has a fault that must not pass."""
        return self.excess_db is not None and self.excess_db >= EXCEEDS_NOISE_DB

    def save(self, corpus: Path) -> None:
        """Write the description, last of a case's files."""
        (corpus / self.name / "case.json").write_text(json.dumps(asdict(self), indent=2))


def is_selected(name: str, words: list[str]) -> bool:
    """Return whether a case's name has all the words. `a,b` stands for either."""
    return all(any(choice in name for choice in word.split(",")) for word in words)


def read_cases(corpus: Path, words: list[str]) -> list[Case]:
    """Return the selected cases of those that have been made."""
    cases = (
        Case(**json.loads(path.read_text())) for path in sorted(corpus.glob("*/*/*/case.json"))
    )
    return [case for case in cases if is_selected(case.name, words)]
