"""Cutting a long chain of arithmetic into stages, each a loop of its own over a short strip.

A processor looks only so far ahead. Within one long chain all that it sees is waiting, and 16
registers hold too few chains side by side. In a short loop it overlaps many iterations instead.
"""

from collections.abc import Callable, Iterator, Sequence

from stridewise.core.dtypes import uint8
from stridewise.ir.arrays import Array, local_array
from stridewise.ir.builder import Builder
from stridewise.ir.values import Type, Value

STRIP = 256  # elements
_STAGE_CYCLES = 23
_LEAST_STAGES = 3
_CYCLES = {
    "add": 3,
    "sub": 3,
    "mul": 3,
    "fmuladd": 5,
    "convert": 4,
    "div": 11,
    "sqrt": 14,
    "bitcast": 0,
}


class Stages:
    """The stages of `function`, of which the `varying` arguments are given only by their types."""

    def __init__(
        self, k: Builder, function: Callable[..., Value], arguments: Sequence[Value | Type]
    ) -> None:
        self._k = k
        values = [
            x if isinstance(x, Value) else Value("input", x, detail=i)
            for i, x in enumerate(arguments)
        ]
        self._root = function(*values)
        self._finish = _finishing_times(self._root)
        longest = self._finish.get(self._root, 0)
        self.count = max(round(longest / _STAGE_CYCLES), 1)
        self._stage = {x: cycle * self.count // (longest + 1) for x, cycle in self._finish.items()}
        self.pay = self.count >= _LEAST_STAGES and k.target.vector_registers <= 16
        self._handed_on = self._declare_scratch() if self.pay else {}

    def _declare_scratch(self) -> dict[Value, Array]:
        """Return a strip of memory for each value that a later stage needs."""
        needed = dict.fromkeys(
            source
            for value, stage in self._stage.items()
            for source in _storable_sources(value, self._root.lanes)
            if self._stage.get(source, stage) < stage and source.op != "input"
        )
        return {x: local_array(self._k, uint8, STRIP * x.type.bits // 8) for x in needed}

    def emit(self, stage: int, i: Value, load: Callable[[int], Value]) -> Value | None:
        """Emit a stage at position `i` of the strip. The last returns the function's result."""
        built: dict[Value, Value] = {}

        def place(value: Value) -> Value:
            return self._handed_on[value].advanced(i * (value.type.bits // 8)).pointer

        def build(value: Value) -> Value:
            if value not in self._stage:
                return value
            if value not in built:
                if value.op == "input":
                    built[value] = load(value.detail)
                elif value in self._handed_on and self._stage[value] < stage:
                    built[value] = self._k.emit("load", place(value), returns=value.type)
                else:
                    built[value] = Value(
                        value.op, value.type, [*map(build, value.args)], value.detail
                    )
            return built[value]

        for value in self._handed_on:
            if self._stage[value] == stage:
                self._k.emit("store", place(value), build(value))
        return build(self._root) if stage == self.count - 1 else None


def _finishing_times(root: Value) -> dict[Value, int]:
    """Return the cycle at which each value that depends on an input is ready, in order of need."""
    times: dict[Value, int] = {}
    seen, pending = set(), [(root, False)]
    while pending:
        value, is_ready = pending.pop()
        if is_ready:
            starts = [times[x] for x in value.args if x in times]
            if starts or value.op == "input":
                times[value] = max(starts, default=0) + _CYCLES.get(value.op, 1)
        elif value not in seen:
            seen.add(value)
            pending += [(value, True), *((x, False) for x in value.args)]
    return times


def _storable_sources(value: Value, lanes: int) -> Iterator[Value]:
    """Yield the operands, looking through masks and parts of vectors, which are computed again."""
    for x in value.args:
        yield from [x] if x.type.kind != "b" and x.lanes == lanes else _storable_sources(x, lanes)
