"""CUDA graphs: the launches of a compiled call, handed to the driver at once."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from stridewise.backends.cuda.driver import Current, Parameters, api, call
from stridewise.backends.gpu.program import Step
from stridewise.core.errors import Error


class Graph:
    """A chain of kernel nodes. One thread at a time may use it, with its context current.

    It owns no memory. A run's tensors may lie anywhere, so each launch first updates the nodes
    whose slots have moved, which leaves alone the launches that are already queued.
    """

    _graph = _executable = None

    def __init__(self, context: Any, steps: Sequence[Step], group_size: int) -> None:
        self._context, self._steps, self._group_size = context, steps, group_size
        self._nodes: list[Any] = []
        self._users: defaultdict[int, set[int]] = defaultdict(set)  # each slot's steps
        for number, step in enumerate(steps):
            for _, slot in step.slots:
                self._users[slot].add(number)
        self._places: dict[int, tuple[int, int]] = {}  # of the slots, as the nodes have them

    def update(self, slots: Sequence[Any], starts: Sequence[int]) -> Any:
        """Return the driver's executable graph, ready for a run on these slots."""
        places = {
            slot: (getattr(slots[slot], "address", slots[slot]), starts[slot])
            for slot in self._users
        }
        before, self._places = self._places, {}  # an interrupted update leaves all in doubt
        if self._executable is None:
            self._instantiate(slots, starts)
        elif places != before:
            moved = (self._users[slot] for slot in places if places[slot] != before.get(slot))
            for number in set().union(*moved):
                node, parameters = self._nodes[number], self._parameters(number, slots, starts)
                description = self._describe(number, parameters)
                call("cuGraphExecKernelNodeSetParams", self._executable, node, description)
        self._places = places
        return self._executable

    def _instantiate(self, slots: Sequence[Any], starts: Sequence[int]) -> None:
        self._destroy()  # what an attempt that failed has left
        self._graph, self._nodes = call("cuGraphCreate", 0), []
        for number in range(len(self._steps)):
            parameters, last = self._parameters(number, slots, starts), self._nodes[-1:]
            description = self._describe(number, parameters)
            node = call("cuGraphAddKernelNode", self._graph, last, len(last), description)
            self._nodes.append(node)
        # The nodes of the original name those of the executable, so it is kept too.
        self._executable = call("cuGraphInstantiate", self._graph, 0)

    def _parameters(self, number: int, slots: Sequence[Any], starts: Sequence[int]) -> Parameters:
        return Parameters(self._steps[number].arguments(slots, starts))

    def _describe(self, number: int, parameters: Parameters) -> Any:
        step, node = self._steps[number], api.CUDA_KERNEL_NODE_PARAMS()
        node.func, node.kernelParams, node.sharedMemBytes = step.kernel, parameters.address, 0
        node.gridDimX, node.gridDimY, node.gridDimZ = step.groups, 1, 1
        node.blockDimX, node.blockDimY, node.blockDimZ = self._group_size, 1, 1
        return node

    def _destroy(self) -> None:
        """The driver lets the launches that are queued finish."""
        executable, graph = self._executable, self._graph
        self._executable = self._graph = None
        if executable is not None:
            call("cuGraphExecDestroy", executable)
        if graph is not None:
            call("cuGraphDestroy", graph)

    def __del__(self, is_finalizing: Any = sys.is_finalizing) -> None:
        if self._graph is not None and not is_finalizing():
            with suppress(Error), Current(self._context):  # a forked child has lost the context
                self._destroy()
