"""`Stage`: what the schedules of a reduction, on any device, do with each element and result."""

from collections.abc import Sequence
from typing import NamedTuple

from stridewise.ir.accumulator import State
from stridewise.ir.arrays import Array, Coordinates
from stridewise.ir.values import Value, as_index
from stridewise.kernels.elementwise import Function
from stridewise.kernels.reducers import Counts, Element, Reducer


class Stage(NamedTuple):
    """One launch's part in a reduction: it reads elements or states, and writes either."""

    reducer: Reducer
    function: Function  # from the inputs' elements to the one that is reduced
    reads_states: bool = False
    writes_states: bool = False
    knows_means: bool = False  # else the centre of a reduction is its first element

    def lift(self, loaded: State, position: Value, centre: State) -> State:
        """Return what was loaded as a state."""
        if self.reads_states:
            return loaded
        value = self.function(*loaded).spread(loaded[0].lanes)
        middle = centre[0] if self.knows_means else self.function(*centre)
        return self.reducer.lift(Element(value, position.spread(value.lanes), middle))

    def write(self, outs: Sequence[Array], at: Coordinates, state: State, counts: Array) -> None:
        """Store a state, or the result that it gives."""
        if not self.writes_states:
            state = [self.reducer.finish(state, Counts(counts[0], counts[1]))]
        for out, part in zip(outs, state, strict=True):
            out.store(at, part)


def position_of(coordinates: Sequence[Value], strides: Sequence[Value]) -> Value:
    """Return an element's row-major position among the reduced axes."""
    return sum((i * stride for i, stride in zip(coordinates, strides, strict=True)), as_index(0))
