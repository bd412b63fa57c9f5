"""Reading and writing at positions given by integer tensors, one for each leading axis."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from stridewise.core.dtypes import NDArray
from stridewise.core.errors import BoundsError
from stridewise.core.layout import drop_axes, insert_axes
from stridewise.core.shapes import Shape, broadcast_shapes
from stridewise.core.strides import broadcast_strides
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Computation


def _gathered_shape(x: Form, indices: Sequence[Form]) -> Shape:
    return (*broadcast_shapes(*(index.shape for index in indices)), *x.shape[len(indices) :])


def check_positions(positions: NDArray, size: int) -> None:
    """Check that each position is on an axis of `size`, counted from either end."""
    for extreme in (positions.min(), positions.max()) if positions.size else ():
        if not -size <= int(extreme) < size:
            raise BoundsError(f"index {extreme} is out of bounds for an axis of size {size}.")


def _checked(x: NDArray, indices: Sequence[NDArray]) -> tuple[NDArray, ...]:
    for positions, size in zip(indices, x.shape, strict=False):
        check_positions(positions, size)
    return tuple(indices)


@dataclass(frozen=True)
class Gather(Computation):
    """`x[i, j, ...]`: the indices broadcast together, and their axes come first."""

    name = "index"

    def result(self, x: Form, *indices: Form) -> Form:
        shape = _gathered_shape(x, indices)
        rest = drop_axes(x.layout, range(len(indices)))
        return x.fresh(shape, layout=insert_axes(rest, range(len(shape) - rest.ndim)))

    def reference(self, x: NDArray, *indices: NDArray) -> Any:
        return x[_checked(x, indices)]

    def numpy_function(self, result: Form, *inputs: Form) -> Callable[..., Any]:
        return lambda *arrays, out: out.__setitem__(..., self.reference(*arrays))


@dataclass(frozen=True)
class Scatter(Computation):
    """`x` with `x[i, j, ...] = values` of its dtype. The last of repeated positions wins."""

    name = "index"

    def result(self, x: Form, values: Form, *indices: Form) -> Form:
        broadcast_strides(values.shape, values.strides, _gathered_shape(x, indices))
        return x.fresh()

    def reference(self, x: NDArray, values: NDArray, *indices: NDArray, out: NDArray) -> None:
        positions = _checked(x, indices)
        if out is not x:
            out[...] = x
        out[positions] = values

    def works_in_place(self, index: int) -> bool:
        return index == 0

    def numpy_function(self, result: Form, *inputs: Form) -> Callable[..., Any]:
        return self.reference
