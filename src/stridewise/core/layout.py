"""`Layout`: the order in which a tensor's axes lie in memory."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cache, lru_cache
from typing import TypeAlias

from stridewise.core.errors import LayoutError
from stridewise.core.shapes import as_integers

# The logical order of the letters that name activations, and of those that name weights.
_ALPHABETS = ("NCDHWL", "GOIDHWL")
_DEFAULT_AXES = {1: "W", 2: "HW", 3: "CHW", 4: "NCHW", 5: "NCDHW"}


class Layout:
    """A permutation of logical axes, from the outermost in memory to the innermost.

    `Layout("NHWC")` and `Layout((0, 2, 3, 1))` are equal, and both equal the string "nhwc". A
    layout remembers the letters that spelled it, but only the permutation is compared.

    Args:
        spec: A name, such as "NHWC" or "HWIO", or the logical axes in memory order.

    Example:
        >>> sw.Layout("NHWC").order
        (0, 2, 3, 1)
    """

    __slots__ = ("_axes", "_order")
    _never_changes = True  # so `compile` need not look inside
    _axes: str
    _order: tuple[int, ...]

    def __new__(cls, spec: LayoutLike) -> Layout:
        """Read a name, or the logical axes in memory order."""
        if isinstance(spec, Layout):
            return spec
        if isinstance(spec, str):
            return _parse(spec)
        order = as_integers(spec, "a layout that is not a name")
        if sorted(order) != list(range(len(order))):
            raise LayoutError(f"layout {order} is not a permutation of 0 to {len(order) - 1}.")
        return _layout(order)

    @property
    def order(self) -> tuple[int, ...]:
        """The logical axes, outermost first: (0, 2, 3, 1) for NHWC."""
        return self._order

    @property
    def axes(self) -> str:
        """The letters of the axes in logical order: "NCHW" for NHWC. Empty above five axes."""
        return self._axes

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._order)

    def __eq__(self, other: object) -> bool:
        if type(other) is Layout:
            return self._order == other._order
        if not isinstance(other, (Layout, str, tuple)):
            return NotImplemented
        try:
            return self._order == Layout(other)._order
        except (LayoutError, TypeError):
            return False

    def __hash__(self) -> int:
        return hash(self._order)

    def __reduce__(self) -> tuple[type[Layout], tuple[LayoutLike]]:
        return Layout, (as_plain_data(self),)

    def __str__(self) -> str:
        return "".join(self._axes[axis] for axis in self._order) if self._axes else str(self._order)

    def __repr__(self) -> str:
        return f"Layout({as_plain_data(self)!r})"


LayoutLike: TypeAlias = Layout | str | Sequence[int]


@lru_cache(maxsize=1024)
def _layout(order: tuple[int, ...], axes: str = "") -> Layout:
    layout = object.__new__(Layout)
    layout._order = order
    layout._axes = axes or _DEFAULT_AXES.get(len(order), "")
    return layout


@lru_cache(maxsize=256)
def _parse(name: str) -> Layout:
    letters = name.upper()
    for alphabet in _ALPHABETS:
        axes = "".join(letter for letter in alphabet if letter in letters)
        if letters and len(axes) == len(letters):
            return _layout(tuple(axes.index(letter) for letter in letters), axes)
    if any(letter.isdigit() for letter in letters):
        raise LayoutError(
            f"{name!r} is not a layout that a tensor can have.\n"
            "Blocked layouts are packed by x.physical(name) and unpacked by sw.from_physical."
        )
    raise LayoutError(
        f"{name!r} is not a layout. Use distinct letters of NCDHW or OIDHW, as in NHWC or HWIO."
    )


@cache
def row_major(ndim: int) -> Layout:
    """Return the layout in which memory order is logical order."""
    return _layout(tuple(range(ndim)))


def as_layout(spec: LayoutLike | None, shape: tuple[int, ...]) -> Layout:
    """Return `spec` as a layout for `shape`; None means row-major."""
    layout = row_major(len(shape)) if spec is None else Layout(spec)
    if layout.ndim != len(shape):
        raise LayoutError(
            f"layout {layout} has {layout.ndim} axes, but shape {shape} has {len(shape)}."
        )
    return layout


def as_plain_data(layout: Layout | str) -> str | tuple[int, ...]:
    """Return a layout's name, or its order if it has none."""
    return layout.order if isinstance(layout, Layout) and not layout.axes else str(layout)


def inverse(permutation: Sequence[int]) -> tuple[int, ...]:
    """Return the permutation that undoes `permutation`."""
    return tuple(sorted(range(len(permutation)), key=permutation.__getitem__))


def permute_layout(layout: Layout, axes: Sequence[int]) -> Layout:
    """Return the layout of a view whose axis i is the old axis `axes[i]`."""
    return _layout(tuple(axes.index(axis) for axis in layout.order), layout.axes)


def drop_axes(layout: Layout, dropped: Collection[int]) -> Layout:
    """Return the layout that is left without some axes. The others keep their letters."""
    if not dropped:
        return layout
    kept = [axis for axis in range(layout.ndim) if axis not in dropped]
    order = tuple(kept.index(axis) for axis in layout.order if axis not in dropped)
    return _layout(order, "".join(layout.axes[axis] for axis in kept) if layout.axes else "")


def insert_axes(layout: Layout, inserted: Collection[int]) -> Layout:
    """Return the layout with new axes, numbered as in the result."""
    if not inserted:
        return layout
    ndim = layout.ndim + len(inserted)
    old = [axis for axis in range(ndim) if axis not in inserted]
    return complete_layout([old[axis] for axis in layout.order], ndim)


def complete_layout(placed: Sequence[int], ndim: int) -> Layout:
    """Fill in a partial order: a leading axis goes outermost, others inside their predecessor."""
    order = list(placed)
    for axis in range(ndim):
        if axis not in order:
            order.insert(order.index(axis - 1) + 1 if axis else 0, axis)
    return _layout(tuple(order))


def infer_layout(strides: Sequence[int]) -> Layout:
    """Order the axes of imported memory by absolute stride, ties in logical order.

    A zero stride, as in NumPy's `image[None]`, says nothing, so that axis counts as new.
    """
    moving = [axis for axis, stride in enumerate(strides) if stride]
    return complete_layout(sorted(moving, key=lambda axis: -abs(strides[axis])), len(strides))
