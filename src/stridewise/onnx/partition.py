"""Cutting a graph into parts, within which every size is known beforehand."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from stridewise.onnx.graph import Node, written_by
from stridewise.onnx.registry import Nature


class Part(NamedTuple):
    """Nodes that can be traced, given the forms of `inputs` and the values of `sizes`."""

    nodes: Sequence[Node]
    inputs: Sequence[str]
    sizes: Sequence[str]
    outputs: Sequence[str]
    spent: Sequence[Sequence[str]]  # for each node, the names that nothing uses after it

    @property
    def is_eager(self) -> bool:
        """Whether it cannot be traced after all."""
        return any(node.rule.nature is Nature.EAGER for node in self.nodes)


def partition(
    nodes: Sequence[Node], outputs: Sequence[str], known: Collection[str], fixed: Collection[str]
) -> list[Part]:
    """Return parts in order. The first has what only the `fixed` and `known` values decide."""
    prepared, rest = _set_apart(nodes, known, fixed)
    runs = _cut(rest, known)
    parts, later = [], set(outputs)
    for run in reversed([prepared, *runs]):
        written = set(written_by(run))
        sizes = _sizes_read(run) - written - {*known}
        reads = dict.fromkeys(name for node in run for name in node.reads)
        inputs = [x for x in reads if x not in written and x not in known and x not in sizes]
        results = [name for name in written_by(run) if name in later]
        parts.append(Part(run, inputs, sorted(sizes), results, _spent(run, results)))
        later.update(reads)
    return parts[::-1]


def _set_apart(
    nodes: Sequence[Node], known: Collection[str], fixed: Collection[str]
) -> tuple[list[Node], list[Node]]:
    """Return the nodes that prepare weights, and the others."""
    prepared, rest, at_hand = list[Node](), list[Node](), {*known, *fixed}
    for node in nodes:
        is_ready = at_hand.issuperset(node.reads) and all(name in known for name in node.needs)
        if is_ready and node.rule.nature is Nature.PURE:
            prepared.append(node)
            at_hand.update(node.outputs)
        else:
            rest.append(node)
    return prepared, rest


def _cut(nodes: Sequence[Node], known: Collection[str]) -> list[list[Node]]:
    """Return runs of nodes. A new one starts where a size is needed that the run computes."""
    runs: list[list[Node]] = [[]]
    settled, pending = set(known), set[str]()
    for node in nodes:
        nature = node.rule.nature
        if nature is Nature.EAGER or not pending.isdisjoint(node.needs):
            runs.append([])
            pending.clear()
        runs[-1].append(node)
        settled.update(node.needs)
        if nature is Nature.SHAPE or (nature is Nature.PURE and settled.issuperset(node.reads)):
            settled.update(node.outputs)
        elif nature is Nature.EAGER:
            runs.append([])
        else:
            pending.update(filter(None, node.outputs))
    return [run for run in runs if run]


def _sizes_read(run: Sequence[Node]) -> set[str]:
    """Return the names whose values the run's sizes follow from."""
    needed = set[str]()
    for node in reversed(run):
        needed.update(node.needs)
        if node.rule.nature is not Nature.SHAPE and not needed.isdisjoint(node.outputs):
            needed.update(node.reads)
    return needed


def _spent(run: Sequence[Node], kept: Collection[str]) -> list[list[str]]:
    last = {name: at for at, node in enumerate(run) for name in (*node.outputs, *node.reads)}
    spent: list[list[str]] = [[] for _ in run]
    for name, position in last.items():
        if name not in kept:
            spent[position].append(name)
    return spent
