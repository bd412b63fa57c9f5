"""`Spec`: what a tensor is, and how a raw file stores it, without any of its values."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from math import prod
from typing import Any, Protocol, TypeAlias

from stridewise.core import spec_text, tensordim
from stridewise.core.blocked import parse_blocked
from stridewise.core.dtypes import DType, DTypeLike, as_dtype, float32, float64, kind
from stridewise.core.errors import ArgumentError, AxisError, DTypeError, LayoutError, ShapeError
from stridewise.core.layout import Layout, LayoutLike, as_plain_data, permute_layout, row_major
from stridewise.core.named_sizes import SIZE_LETTERS, NamedSizes
from stridewise.core.raw_grid import RawGrid, raw_grid
from stridewise.core.shapes import Axes, Shape, ShapeLike, as_axes, as_axis, as_integer, as_integers
from stridewise.core.spec_fields import (
    UNKNOWN,
    PerChannel,
    as_any_layout,
    as_byte_order,
    as_open_shape,
    as_per_channel,
    as_scale_axis,
    as_zero_point,
)


class _Described(Protocol):
    @property
    def shape(self) -> Shape: ...
    @property
    def dtype(self) -> Any: ...


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Spec(NamedSizes):
    """An immutable description of a tensor, or of a raw file that holds one.

    `shape` is logical, as a tensor's is, and -1 is a size that is not known yet. `layout` may be
    blocked, as "NCHW8c" is. `effective` lists the axes that count (all by default), and `dynamic`
    those whose size may change; equality ignores both.

    The other fields describe a file. `offset` bytes come before the data, rows start `row_pitch`
    bytes apart, and channels `channel_pitch`. A stored `dtype` value q stands for
    `(q - zero_point) * scale`, where either may have a value for each index along `scale_axis`:
    by default, the layout's C or O.
    """

    _never_changes = True  # so `compile` need not look inside

    shape: Shape
    dtype: DType
    layout: Layout | str  # a str only if it is blocked
    effective: tuple[int, ...]
    dynamic: tuple[int, ...]
    byte_order: str
    offset: int
    row_pitch: int | None
    channel_pitch: int | None
    scale: PerChannel | None
    zero_point: PerChannel
    scale_axis: int | None

    def __init__(
        self,
        shape: ShapeLike,
        *,
        dtype: DTypeLike = float32,
        layout: LayoutLike | None = None,
        effective: Axes = None,
        dynamic: Axes = (),
        byte_order: str | None = None,
        offset: int = 0,
        row_pitch: int | None = None,
        channel_pitch: int | None = None,
        scale: float | Sequence[float] | None = None,
        zero_point: float | Sequence[float] = 0,
        scale_axis: int | None = None,
    ) -> None:
        shape = as_open_shape(shape, as_dtype(dtype).itemsize)
        unknown = {axis for axis, size in enumerate(shape) if size == UNKNOWN}
        order, zero = as_any_layout(layout, shape), as_zero_point(zero_point)
        step = (1.0 if zero else None) if scale is None else as_per_channel(scale, "scale")
        pitches = {"row_pitch": row_pitch, "channel_pitch": channel_pitch}
        vars(self).update(
            shape=shape,
            dtype=as_dtype(dtype),
            layout=order,
            effective=tuple(sorted(as_axes(effective, len(shape)))),
            dynamic=tuple(sorted({*as_axes(dynamic, len(shape)), *unknown})),
            byte_order=as_byte_order(byte_order, dtype),
            offset=as_integer(offset, "offset"),
            **{key: None if n is None else as_integer(n, key) for key, n in pitches.items()},
            scale=step,
            zero_point=zero,
            scale_axis=as_scale_axis(scale_axis, shape, order, scale=step, zero_point=zero),
        )
        self._validate()

    def _validate(self) -> None:
        if self.offset < 0:
            raise ArgumentError(f"offset must not be negative, not {self.offset}.")
        if 0 in (self.scale if isinstance(self.scale, tuple) else (self.scale,)):
            raise ArgumentError("scale must not be 0.")
        if self.scale is not None and kind(self.dtype) in "bc":
            raise DTypeError(f"{self.dtype} values cannot have a scale or a zero point.")
        for part, pitch in (("row", self.row_pitch), ("channel", self.channel_pitch)):
            if pitch is None:
                continue
            needed = getattr(self._grid_for(tuple(map(abs, self.shape))), f"{part}_bytes")
            if pitch < max(needed, 1):
                raise ArgumentError(
                    f"{part}_pitch is {pitch} bytes, but a {part} of {self.dtype} "
                    f"{self.layout} {self.shape} takes {needed}."
                )

    # Text

    @classmethod
    def parse(cls, text: str) -> Spec:
        """Read text such as "1x224x224x3 NHWC uint8 scale=0.5", as `str` writes it.

        Sizes follow the layout's letters, and `?` is an unknown one. All but the sizes is optional.
        """
        return cls(**spec_text.parse(text))

    def __str__(self) -> str:
        return spec_text.describe(self.shape, self.dtype, self.layout, self._options())

    def __repr__(self) -> str:
        given = {"dtype": self.dtype.name, "layout": as_plain_data(self.layout), **self._options()}
        listed = ", ".join(f"{key}={value!r}" for key, value in given.items())
        return f"Spec({self.shape}, {listed})"

    def _options(self) -> dict[str, Any]:
        """Return the fields after the layout that differ from their defaults."""
        usual = vars(Spec(self.shape))
        names = [field.name for field in fields(self)[3:]]
        return {name: getattr(self, name) for name in names if getattr(self, name) != usual[name]}

    def _key(self) -> tuple[object, ...]:
        layout = parse_blocked(self.layout) or self._plain_layout.order
        place = (self.byte_order, self.offset, self.row_pitch, self.channel_pitch)
        return (self.shape, self.dtype, layout, place, self.scale, self.zero_point, self.scale_axis)

    def __eq__(self, other: object) -> bool:
        return self._key() == other._key() if isinstance(other, Spec) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._key())

    def __reduce__(self) -> tuple[Callable[[str], Spec], tuple[str]]:
        return Spec.parse, (str(self),)

    # Sizes

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return prod(self._known(self.shape))

    @property
    def feature_size(self) -> int:
        """The number of elements in one item of the batch."""
        batch = self._named_axis("batch")
        return prod(self._known([size for axis, size in enumerate(self.shape) if axis != batch]))

    @property
    def itemsize(self) -> int:
        """The bytes in one element."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes in all elements, without offset or padding."""
        return self.size * self.itemsize

    @property
    def file_size(self) -> int:
        """The bytes in a raw file, with its offset and all padding."""
        return self.offset + self._grid.nbytes

    @property
    def physical_shape(self) -> Shape:
        """The sizes in memory order. A blocked layout has five."""
        return self._grid.shape

    @property
    def strides(self) -> tuple[int, ...]:
        """The bytes between neighbours along each logical axis, as in NumPy."""
        if isinstance(self.layout, str):
            raise LayoutError(f"the channels of the blocked layout {self.layout} have no stride.")
        steps = self._grid.strides
        return tuple(steps[self.layout.order.index(axis)] for axis in range(self.ndim))

    def effective_shape(self, *, dynamic: bool = False) -> Shape:
        """Return the sizes of the effective axes; with `dynamic`, -1 for those that may change."""
        hidden = self.dynamic if dynamic else ()
        return tuple(UNKNOWN if axis in hidden else self.shape[axis] for axis in self.effective)

    # Other specs

    def replace(self, **changes: Any) -> Spec:
        """Return a copy with other fields, or another `batch`, `channels`, `height` or `width`.

        A shape of another rank drops the layout and the effective and dynamic axes.
        """
        if strangers := changes.keys() - vars(self).keys() - SIZE_LETTERS.keys():
            known = ", ".join([*vars(self), *SIZE_LETTERS])
            raise ArgumentError(f"a Spec has no {min(strangers)!r}. It has {known}.")
        kept = dict(vars(self))
        if len(as_integers(changes.get("shape", self.shape), "a shape")) != self.ndim:
            kept.update(layout=None, effective=None, dynamic=(), scale_axis=None)
        if self.byte_order == "little":
            kept["byte_order"] = None  # so that a dtype such as ">f4" can bring its own
        if changes.get("scale", 1) is None:
            kept["zero_point"] = 0
        sizes = {name: changes.pop(name) for name in SIZE_LETTERS if name in changes}
        changed = Spec(**(kept | changes))
        for name, size in sizes.items():
            axis = changed._named_axis(name)
            if axis is None:
                raise LayoutError(f"layout {changed.layout} has no axis for the {name}.")
            changed = changed._resized(axis, size)
        return changed

    def transpose(self, axes: Sequence[int] | str | None = None) -> Spec:
        """Return the spec of a permuted view: axis i is the old `axes[i]`. None reverses them.

        A direction such as "1:2:0" permutes the three axes after the batch. The layout follows the
        axes, so the same memory is described.
        """
        order = self._permutation(axes)
        if isinstance(self.layout, str) or self.row_pitch or self.channel_pitch:
            raise LayoutError(f"cannot transpose {self}: its blocks or rows belong to named axes.")
        return self._permuted(order, permute_layout(self.layout, order))

    def solve(self, file_size: int) -> Spec:
        """Return the spec whose dynamic axis has the size that fills a file of so many bytes."""
        file_size = as_integer(file_size, "file_size")
        if UNKNOWN not in self.shape and self._grid.fits(file_size - self.offset):
            return self
        free = [axis for axis in self.dynamic if self.shape[axis] == UNKNOWN] or self.dynamic
        if len(free) != 1:
            raise ShapeError(
                f"{self} has {len(free)} dynamic axes; {file_size} bytes can decide exactly one."
            )
        (axis,) = free
        blocked = parse_blocked(self.layout)
        unit = blocked.lanes if blocked and axis == 1 else 1
        step = self._resized(axis, 2 * unit)._grid.nbytes - self._resized(axis, unit)._grid.nbytes
        if step == 0:
            raise ShapeError(f"a file's size says nothing of axis {axis} of {self}.")
        count = max(-((self.offset - file_size) // step), 0)  # up: the last row may lack padding
        solved = self._resized(axis, count * unit)
        if not solved._grid.fits(file_size - self.offset):
            raise ShapeError(
                f"{file_size} bytes are no whole number of the {step}-byte steps along axis "
                f"{axis} of {self}: the next that fits is {solved.file_size}."
            )
        return solved

    def check(self, x: _Described, *, layout: bool = True) -> None:
        """Raise unless `x` has this shape, dtype and layout. A dynamic axis may have any size.

        A spec with a scale expects the floats that loading gives. A blocked layout accepts any.
        """
        if not (hasattr(x, "shape") and hasattr(x, "dtype")):
            raise DTypeError(f"a Spec checks a tensor, not {type(x).__name__}.")
        shape = tuple(x.shape)
        wanted = tuple(UNKNOWN if i in self.dynamic else n for i, n in enumerate(self.shape))
        pairs = zip(wanted, shape, strict=False)
        if len(shape) != self.ndim or any(size not in (UNKNOWN, found) for size, found in pairs):
            raise ShapeError(f"expected shape {wanted}, found {shape}.")
        if x.dtype != self._value_dtype:
            raise DTypeError(f"expected {self._value_dtype}, found {x.dtype}.")
        found = getattr(x, "layout", self.layout)
        if layout and isinstance(self.layout, Layout) and found != self.layout:
            raise LayoutError(f"expected layout {self.layout}, found {found}.")

    # NNTrainer's conventions

    @classmethod
    def from_nntrainer(
        cls,
        dims: str | Sequence[int],
        *,
        dtype: DTypeLike = float32,
        layout: LayoutLike = "NCHW",
        effective: str = "1111",
        dynamic: str = "0000",
    ) -> Spec:
        """Read up to four sizes, as in "3:224:224", or the line that `to_nntrainer` gives.

        Sizes are N:C:H:W in every layout, and missing leading ones are 1. Flags are batch first.
        """
        shape, dtype, layout = tensordim.parse(dims, dtype, layout)
        flags = tensordim.flagged_axes(effective), tensordim.flagged_axes(dynamic)
        return cls(shape, dtype=dtype, layout=layout, effective=flags[0], dynamic=flags[1])

    def to_nntrainer(self, *, short: bool = False) -> str:
        """Return "Shape: 1:3:224:224 [ FP32 : NCHW ]"; with `short`, only the sizes."""
        if short:
            return ":".join(map(str, self.nntrainer_shape))
        return tensordim.describe(self.nntrainer_shape, self.dtype, self.layout)

    @property
    def nntrainer_shape(self) -> Shape:
        """Four sizes, N, C, H and W. None is zero, unless all are."""
        return tensordim.four_sizes(self._known(self.shape))

    @property
    def nntrainer_rank(self) -> int:
        """How many sizes exceed 1."""
        return sum(size > 1 for size in self.nntrainer_shape)

    @property
    def nntrainer_strides(self) -> tuple[int, ...]:
        """Four strides that count elements, in memory order."""
        return tensordim.strides(self.nntrainer_shape, self.layout)

    def nntrainer_transpose(self, axes: Sequence[int] | str | None = None) -> Spec:
        """Permute as `transpose` does, but keep the layout: the spec of a transposed copy."""
        return self._permuted(self._permutation(axes), self.layout)

    def nntrainer_resize(self, axis: int, size: int) -> Spec:
        """Return a copy with another size, above 0. In an empty spec, the others become 1."""
        if as_integer(size, "a size") < 1:
            raise ShapeError(f"NNTrainer's sizes are 1 or more, not {size}.")
        filled = self.replace(shape=[old or 1 for old in self.shape])
        return filled._resized(as_axis(axis, self.ndim), size)

    # For the rest of the library

    @property
    def _plain_layout(self) -> Layout:
        """The layout of a tensor that was loaded with this spec."""
        return row_major(4) if isinstance(self.layout, str) else self.layout

    @property
    def _value_dtype(self) -> DType:
        """The dtype of a tensor that was loaded with this spec."""
        return self.dtype if self.scale is None or self.dtype == float64 else float32

    @property
    def _swapped(self) -> bool:
        return self.byte_order != sys.byteorder and self.itemsize > 1

    @property
    def _grid(self) -> RawGrid:
        return self._grid_for(self._known(self.shape))

    def _grid_for(self, shape: Shape) -> RawGrid:
        return raw_grid(shape, self.itemsize, self.layout, self.row_pitch, self.channel_pitch)

    def _known(self, sizes: Sequence[int]) -> Shape:
        if UNKNOWN in sizes:
            raise ShapeError(f"{self} has an unknown size. Set it with replace or solve.")
        return tuple(sizes)

    def _resized(self, axis: int, size: int) -> Spec:
        return self.replace(shape=(*self.shape[:axis], size, *self.shape[axis + 1 :]))

    def _permutation(self, axes: Sequence[int] | str | None) -> tuple[int, ...]:
        if axes is None:
            return tuple(range(self.ndim))[::-1]
        order = tensordim.parse_direction(axes) if isinstance(axes, str) else axes
        if len(as_integers(order, "axes")) != self.ndim:
            raise AxisError(f"{axes!r} does not permute the {self.ndim} axes of {self.shape}.")
        return as_axes(order, self.ndim)

    def _permuted(self, order: tuple[int, ...], layout: Layout | str) -> Spec:
        return self.replace(
            shape=[self.shape[axis] for axis in order],
            layout=layout,
            effective=[order.index(axis) for axis in self.effective],
            dynamic=[order.index(axis) for axis in self.dynamic],
            scale_axis=None if self.scale_axis is None else order.index(self.scale_axis),
        )


SpecLike: TypeAlias = Spec | str


def as_spec(spec: SpecLike) -> Spec:
    """Return a spec, or the text of one, as a spec."""
    if isinstance(spec, Spec):
        return spec
    if isinstance(spec, str):
        return Spec.parse(spec)
    raise DTypeError(f'spec must be a Spec or text such as "1x3x8x8 NCHW float32", not {spec!r}.')
