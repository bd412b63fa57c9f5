"""Where in the graph each of a port's files belongs.

Names settle it where there are any. Values alone leave doubts that the graph can settle: a layer
resembles the next, a ruined tensor resembles nothing, and all that follow it resemble only what the
model makes of it. So files are placed in order, each against a run from those before it.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from math import inf
from statistics import median
from typing import NamedTuple

import numpy as np

from stridewise.comparison.diff.dumps import Entry
from stridewise.comparison.diff.likeness import Sampler, Samples, portrait
from stridewise.comparison.diff.manifest import Manifest
from stridewise.comparison.diff.pairing import Pair, layout_shows, named_pairs, pair_up
from stridewise.comparison.diff.storage import is_free, readings
from stridewise.comparison.diff.verdicts import read_pair
from stridewise.comparison.model.excess import Errors, Observed
from stridewise.comparison.model.mistakes import mistakes_at
from stridewise.comparison.model.network import MOVES, PRODUCTS, Run, is_float, operands
from stridewise.comparison.model.references import References
from stridewise.comparison.model.site import UNFIT, Site
from stridewise.comparison.quantisation import fit_quantisation
from stridewise.comparison.samples import widen
from stridewise.core.dtypes import NDArray
from stridewise.core.layout import row_major
from stridewise.core.shapes import Shape
from stridewise.core.spec import Spec

_FALL = 12.0  # dB under the usual level of the tensors before, at which a place is in doubt
_SURE, _RELATED = 70.0, 12.0  # dB: no other place could be better; and the least that is usual
_MOST_DOUBTS = 12  # each costs a run of the rest of the model
_NEAR = 6  # nodes after a value, within which another may be taken for it
_PLACES, _REACH = 24, 48  # values where a ruined tensor may belong, and those that show it
_WITNESSES = 2  # files that follow
_CLEARLY = 0.2  # a gain in Fisher's z that 1,024 samples do not show by chance
_PROVEN = 2.5  # a z; a correlation of 0.987, which 8-bit noise leaves
_CLAMPS = (["Relu"], ["Clip"])
_TIE = 0.05  # dB
_SAME_VALUES = {
    "Cast",
    "DequantizeLinear",
    "Flatten",
    "Identity",
    "Reshape",
    "Squeeze",
    "Unsqueeze",
}


class _Move(NamedTuple):
    """A file in a place, and the value that it gives the nodes there."""

    name: str
    pair: Pair
    value: NDArray
    level: float


def place_files(references: References, files: list[Entry], manifest: Manifest) -> dict[str, Pair]:
    """Return the pair of each value that was dumped, in the graph's order."""
    placing = _Placing(references, files, manifest)
    placing.by_name()
    placing.by_value()
    placing.outputs_by_size()
    return dict(sorted(placing.pairs.items(), key=lambda x: references.network.position(x[0])))


def uncompared_outputs(references: References, paired: Iterable[str]) -> list[str]:
    """Return the outputs that are not among these, nor just one of them in another form."""
    network, paired, missing = references.network, set(paired), []
    for output in network.outputs:
        name, node = output, network.writer.get(output)
        while name not in paired and node and node.operator in _SAME_VALUES:
            name, node = node.inputs[0], network.writer.get(node.inputs[0])
        if name not in paired and references.exact[output] is not None:
            missing.append(output)
    return missing


class _Placing:
    def __init__(self, references: References, files: list[Entry], manifest: Manifest) -> None:
        self._references, self._network, self._manifest = references, references.network, manifest
        self._files, self._order = files, {file: at for at, file in enumerate(files)}
        self._run = references.exact.supposing({})
        names = dict.fromkeys([*self._network.inputs, *self._network.writer])
        self._names = [name for name in names if self._is_tensor(name)]
        self._samples: dict[tuple[Entry, Shape], Samples | None] = {}
        self._levels: dict[str, float] = {}
        self.pairs: dict[str, Pair] = {}

    def _is_tensor(self, name: str) -> bool:
        is_skipped = name in self._manifest.skipped
        return not is_skipped and isinstance(self._references.exact[name], np.ndarray)

    @property
    def _spare(self) -> list[Entry]:
        taken = {pair.other for pair in self.pairs.values()}
        return [file for file in self._files if file not in taken]

    def _entries(self, names: Iterable[str]) -> list[Entry]:
        found = ((name, _value(self._run, name)) for name in names if name not in self.pairs)
        return [self._references.entry(name, x) for name, x in found if x is not None]

    def by_name(self) -> None:
        network, called = self._network, {file.name for file in self._files}
        fixed = (x for x in network.stored if x in called or x in network.outputs)
        entries = self._entries(dict.fromkeys([*self._names, *filter(self._is_tensor, fixed)]))
        named = named_pairs(entries, self._files, self._manifest)
        if 2 * len(named) < len(self._files):  # "12" or "relu" may well be another's name
            ends = {*network.inputs, *network.outputs, *self._manifest.others}
            named = {x: found for x, found in named.items() if x.name in ends or "/" in x.name}
        files = list(dict.fromkeys(file for file, _ in named.values()))
        pairs = pair_up([*named], files, self._manifest) if named else {}
        self.pairs = {entry.name: pair for entry, pair in pairs.items()}
        for name in [*self.pairs]:
            self._follow_fused_clamp(name)

    def _follow_fused_clamp(self, name: str) -> None:
        """Move a file past a ReLU that was done in place, or by its codes' range."""
        readers, pair = self._network.readers[name], self.pairs[name]
        if name in self._network.outputs or [x.operator for x in readers] not in _CLAMPS:
            return
        if (later := readers[0].outputs[0]) not in self.pairs and pair.by == "name":
            before, after = (self._move(pair, place) for place in (name, later))
            if before and after and after.level > before.level + _TIE:
                del self.pairs[name]
                self.pairs[later] = after.pair

    def outputs_by_size(self) -> None:
        """Pair what is left of the outputs, which no later tensor can place."""
        for name in filter(self._is_tensor, self._network.outputs):
            if name in self.pairs or (values := _value(self._run, name)) is None:
                continue
            entry, storage = self._references.entry(name, values), self._manifest.storage_of(name)
            files = [file for file in self._spare if readings(file, entry, storage)]
            # A lone file is meant for it, whatever its shape.
            files = self._spare if len(self._files) == 1 else files
            for pair in pair_up([entry], files, self._manifest).values() if files else ():
                is_chosen = pair.by == "choice" and len(self._files) > 1
                self.pairs[name] = pair._replace(by="size") if is_chosen else pair

    def by_value(self) -> None:
        named, doubts = dict(self.pairs), 0
        for name in sorted(named, key=self._network.position) if self._spare else ():
            if move := self._move(named[name], name):
                self._run.give(name, move.value)
        is_over = not self._spare
        while not is_over:
            is_over, proposals = True, self._proposals()
            claimed = {pair.reference.name for pair in proposals}
            for at, pair in enumerate(proposals):
                claimed.discard(pair.reference.name)
                if (move := self._nearest(pair, claimed)) is None:
                    continue
                is_doubtful = move.level < self._usual() and doubts < _MOST_DOUBTS
                is_early = self._ahead()[0] is not pair.other and move.level < _RELATED
                if is_early and any(x.other is self._ahead()[0] for x in proposals[at:]):
                    continue  # it is a later layer's, and only looks a little like this one
                better = self._best_move(move) if is_doubtful else None
                self._settle(better or move)
                if better or (is_doubtful and move.level < _RELATED):
                    doubts, is_over = doubts + 1, False
                    break
            if is_over and self._spare and doubts < _MOST_DOUBTS and (move := self._best_move()):
                doubts, is_over = doubts + 1, False
                self._settle(move)

    def _proposals(self) -> list[Pair]:
        entries, spare = self._entries(self._names), self._spare
        pairs = pair_up(entries, spare, self._manifest) if spare and len(entries) > 1 else {}
        found = [pair for pair in pairs.values() if pair.by in ("value", "name")]
        return sorted(found, key=lambda pair: self._network.position(pair.reference.name))

    def _ahead(self) -> list[Entry]:
        """Return the files that come after those placed so far, or else all that are left."""
        last = max((self._order[self.pairs[name].other] for name in self._levels), default=-1)
        return [file for file in self._spare if self._order[file] > last] or self._spare

    def _usual(self) -> float:
        levels = [min(level, _SURE + _FALL) for level in self._levels.values()]
        return max(median(levels) - _FALL, _RELATED) if levels else _RELATED

    def _settle(self, move: _Move) -> None:
        for name in [name for name, pair in self.pairs.items() if pair.other is move.pair.other]:
            del self.pairs[name], self._levels[name]
            self._run.give(name, None)
        self.pairs[move.name], self._levels[move.name] = move.pair, move.level
        self._run.give(move.name, move.value)

    def _nearest(self, pair: Pair, claimed: set[str]) -> _Move | None:
        """Return the best place for a file, among the values next to one that it resembles."""
        network, name = self._network, pair.reference.name
        near, edge = {name}, {name}
        for _ in range(_NEAR):
            writers = (network.writer[x] for x in edge if x in network.writer)
            nodes = {*writers, *(node for x in edge for node in network.readers[x])}
            linked = (
                x
                for node in nodes
                if node.operator not in PRODUCTS and operands(node)
                for x in (node.inputs[0], *node.inputs[1:2], node.outputs[0])
            )
            edge = {x for x in linked if x in network.varying and x not in self.pairs} - near
            near |= edge
        free = sorted(near - claimed - self.pairs.keys(), key=network.position)
        moves = [move for x in filter(self._is_tensor, free) if (move := self._move(pair, x))]
        if not moves:  # the right values in a wrong shape
            return self._move(pair, name, reshaping=True) if name not in self.pairs else None
        best = max(move.level for move in moves)
        tied = [move for move in moves if move.level >= best - _TIE]
        return next((move for move in tied if move.name in network.outputs), tied[0])

    def _move(
        self, pair: Pair, name: str, run: Run | None = None, *, reshaping: bool = False
    ) -> _Move | None:
        """Return a file as it would be read in some place, if it fits there."""
        if (values := _value(run or self._run, name)) is None:
            return None
        spec, storage, file = pair.spec, self._manifest.storage_of(name), pair.other
        if spec is not None and values.shape != pair.reference.described.shape:
            if spec.layout != row_major(spec.ndim) or spec.size != values.size:
                return None
            spec = Spec(
                values.shape, dtype=spec.dtype, byte_order=spec.byte_order, offset=spec.offset
            )
        elif spec is None and not (reshaping or _has_shape(file, values.shape)):
            return None
        moved = pair._replace(spec=spec, storage=storage)
        settled, trial = read_pair(self._references.against(moved, name, values))
        moved = moved._replace(reference=settled.reference, spec=settled.spec)
        if not trial.is_aligned or not values.size:
            return _Move(name, moved, values, -inf)
        actual, expected = trial.actual, trial.expected
        if (quantisation := trial.quantisation) is not None:
            if trial.is_fitted and expected.min() == 0:  # a ruined ReLU has its zeros still
                codes, wanted = (widen(x[trial.sampled]) for x in (actual, expected))
                quantisation = (
                    fit_quantisation(codes, wanted, trial.limits, actual.min()) or quantisation
                )
            actual = (widen(actual) - quantisation.zero_point) * quantisation.scale
        level = Errors(Observed(actual), expected).level
        value = self._references.as_value(name, actual).reshape(values.shape)
        return _Move(name, moved, value, level)

    def _best_move(self, doubtful: _Move | None = None) -> _Move | None:
        """Return the placing of a file that best accounts for the files that follow it."""
        if doubtful and (earlier := self._mended_by_an_earlier_file(doubtful)):
            return earlier
        ahead = self._ahead()
        start = max(map(self._network.position, self._levels), default=-1)
        if doubtful and doubtful.pair.other is ahead[0] and doubtful.level > _RELATED:
            return None
        if misshapen := self._misshapen(ahead[0], start):
            return misshapen
        gains: list[tuple[float, _Move]] = []
        for move in islice(self._places(ahead[0], self._floats_after(start, _REACH)), _PLACES):
            gain, likeness = self._support(move, ahead)
            if likeness < _PROVEN and any(gain + _PROVEN / 2 < best for best, _ in gains):
                break  # it has passed its place
            gains.append((gain, move))
        if (best := max((gain for gain, _ in gains), default=0)) < _CLEARLY:
            return None
        tied = [move for gain, move in gains if gain > best - _CLEARLY]
        # Runtimes dump what they have fused, so the last of several alike is the likeliest.
        move = ([move for move in tied if not self._is_moved(move.name)] or tied)[-1]
        return self._mended_by_an_earlier_file(move) or move

    def _support(self, move: _Move, ahead: Sequence[Entry]) -> tuple[float, float]:
        """Return what the next files gain in likeness by a move, and the best that one reaches."""
        witnesses = [file for file in ahead if file is not move.pair.other][:_WITNESSES]
        window = self._floats_after(self._network.position(move.name), _REACH)
        run = self._run.supposing({move.name: move.value})
        before, after = (self._likenesses(x, witnesses, window) for x in (self._run, run))
        gains = {file: after[file] - before[file] for file in witnesses}
        helped = [after[file] for file, gain in gains.items() if gain > _CLEARLY]
        return sum(max(gain, 0) for gain in gains.values()), max(helped, default=0)

    def _is_moved(self, name: str) -> bool:
        writer = self._network.writer.get(name)
        return writer is not None and writer.operator in _SAME_VALUES | {"Transpose"}

    def _floats_after(self, start: int, count: int) -> list[str]:
        later = (
            x for x in self._names if self._network.position(x) > start and x not in self.pairs
        )
        exact, scales = self._references.exact, self._references.scales
        return [name for name in later if is_float(exact[name]) or name in scales][:count]

    def _mended_by_an_earlier_file(self, doubtful: _Move) -> _Move | None:
        """Move a file on, since one whose last step was left out resembles the step before."""
        best, found = max(doubtful.level + _FALL / 2, self._usual()), None
        for source in self._levels:
            for name in self._steps_after(source, doubtful.name):
                if (move := self._move(self.pairs[source], name)) is None:
                    continue
                run = self._run.supposing({source: None, name: move.value})
                later = self._move(doubtful.pair, doubtful.name, run)
                if later is not None and later.level > best - _TIE:
                    best, found = later.level, move
        return found

    def _steps_after(self, source: str, end: str) -> Iterator[str]:
        """Yield the values on the way to `end` that follow from a dump with no product between."""
        reached = {source}
        for node in self._network.stretch(end, self.pairs)[:-1]:
            if node.operator not in PRODUCTS | MOVES and not reached.isdisjoint(operands(node)):
                reached.add(node.outputs[0])
                yield node.outputs[0]

    def _places(self, file: Entry, names: Sequence[str]) -> Iterator[_Move]:
        for entry in self._entries(names):
            if (pair := self._as_usual(file, entry)) and (move := self._move(pair, entry.name)):
                yield move

    def _as_usual(self, file: Entry, entry: Entry) -> Pair | None:
        """Return a pair that reads a file as most of the others are read."""
        storage, shape = self._manifest.storage_of(entry.name), entry.described.shape
        if not is_free(file, shape, storage):
            return Pair(entry, file, "value", None, storage) if _has_shape(file, shape) else None
        specs = [pair.spec for pair in self.pairs.values() if pair.spec is not None]
        dtypes = Counter((spec.dtype, spec.byte_order) for spec in specs)
        layouts = Counter(str(spec.layout) for spec in specs if layout_shows(spec))
        usual = max(
            readings(file, entry, storage),
            key=lambda spec: (dtypes[spec.dtype, spec.byte_order], layouts[str(spec.layout)]),
            default=None,
        )
        return Pair(entry, file, "value", usual, storage) if usual else None

    def _likenesses(
        self, run: Run, files: Sequence[Entry], names: Sequence[str]
    ) -> dict[Entry, float]:
        """Return how much each file resembles the likeliest of some values, as Fisher's z."""
        best = dict.fromkeys(files, 0.0)
        for at, name in enumerate(names):
            if at > _NEAR and files and best[files[0]] > _PROVEN + 1:
                break
            if (values := run.given.get(name, _value(run, name))) is None or not values.size:
                continue
            found = {file: self._sampled(file, name, values) for file in files}
            if any(found.values()):
                units = portrait(values).units[0]
                for file, samples in found.items():
                    alike = float((samples.units @ units).max()) if samples else 0
                    best[file] = max(best[file], float(np.arctanh(min(alike, 1 - 1e-9))))
        return best

    def _sampled(self, file: Entry, name: str, values: NDArray) -> Samples | None:
        if (key := (file, values.shape)) not in self._samples:
            entry = self._references.entry(name, values)
            specs = readings(file, entry, self._manifest.storage_of(name))
            fits = specs and (file.record is None or file.record.nnz is None)
            self._samples[key] = Sampler(values.shape, specs)(file.bytes()) if fits else None
        return self._samples[key]

    def _misshapen(self, file: Entry, start: int) -> _Move | None:
        """Find a file among the values that follow a mistake which changes a shape."""
        best, found = _PROVEN, None
        for name in self._floats_after(start, _NEAR):
            site = Site(self._run, self._network.writer[name])
            for mistake in mistakes_at(site) if site.takes("pads") else ():
                with suppress(*UNFIT):
                    if mistake.cause not in ("padding", "rounding"):
                        continue
                    if (result := mistake.result()).shape == site.output.shape:
                        continue
                    run = self._run.supposing({name: result})
                    for later in self._floats_after(self._network.position(name) - 1, _NEAR):
                        if (alike := self._likenesses(run, [file], [later])[file]) > best:
                            best, found = alike, (later, run[later])
        if found is None:
            return None
        pair = self._as_usual(file, self._references.entry(*found))
        return pair and _Move(found[0], pair, found[1], _RELATED)


def _value(run: Run, name: str) -> NDArray | None:
    """Return a value, unless a tensor of a wrong shape keeps it from being computed."""
    with suppress(*UNFIT):
        return np.asarray(run.computed(name))
    return None


def _has_shape(file: Entry, shape: Shape) -> bool:
    """Whether a file declares this shape, give or take axes of size 1."""
    own = file.described.shape
    return own == shape or (len(own) != len(shape) and _long(own) == _long(shape))


def _long(shape: Shape) -> list[int]:
    return [size for size in shape if size != 1]
