"""Times everyday operations on one thread, as our time over the faster of PyTorch and NumPy."""

import argparse
import importlib
import pkgutil
import statistics
from collections.abc import Iterator

from benchmarks.everyday import families
from benchmarks.everyday.measuring import measure
from benchmarks.everyday.rows import SIZES, Row
from benchmarks.results import duration

# A row is a cliff if it takes longer than this many times the faster peer, plus these seconds.
_CLIFF_RATIO, _CLIFF_MARGIN = 1.5, 5e-6
_HEADER = "| Operation | Size | Ours | Faster peer | Ours / peer |\n|---|---|---|---|---|"


def _rows(words: list[str]) -> Iterator[Row]:
    for family in pkgutil.iter_modules(families.__path__):
        for row in importlib.import_module(f"{families.__name__}.{family.name}").ROWS:
            if not words or family.name in words or any(word in row.title for word in words):
                yield row


def main() -> None:
    """Print each row, the geometric means, and the cliffs."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.everyday", description=__doc__)
    parser.add_argument("words", nargs="*", help="families, or parts of the titles of rows")
    parser.add_argument("--size", choices=[size.name for size in SIZES], help="this size only")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the operands' sides")
    parser.add_argument("--seconds", type=float, default=0.2, help="for each row at each size")
    options = parser.parse_args()
    sizes = [size.scaled(options.scale) for size in SIZES if options.size in (None, size.name)]
    rows = list(_rows(options.words))
    if not rows:
        parser.error(f"no family or row is called {' or '.join(options.words)}")

    ratios: dict[str, list[float]] = {size.name: [] for size in sizes}
    cliffs = []
    print(_HEADER)
    for row in rows:
        for size in sizes:
            times = measure(row, size, options.seconds)
            ours = times.pop("ours")
            peer, theirs = min(times.items(), key=lambda item: item[1])
            ratios[size.name].append(ours / theirs)
            cells = (row.title, size.name, duration(ours), f"{peer} {duration(theirs)}")
            line = f"| {' | '.join(cells)} | {ours / theirs:.2f} |"
            print(line, flush=True)
            if ours > _CLIFF_RATIO * theirs + _CLIFF_MARGIN:
                cliffs.append((ours / theirs, line))

    means = {name: statistics.geometric_mean(values) for name, values in ratios.items()}
    overall = statistics.geometric_mean(means.values())
    by_size = ", ".join(f"{name} {mean:.2f}" for name, mean in means.items())
    print(f"\nGeometric mean over {len(rows)} operations: {overall:.2f} ({by_size})")
    print(f"Over {_CLIFF_RATIO} times plus {_CLIFF_MARGIN * 1e6:g} µs: {len(cliffs)} rows")
    if cliffs:
        print(f"\n{_HEADER}", *(line for _, line in sorted(cliffs, reverse=True)), sep="\n")


if __name__ == "__main__":
    main()
