"""Running a graph, part by part. A part is eager at first, and compiled if its shapes recur."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from stridewise.backends.cpu.device import CPU
from stridewise.core.errors import Error, TraceError
from stridewise.onnx.evaluation import (
    MOST_FOLDED,
    BodyRunner,
    Evaluation,
    Placement,
    content_of,
    known_copy,
)
from stridewise.onnx.graph import Graph
from stridewise.onnx.partition import Part, partition
from stridewise.onnx.patterns import fuse_patterns
from stridewise.onnx.preparing import split_preparations
from stridewise.onnx.quantized import in_integers
from stridewise.onnx.registry import Value
from stridewise.tensors.making import read_only
from stridewise.tensors.modes import is_tracing, modes
from stridewise.tensors.tensor import Tensor
from stridewise.transforms.compiler.compiled import Compiled, call_with_steady, compile
from stridewise.transforms.compiler.steady import Steady

_SIGNATURES_KEPT = 64  # by each part
# Calls before a trace. It doubles with every few traces, so that ever-changing shapes cost few.
_FIRST_PATIENCE, _TRACES_PER_DOUBLING = 2, 4
_FEWEST_COMPILED = 2  # nodes; one alone has nothing to fuse with
# Bytes. Layers differ in size, so caching all that they free could double the process's peak.
_MOST_CACHED = 8 << 20
# Bytes of inputs. From here on a first call is sooner done, and in less memory, if it is fused.
_LARGE = 2 << 20


class _Feed(NamedTuple):
    """A part's inputs: those that each run brings, and then the tensors that are settled."""

    names: Sequence[str]
    varying: tuple[str, ...]
    steady: Steady


class _Settled(NamedTuple):
    """The weights, and what follows from them alone."""

    conditions: tuple[Placement, bool]  # with whether gradients were being recorded
    values: dict[str, Value]  # those that are wanted by name
    feeds: list[_Feed]  # for each stage


class Program:
    """Computes some of a graph's values. The `fixed` among its inputs seldom change."""

    _never_changes = True  # but for its caches, so `compile` need not look inside

    def __init__(self, graph: Graph, outputs: Sequence[str], fixed: Sequence[str] = ()) -> None:
        self._outputs, self._fixed, self._nothing_fixed = outputs, fixed, Steady()
        constants = {name: read_only(x) for name, x in graph.constants.items()}
        self._known = {name: x for name, x in constants.items() if x.size <= MOST_FOLDED}
        self._large = {name: x for name, x in constants.items() if name not in self._known}
        nodes = fuse_patterns(in_integers(graph.nodes, outputs, self._known), outputs, self._known)
        nodes = list(split_preparations(nodes))
        self._bodies = {
            body: Program(body, body.outputs) for node in nodes for body in node.bodies.values()
        }
        parts = partition(nodes, outputs, self._known, {*fixed, *self._large})
        self._preparation, *self._stages = (_Stage(x, self._known, self._run_body) for x in parts)
        self._prepared: tuple[Hashable, dict[str, Value]] = None, {}
        last = {name: at for at, x in enumerate(parts[1:]) for name in (*x.inputs, *x.sizes)}
        self._spent = [list[str]() for _ in self._stages]
        for name in last.keys() - {*outputs, *fixed, *self._large, *parts[0].outputs}:
            self._spent[last[name]].append(name)

    def run(
        self, given: Mapping[str, Value], placement: Placement, fixed: Steady | None = None
    ) -> list[Value]:
        """Return the outputs. Those that it keeps for later runs are read-only."""
        fixed = fixed or self._nothing_fixed
        settled: _Settled | None = fixed.memo_of(self).get()
        if not settled or settled.conditions != (placement, modes.recording) or is_tracing():
            settled = self._settle(fixed, placement)
        values = {**given, **settled.values}
        for stage, feed, spent in zip(self._stages, settled.feeds, self._spent, strict=True):
            values.update(zip(stage.part.outputs, stage.run(values, feed, placement), strict=True))
            for name in spent:
                del values[name]
        return [
            values[name] if name in values else placement.of_constant(self._known[name])
            for name in self._outputs
        ]

    def _settle(self, fixed: Steady, placement: Placement) -> _Settled:
        keep = fixed.memo_of(self).begin(x._buffer for x in fixed.tensors)
        weights = dict(zip(self._fixed, fixed.tensors, strict=True))
        prepared, is_kept = self._prepare(weights, placement)
        values: dict[str, Value] = {**weights, **prepared}
        feeds = [_feed(stage.part, values) for stage in self._stages]
        named = {*self._outputs, *(name for stage in self._stages for name in stage.part.sizes)}
        named.update(*(feed.varying for feed in feeds))
        values = {name: x for name, x in values.items() if name in named}
        settled = _Settled((placement, modes.recording), values, feeds)
        if is_kept:
            keep(settled)
        return settled

    def _prepare(
        self, given: Mapping[str, Tensor], placement: Placement
    ) -> tuple[dict[str, Value], bool]:
        """Return what follows from the weights alone, and whether it holds until one changes."""
        part = self._preparation.part
        weights = [given[name] for name in part.inputs if name in given]
        contents = [x._buffer.contents() for x in weights]
        is_trained = modes.recording and any(x.requires_grad for x in weights)
        is_kept = not (is_trained or is_tracing() or None in contents)
        key = placement, *contents
        last_key, prepared = self._prepared
        if is_kept and key == last_key:
            return prepared, True
        large: dict[str, Value] = {name: placement.of(x) for name, x in self._large.items()}
        inputs = [large[name] if name in large else given[name] for name in part.inputs]
        results = _Specialised(self._preparation, part.inputs, {}, placement)(*inputs)
        prepared = large | dict(zip(part.outputs, results, strict=True))
        if is_kept:
            prepared = {name: _guarded(x) for name, x in prepared.items()}
            self._prepared = key, prepared
        return prepared, is_kept

    def _run_body(
        self,
        body: Graph,
        captured: Mapping[str, Value],
        placement: Placement,
        inputs: Sequence[Value],
    ) -> list[Value]:
        given = {**captured, **dict(zip(body.inputs, inputs, strict=True))}
        return self._bodies[body].run(given, placement)


@dataclass
class _Signature:
    """What is remembered of calls with the same forms and sizes."""

    calls: int = 0
    compiled: Compiled[..., list[Value]] | None = None


class _Stage:
    """A part, and its traces."""

    def __init__(self, part: Part, known: dict[str, Tensor], run_body: BodyRunner) -> None:
        self.part, self.run_body = part, run_body
        self.known = {x: known[x] for node in part.nodes for x in node.reads if x in known}
        self._may_compile = len(part.nodes) >= _FEWEST_COMPILED and not part.is_eager
        self._signature = lru_cache(_SIGNATURES_KEPT)(lambda key: _Signature())
        self._traces = 0

    def run(self, values: Mapping[str, Any], feed: _Feed, placement: Placement) -> list[Value]:
        inputs, is_new = [*map(values.__getitem__, feed.varying)], False
        sizes = {name: self._read(name, values[name]) for name in self.part.sizes}
        if is_tracing():
            sizes |= _known_to_trace(feed.names, [*inputs, *feed.steady.tensors])
        elif self._may_compile and modes.interceptor is None:
            key = placement, feed.varying, *map(_form_of, inputs), *map(content_of, sizes.values())
            signature = self._signature(key)
            is_new, signature.calls = not signature.calls, signature.calls + 1
            if signature.compiled is None and self._is_due(signature, inputs):
                signature.compiled = compile(_Specialised(self, feed.names, sizes, placement))
                self._traces += 1
                CPU.pool.trim()  # an arena takes the place of the eager calls' memory
            try:
                if signature.compiled:
                    results: list[Value] = call_with_steady(signature.compiled, inputs, feed.steady)
                    return results
            except Error:  # such as an index out of bounds, whose node only an eager run can name
                pass
        eager = _Specialised(self, feed.names, sizes, placement, is_frugal=is_new)
        return eager(*inputs, *feed.steady.tensors)

    def _is_due(self, signature: _Signature, inputs: Sequence[Value]) -> bool:
        is_only = self._signature.cache_info().currsize == 1
        if is_only and sum(x.nbytes for x in inputs if isinstance(x, Tensor)) >= _LARGE:
            return True
        return signature.calls >= _FIRST_PATIENCE << self._traces // _TRACES_PER_DOUBLING

    def _read(self, name: str, x: Tensor) -> Tensor:
        with suppress(TraceError):
            return known_copy(x)
        raise TraceError(
            f"the model's sizes or its course depend on the values of {name!r}, which a trace "
            "does not have.\nCall it outside sw.compile: it compiles what it can by itself."
        )


def _feed(part: Part, settled: Mapping[str, Value]) -> _Feed:
    steady = {name: x for name in part.inputs if isinstance(x := settled.get(name), Tensor)}
    varying = tuple(name for name in part.inputs if name not in steady)
    return _Feed([*varying, *steady], varying, Steady(steady.values()))


def _known_to_trace(names: Sequence[str], values: Sequence[Value]) -> dict[str, Tensor]:
    """Return the constants among a part's inputs, such as a branch's shape or a loop's counter."""
    known = {}
    for name, x in zip(names, values, strict=True):
        if isinstance(x, Tensor) and x.ndim <= 1 and x.size <= MOST_FOLDED and not x.requires_grad:
            with suppress(TraceError):
                known[name] = known_copy(x)
    return known


def _guarded(x: Any) -> Any:
    return read_only(x) if isinstance(x, Tensor) else x and [*map(read_only, x)]


def _form_of(x: Value) -> Hashable:
    return x._form if isinstance(x, Tensor) else (*map(_form_of, x),) if x else None


class _Specialised:
    """A part with its sizes given: a function of tensors alone."""

    _never_changes = True

    def __init__(
        self,
        stage: _Stage,
        names: Sequence[str],
        sizes: dict[str, Tensor],
        placement: Placement,
        is_frugal: bool = False,
    ) -> None:
        self._stage, self._names, self._sizes, self._placement = stage, names, sizes, placement
        self._is_frugal = is_frugal  # for shapes that may never be run eagerly again

    def __call__(self, *inputs: Value) -> list[Value]:
        stage, part = self._stage, self._stage.part
        values = dict(zip(self._names, inputs, strict=True))
        evaluation = Evaluation(values, stage.known | self._sizes, self._placement, stage.run_body)
        for node, spent in zip(part.nodes, part.spent, strict=True):
            evaluation.step(node)
            for name in spent:
                values.pop(name, None)
            if self._is_frugal and CPU.pool.cached > _MOST_CACHED:
                CPU.pool.trim(_MOST_CACHED)
        return [evaluation[name] for name in part.outputs]
