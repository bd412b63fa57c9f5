"""`Form`: all that there is to a tensor, apart from where its memory is and what that holds."""

from collections import deque
from functools import partial
from math import prod
from weakref import ref

from stridewise.backends.device import Device
from stridewise.core.dtypes import DType
from stridewise.core.errors import ShapeError
from stridewise.core.layout import Layout
from stridewise.core.shapes import MAX_RANK, Shape
from stridewise.core.strides import Strides, dense_strides, span
from stridewise.plans.operands import Operand


class Form:
    """Made by `make_form`, which shares equal forms, so that dispatch can compare by identity."""

    __slots__ = (
        *("byte_strides", "device", "dtype", "is_fresh", "layout", "ndim"),
        *("shape", "size", "span", "strides", "uses", "writable", "__weakref__"),
    )

    def __init__(
        self,
        device: Device,
        dtype: DType,
        shape: Shape,
        strides: Strides,
        layout: Layout,
        writable: bool,
    ) -> None:
        if len(shape) > MAX_RANK:
            raise ShapeError(f"a tensor may have {MAX_RANK} axes, not {len(shape)}.")
        size, itemsize = prod(shape), dtype.itemsize
        if (size or prod(filter(None, shape))) * itemsize >= 1 << 63:
            raise ShapeError(f"shape {shape} of {dtype} is too large for 64-bit offsets.")
        self.device, self.dtype, self.shape, self.strides = device, dtype, shape, strides
        self.layout, self.writable = layout, writable
        self.is_fresh = writable and strides == dense_strides(shape, layout._order)
        self.uses = 0  # by operations for which no call was worked out
        self.ndim, self.size = len(shape), size
        self.byte_strides = tuple([stride * itemsize for stride in strides])
        self.span = span(shape, strides, 8 * itemsize)

    def __str__(self) -> str:
        text = f"{self.dtype} {self.layout} {self.shape}" if self.ndim else f"{self.dtype} ()"
        return f"{text} on {self.device}" if self.device.is_gpu else text

    def view(self, shape: Shape, strides: Strides, layout: Layout, writable: bool = True) -> "Form":
        """Return the form of another view of the same memory. Read-only stays read-only."""
        return make_form(
            self.device, self.dtype, shape, strides, layout, self.writable and writable
        )

    def fresh(
        self, shape: Shape | None = None, dtype: DType | None = None, layout: Layout | None = None
    ) -> "Form":
        """Return the form of a new tensor on the same device, like this one except as stated."""
        keeps_shape = shape is None or shape == self.shape
        keeps_dtype = dtype is None or dtype is self.dtype
        if self.is_fresh and keeps_shape and keeps_dtype and layout is None:
            return self
        return dense_form(
            self.device,
            self.dtype if dtype is None else dtype,
            self.shape if shape is None else shape,
            self.layout if layout is None else layout,
        )

    def on(self, device: Device) -> "Form":
        """Return the same form on another device."""
        return make_form(device, self.dtype, self.shape, self.strides, self.layout, self.writable)

    def operand(self, slot: int) -> Operand:
        """Return this form as a plan's argument."""
        return Operand(slot, self.dtype, self.shape, self.strides)


def make_form(
    device: Device, dtype: DType, shape: Shape, strides: Strides, layout: Layout, writable: bool
) -> Form:
    """Return a form; `strides` count elements."""
    # Layouts that are spelled differently compare equal, so the key has the letters.
    key = (layout._axes, layout._order, id(device), dtype, shape, strides, writable)
    reference = _living.get(key)
    form = reference() if reference else None
    if form is None:
        form = Form(device, dtype, shape, strides, layout, writable)
        _living[key] = ref(form, partial(_living.pop, key))
        _newest.append(form)
    return form


def dense_form(device: Device, dtype: DType, shape: Shape, layout: Layout) -> Form:
    """Return the form of a newly allocated tensor."""
    return make_form(device, dtype, shape, dense_strides(shape, layout._order), layout, True)


# A form that someone still holds stays the shared one, though it is no longer among the newest.
_living: dict[tuple[object, ...], ref[Form]] = {}
_newest: deque[Form] = deque(maxlen=4096)
