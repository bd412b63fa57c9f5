"""One interface to a model, whether we run it or ONNX Runtime does."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from statistics import median
from time import perf_counter
from typing import Any, Protocol

from stridewise.backends.cpu.device import CPU
from stridewise.core.layout import row_major
from stridewise.onnx.model import Model
from stridewise.onnx.profiling import Profile, Timing, median_seconds, repeated
from stridewise.onnx.signature import Interface
from stridewise.onnx.stepping import Stepper, each_value
from stridewise.tensors.tensor import Tensor

Inputs = Mapping[str, Any]  # on the CPU


class Runtime(Protocol):
    """A loaded model. Its values are tensors on the CPU, or lists of them, or None."""

    interface: Interface

    def outputs(self, inputs: Inputs) -> dict[str, Any]:
        """Return the graph's outputs, from a run such as a user's program would make."""

    def values(self, inputs: Inputs) -> Iterator[tuple[str, Any]]:
        """Yield each node's outputs in order, but for those that constants alone decide."""

    def profile(self, inputs: Inputs) -> Profile:
        """Time the nodes, and whole runs."""


class OurRuntime:
    """A model on our kernels."""

    def __init__(self, model: Model) -> None:
        self._model, self._placement = model, model._placement
        self.interface = model._network.interface

    def outputs(self, inputs: Inputs) -> dict[str, Any]:
        """Return the graph's outputs."""
        return {name: _fetched(x) for name, x in self._model.run(self._placed(inputs)).items()}

    def values(self, inputs: Inputs) -> Iterator[tuple[str, Any]]:
        """Yield each node's outputs as it computes them."""
        return ((name, _fetched(x)) for name, x in each_value(self._model, self._placed(inputs)))

    def profile(self, inputs: Inputs) -> Profile:
        """Time the nodes, and whole runs. Neither counts the copies to a device and back."""
        placed, device = self._placed(inputs), self._placement.device

        def node_times() -> list[float]:
            stepper, ends = Stepper(self._model, placed), [perf_counter()]
            for node in stepper.nodes:
                stepper.step(node)
                device.synchronize()
                ends.append(perf_counter())
            return [end - start for start, end in pairwise(ends)]

        def whole() -> None:
            self._model.run(placed)
            device.synchronize()

        by_node = zip(self._model._network.graph.nodes, *repeated(node_times), strict=True)
        timings = [Timing(x.name or x.outputs[0], x.operator, median(t)) for x, *t in by_node]
        how = "each run alone, as written: not fused, and with Python's time"
        return Profile(timings, how, median_seconds(whole), "compiled")

    def _placed(self, inputs: Inputs) -> dict[str, Any]:
        return {name: self._placement.of(x) for name, x in inputs.items()}


def _fetched(x: Any) -> Any:
    if isinstance(x, Tensor):
        return x.to(CPU, layout=row_major(x.ndim))
    return x and [*map(_fetched, x)]


def tensors_among(values: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Tensor]]:
    """Yield values as named tensors: a sequence's as "name[0]" and so on, and none for None."""
    for name, x in values:
        if isinstance(x, Tensor):
            yield name, x
        else:
            yield from tensors_among((f"{name}[{at}]", item) for at, item in enumerate(x or ()))
