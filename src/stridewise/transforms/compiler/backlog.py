"""`Backlog`: the computations that tracing has put off, in case the call cannot be replayed.

Catching up in the middle of a call, rather than starting it again, lets whatever else the function
does happen exactly once.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping, Sequence
from weakref import WeakSet

from stridewise.backends.buffer import Buffer
from stridewise.tensors.autograd.saved import Saved
from stridewise.tensors.calls import Call
from stridewise.tensors.form import Form
from stridewise.tensors.making import wrap
from stridewise.tensors.tensor import Tensor
from stridewise.tensors.traced import TracedBuffer
from stridewise.transforms.compiler import write_locks

_View = tuple[Form, Buffer, int]  # and no tensor, which could come to show other memory


class Backlog:
    """Computations in order, and what gradients have asked to keep."""

    def __init__(self) -> None:
        self.saved: WeakSet[Saved] = WeakSet()
        self._calls: deque[tuple[Call, list[_View]]] = deque()
        self._written: set[Buffer] = set()  # of those that had values before

    def add(self, call: Call, inputs: Sequence[Tensor], out: Tensor) -> None:
        """Put off a computation."""
        self._calls.append((call, [(x._form, x._buffer, x._offset) for x in (out, *inputs)]))
        self._written.update(x._buffer for x in call.written(inputs, out) if x._buffer.holds_values)

    def catch_up(self, as_read: Mapping[Buffer, Buffer]) -> None:
        """Compute it all. `as_read` has copies of memory that NumPy may have changed since."""
        as_read = {buffer: copy for buffer, copy in as_read.items() if buffer not in self._written}
        with write_locks.taking(self._written):
            while self._calls:  # each temporary is freed after its last use
                call, views = self._calls.popleft()
                out, *inputs = (wrap(form, as_read.get(b, b), offset) for form, b, offset in views)
                if isinstance(out._buffer, TracedBuffer):
                    out._buffer.become(out.device.allocate(out._buffer.nbytes))
                call.runner(out._form)(out, inputs)
                for x in call.written(inputs, out):
                    x._buffer.forget_contents()  # its version was counted at tracing
        for saved in self.saved:
            saved.protect()
