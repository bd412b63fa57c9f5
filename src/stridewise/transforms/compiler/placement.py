"""Where a graph runs. If any step is on a GPU all are, and the CPU's tensors cross at its ends.

So a generator's state, or a batch that the function moves itself, does not split the graph.
"""

from collections.abc import Sequence

from stridewise.backends.buffer import Buffer
from stridewise.backends.cpu.device import CPU
from stridewise.backends.derivation import copy_on
from stridewise.backends.device import TargetLowered
from stridewise.tensors.devices import is_number
from stridewise.transforms.compiler.executable import Executable
from stridewise.transforms.compiler.graph import Graph, Role
from stridewise.transforms.compiler.pipeline import Agenda, arrange
from stridewise.transforms.state.obstacles import Untraceable


class Placement:
    """Moves a newly traced graph's steps to one `device`, and runs what is made of them."""

    def __init__(self, graph: Graph) -> None:
        gpus = {form.device for step in graph.steps for form in step.forms if form.device.is_gpu}
        if len(gpus) > 1:
            raise Untraceable(
                f"it computes on {' and '.join(sorted(map(str, gpus)))}",
                "Compile each device's part.",
            )
        self.device = gpus.pop() if gpus else CPU
        self._extents: dict[int, tuple[int, int]] = {}  # of the CPU's arguments, by position
        self._numbers: dict[int, int] = {}  # the bytes of those that are one number, only read
        self._written: set[int] = set()
        self._host_results: list[int] = []
        if self.device.is_gpu:
            self._move(graph)

    def _move(self, graph: Graph) -> None:
        slots = [slot for slot, memory in enumerate(graph.memory) if memory.role is Role.ARGUMENT]
        positions, on_gpu = {slot: i for i, slot in enumerate(slots)}, set()
        in_memory = set()
        for step in graph.steps:
            written = {x.slot for x in step.writes}
            for x, form in zip((step.out, *step.reads), step.forms, strict=True):
                if form.device.is_gpu:
                    on_gpu.add(x.slot)
                elif (position := positions.get(x.slot)) is not None:
                    low, high = x.offset + form.span.low_byte, x.offset + form.span.high_byte
                    known = self._extents.get(position, (low, high))
                    self._extents[position] = min(low, known[0]), max(high, known[1])
                    self._written.update([position] * (x.slot in written))
                    if x.offset or not is_number(form):
                        in_memory.add(position)
            step.forms = [form.on(self.device) for form in step.forms]
            if not step.has_kernel:
                raise Untraceable(f"{step.primitive.name} has no kernel here on {self.device}")
        self._host_results = [i for i, slot in enumerate(graph.results) if slot not in on_gpu]
        for position in self._extents.keys() - in_memory - self._written:
            self._numbers[position] = self._extents.pop(position)[1]

    def load(self, agenda: Agenda) -> Executable:
        """Load an agenda's kernels."""
        try:
            return Executable(agenda, self.device, self._numbers)
        except TargetLowered:
            return self.load(arrange(agenda.graph, self.device.target))

    def run(
        self, executable: Executable, buffers: Sequence[Buffer], offsets: Sequence[int]
    ) -> list[Buffer]:
        """Run on the arguments' memory, wherever it is, and return the results'."""
        if not self.device.is_gpu:
            return executable.run(buffers, offsets)
        there, starts = list(buffers), list(offsets)
        for i, (low, high) in self._extents.items():
            there[i] = copy_on(self.device, buffers[i], offsets[i] + low, high - low)
            starts[i] = -low
        results = executable.run(there, starts)
        for i in self._written:
            self._fetch(there[i], buffers[i], offsets[i] - starts[i])
        for i in self._host_results:
            results[i] = self._fetch(results[i], CPU.allocate(results[i].nbytes), 0)
        return results

    def _fetch(self, source: Buffer, out: Buffer, offset: int) -> Buffer:
        if source.nbytes:
            CPU.upload(out, offset, self.device.download(source, 0, source.nbytes))
        return out
