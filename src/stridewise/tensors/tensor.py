"""`Tensor`. Its methods are thin: the work is in the functions that they call."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any, SupportsIndex, cast

import numpy as np

import stridewise as sw
from stridewise.backends.buffer import Buffer
from stridewise.backends.device import Device
from stridewise.backends.registry import DeviceLike
from stridewise.backends.user_pool import PoolLike
from stridewise.core import habits
from stridewise.core.dtypes import DType, DTypeLike, NDArray, as_dtype
from stridewise.core.errors import (
    ArgumentError,
    DeviceError,
    DTypeError,
    GradientError,
    ShapeError,
    SharingError,
)
from stridewise.core.layout import Layout, LayoutLike
from stridewise.core.named_sizes import NamedSizes
from stridewise.core.shapes import Axes, Shape, ShapeLike, as_shape
from stridewise.core.strides import Span, is_dense
from stridewise.tensors import conversion, indexing, making, operators, printing
from stridewise.tensors.autograd import grad_methods
from stridewise.tensors.autograd.nodes import Node
from stridewise.tensors.coercion import Scalar, TensorLike, as_tensor
from stridewise.tensors.dispatch import check_writable
from stridewise.tensors.flat import Flat
from stridewise.tensors.form import Form
from stridewise.tensors.interop import (
    cuda_arrays,
    dlpack,
    numpy_arrays,
    numpy_functions,
    numpy_ufuncs,
    pickling,
)
from stridewise.tensors.making import LateArray, base_of, values_of
from stridewise.tensors.physical import to_physical
from stridewise.tensors.primitives import arithmetic, logic, products

_API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


class Tensor(NamedSizes):
    """A strided view of memory, with a logical shape and a layout.

    The layout is the order of the axes in memory. It never changes what an index means. Make
    tensors with `sw.asarray`, `sw.from_physical`, `sw.zeros` and the like.

    Operators, indexing and writes follow NumPy: slices are views, and operands broadcast.

    Example:
        >>> x = sw.arange(6).reshape(2, 3)
        >>> x[0, 1:] = 9
        >>> x * 2
        Tensor([[ 0, 18, 18],
                [ 6,  8, 10]],
               shape=(2, 3), dtype=int64, layout=HW, device=cpu)
    """

    __array_priority__ = 1.0  # above NumPy's arrays

    _form: Form
    _buffer: Buffer
    _offset: int  # of the first element, in bytes
    # The same elements for NumPy. It is never handed out, or `_buffer` could not know.
    _array: NDArray = cast(NDArray, LateArray())

    # Defaults stand on the class, so that making a tensor sets only the four above.
    name: str | None = None
    _base: Tensor | None = None  # what this is a view of
    _node: Node | None = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise DTypeError("Tensor is not called directly. Use sw.asarray(data) or sw.zeros(shape).")

    # What it is

    @property
    def shape(self) -> Shape:
        """The logical sizes: (N, C, H, W) for images, whatever the layout."""
        return self._form.shape

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self._form.dtype

    @property
    def device(self) -> Device:
        """Where the memory is."""
        return self._form.device

    @property
    def layout(self) -> Layout:
        """The order of the axes in memory."""
        return self._form.layout

    @property
    def spec(self) -> sw.Spec:
        """The shape, dtype and layout, as one value."""
        return sw.Spec(self.shape, dtype=self.dtype, layout=self.layout)

    @property
    def strides(self) -> tuple[int, ...]:
        """The bytes between neighbours along each logical axis, as in NumPy."""
        return self._form.byte_strides

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._form.ndim

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._form.size

    @property
    def itemsize(self) -> int:
        """The bytes in one element."""
        return self._form.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes in all elements, as if none were shared and there were no gaps."""
        return self.size * self.itemsize

    @property
    def span(self) -> Span:
        """The memory that this view reaches, relative to its first element."""
        return self._form.span

    @property
    def is_dense(self) -> bool:
        """Whether the elements lie in the layout's order, forwards and with no gaps."""
        return is_dense(self.shape, self._form.strides, self.layout.order)

    @property
    def writable(self) -> bool:
        """Whether writes are allowed: not to read-only memory, nor to elements that overlap."""
        return self._form.writable

    # How it is stored

    def to(
        self,
        device: DeviceLike | None = None,
        *,
        dtype: DTypeLike | None = None,
        layout: LayoutLike | None = None,
        copy: bool = False,
        pool: PoolLike = ...,
    ) -> Tensor:
        """Return the same shape and values, stored another way; or `self` if nothing changes.

        Args:
            device: Where to move it, such as "cuda:0".
            dtype: The type to cast to. Floats saturate when they become integers, and NaN gives 0.
            layout: The order of the axes in memory, such as "NHWC".
            copy: Whether to copy even if nothing changes.
            pool: The `Pool` that must hold the result.

        Example:
            >>> x = sw.zeros((1, 3, 4, 4)).to(dtype=sw.float16, layout="NHWC")
            >>> x.shape, x.strides
            ((1, 3, 4, 4), (96, 2, 24, 6))
        """
        if device is not None and (
            isinstance(device, (np.dtype, type, Layout))
            or (isinstance(device, str) and device.isupper())
        ):
            raise DeviceError(
                f"{device!r} is not a device. Write x.to(dtype=...) or x.to(layout=...)."
                + habits.advice("x.to") * isinstance(device, np.dtype)
            )
        return conversion.convert(self, device, dtype, layout, copy, pool)

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> Tensor:
        """Cast, keeping the layout. Floats saturate when they become integers, and NaN gives 0.

        Args:
            dtype: The type to cast to.
            copy: If False, a tensor that already has that type is returned itself.

        Example:
            >>> sw.asarray([-1.0, 2.7, 300.0]).astype(sw.uint8).tolist()
            [0, 2, 255]
        """
        return conversion.convert(self, None, as_dtype(dtype), None, copy)

    def to_device(self, device: DeviceLike, /, *, stream: None = None) -> Tensor:
        """Return `self.to(device)`. To choose a CUDA stream, use `sw.on_stream`."""
        if stream is not None:
            raise ArgumentError(f"to_device takes no stream ({stream!r}). Use sw.on_stream.")
        return self.to(device)

    def copy(self) -> Tensor:
        """Return a dense, writable copy in the same layout."""
        return conversion.convert(self, copy=True)

    def physical(self, layout: LayoutLike | None = None) -> Tensor:
        """Return a dense tensor with the axes in memory order: a view where possible.

        Args:
            layout: The order; by default the tensor's own. A blocked one, such as "NCHW8c", gives
                five axes and pads the channels with zeros.

        Example:
            >>> x = sw.zeros((1, 3, 4, 5))
            >>> x.physical("NHWC").shape, x.physical("NCHW8c").shape
            ((1, 4, 5, 3), (1, 1, 4, 5, 8))
        """
        return to_physical(self, layout)

    def resize(self, *shape: ShapeLike) -> None:
        """Take a new shape in place, keeping the leading elements in row-major order.

        New elements are zero, and the layout stays if the rank does. The tensor moves to new
        memory, so earlier views keep the old values.
        """
        check_writable(self, "resize")
        if self.requires_grad:
            raise GradientError(
                f"cannot resize {self._form}, which requires gradients. Use x.detach()."
            )
        if (sizes := as_shape(_sizes(shape))) != self.shape:
            new = sw.zeros(sizes, dtype=self.dtype, device=self.device)
            kept = min(self.size, new.size)
            new.reshape(-1)[:kept] = self.reshape(-1)[:kept]
            making.take_over(self, new.to(layout=self.layout if new.ndim == self.ndim else None))

    # Views

    def reshape(self, *shape: ShapeLike, copy: bool | None = None) -> Tensor:
        """Return the elements in another shape, as `sw.reshape` does.

        Args:
            *shape: The new sizes, one by one or as a tuple. One may be -1, for whatever is left.
            copy: True always copies, and False raises `SharingError` rather than copy.

        Example:
            >>> sw.arange(6).reshape(-1, 2).shape
            (3, 2)
        """
        return sw.reshape(self, _sizes(shape), copy=copy)

    @habits.explaining
    def flatten(self, *, start_axis: int = 0, end_axis: int = -1) -> Tensor:
        """Return a copy, as in NumPy, with a range of axes merged. `sw.flatten` avoids the copy."""
        return sw.flatten(self, start_axis, end_axis, copy=True)

    def ravel(self) -> Tensor:
        """Return the elements in row-major order: a view where possible."""
        return sw.reshape(self, -1)

    def transpose(self, *axes: ShapeLike) -> Tensor:
        """Return a view with the axes in another order, as in NumPy.

        Args:
            *axes: For each axis of the result, the present axis that it is. With none, they are
                reversed. To exchange two, use `sw.swapaxes`.

        Example:
            >>> x = sw.zeros((2, 3, 4))
            >>> x.transpose(0, 2, 1).shape, x.transpose().shape
            ((2, 4, 3), (4, 3, 2))
        """
        return sw.transpose(self, _sizes(axes) if axes else None)

    def permute(self, *axes: ShapeLike) -> Tensor:
        """Permute the axes, as `sw.permute_dims` does."""
        return sw.permute_dims(self, _sizes(axes))

    @habits.explaining
    def squeeze(self, axis: Axes = None) -> Tensor:
        """Drop axes of size 1, as `sw.squeeze` does."""
        return sw.squeeze(self, axis)

    @property
    def T(self) -> Tensor:
        """The view with the axes reversed."""
        return sw.permute_dims(self, (*range(self._form.ndim)[::-1],))

    @property
    def mT(self) -> Tensor:
        """The view with the last two axes swapped."""
        return sw.matrix_transpose(self)

    # Reading and writing

    __getitem__ = indexing.get_item
    __setitem__ = indexing.set_item

    def __len__(self) -> int:
        if not self._form.ndim:
            raise DTypeError("a tensor with no axes has no length.")
        return self._form.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: TensorLike) -> bool:
        return bool(sw.any(sw.equal(self, value)))

    @property
    def flat(self) -> Flat:
        """The elements by row-major offset: `x.flat[7]`, `x.flat[2:9] = 0`, `x.flat[[1, 5]]`."""
        return Flat(self)

    @flat.setter
    def flat(self, values: TensorLike) -> None:
        Flat(self)[:] = values

    def fill(self, value: Scalar | Tensor) -> Tensor:
        """Set every element to one number, and return `self`."""
        number = as_tensor(value, self.dtype)
        if number.size != 1:
            raise ShapeError(f"fill takes one number, not shape {number.shape}. Use copy_from.")
        return self.copy_from(number)

    def copy_from(self, source: TensorLike) -> Tensor:
        """Do `self[...] = source`, and return `self`.

        Args:
            source: Values from any device, which are broadcast and cast.

        Example:
            >>> sw.zeros((2, 2)).copy_from([1, 2]).tolist()
            [[1.0, 2.0], [1.0, 2.0]]
        """
        self[...] = source
        return self

    # Gradients

    @property
    def requires_grad(self) -> bool:
        """Whether operations on this tensor are recorded. Setting it makes the tensor a leaf."""
        return base_of(self)._node is not None

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        grad_methods.set_requires_grad(self, wanted)

    @property
    def is_leaf(self) -> bool:
        """Whether this tensor was not computed from any that require gradients."""
        return grad_methods.is_leaf(self)

    @property
    def grad(self) -> Tensor | None:
        """The sum of the gradients from backward passes, in this tensor's layout; or None."""
        return None if self._node is None else self._node.grad

    @grad.setter
    def grad(self, grad: TensorLike | None) -> None:
        grad_methods.set_grad(self, grad)

    def backward(self, gradient: TensorLike | None = None, retain_graph: bool = False) -> None:
        """Add this number's gradient to the `grad` of each leaf, freeing the graph on the way.

        Args:
            gradient: The weight of each element, which a tensor of several elements needs.
            retain_graph: Whether to keep the graph for another pass.

        Example:
            >>> x = sw.asarray([1.0, 3.0])
            >>> x.requires_grad = True
            >>> (x * x).sum().backward()
            >>> x.grad.tolist()
            [2.0, 6.0]
        """
        grad_methods.backward(self, gradient, retain_graph)

    def retain_grad(self) -> None:
        """Have backward passes fill `grad`, though this tensor is no leaf."""
        grad_methods.retain_grad(self)

    def detach(self) -> Tensor:
        """Return a tensor on the same memory, through which no gradient flows.

        Example:
            >>> sw.nn.Parameter([1.0]).detach().requires_grad
            False
        """
        return making.detach(self)

    # Reductions

    def sum(self, axis: Axes = None, **options: Any) -> Tensor:
        """Return `sw.sum` of this tensor."""
        return sw.sum(self, axis, **options)

    def prod(self, axis: Axes = None, **options: Any) -> Tensor:
        """Return `sw.prod` of this tensor."""
        return sw.prod(self, axis, **options)

    def mean(self, axis: Axes = None, **options: Any) -> Tensor:
        """Return `sw.mean` of this tensor."""
        return sw.mean(self, axis, **options)

    def var(self, axis: Axes = None, **options: Any) -> Tensor:
        """Return `sw.var` of this tensor."""
        return sw.var(self, axis, **options)

    def std(self, axis: Axes = None, **options: Any) -> Tensor:
        """Return `sw.std` of this tensor."""
        return sw.std(self, axis, **options)

    def max(self, axis: Axes = None, **options: Any) -> Tensor:
        """Return `sw.max` of this tensor."""
        return sw.max(self, axis, **options)

    def min(self, axis: Axes = None, **options: Any) -> Tensor:
        """Return `sw.min` of this tensor."""
        return sw.min(self, axis, **options)

    def argmax(self, axis: int | None = None, **options: Any) -> Tensor:
        """Return `sw.argmax` of this tensor."""
        return sw.argmax(self, axis, **options)

    def argmin(self, axis: int | None = None, **options: Any) -> Tensor:
        """Return `sw.argmin` of this tensor."""
        return sw.argmin(self, axis, **options)

    def any(self, axis: Axes = None, **options: Any) -> Tensor:
        """Return `sw.any` of this tensor."""
        return sw.any(self, axis, **options)

    def all(self, axis: Axes = None, **options: Any) -> Tensor:
        """Return `sw.all` of this tensor."""
        return sw.all(self, axis, **options)

    def clip(self, min: TensorLike | None = None, max: TensorLike | None = None) -> Tensor:
        """Return `sw.clip` of this tensor."""
        return sw.clip(self, min, max)

    def round(self, decimals: int = 0, **options: Any) -> Tensor:
        """Return `sw.round` of this tensor."""
        return sw.round(self, decimals, **options)

    def conj(self) -> Tensor:
        """Return `sw.conj` of this tensor."""
        return sw.conj(self)

    @property
    def real(self) -> Tensor:
        """A real tensor itself; of a complex one, a read-only copy of the real parts."""
        return sw.real(self) if self.dtype.kind == "c" else self

    @property
    def imag(self) -> Tensor:
        """A read-only copy of the imaginary parts."""
        return sw.imag(self)

    # Operators

    __add__, __radd__, __iadd__ = operators.all_three("add", arithmetic.add)
    __sub__, __rsub__, __isub__ = operators.all_three("subtract", arithmetic.subtract)
    __mul__, __rmul__, __imul__ = operators.all_three("multiply", arithmetic.multiply)
    __truediv__, __rtruediv__, __itruediv__ = operators.all_three("divide", arithmetic.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = operators.all_three("floor_divide")
    __mod__, __rmod__, __imod__ = operators.all_three("remainder")
    __pow__, __rpow__, __ipow__ = operators.all_three("pow")
    __matmul__, __rmatmul__, __imatmul__ = operators.all_three("matmul", products.matmul)
    __and__, __rand__, __iand__ = operators.all_three("bitwise_and", logic.bitwise_and)
    __or__, __ror__, __ior__ = operators.all_three("bitwise_or", logic.bitwise_or)
    __xor__, __rxor__, __ixor__ = operators.all_three("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = operators.all_three("bitwise_left_shift")
    __rshift__, __rrshift__, __irshift__ = operators.all_three("bitwise_right_shift")
    __lt__ = operators.forward("less", logic.less)
    __le__ = operators.forward("less_equal", logic.less_equal)
    __gt__ = operators.forward("greater", logic.greater)
    __ge__ = operators.forward("greater_equal", logic.greater_equal)
    __eq__ = operators.forward("equal", logic.equal)  # type: ignore[assignment]
    __ne__ = operators.forward("not_equal", logic.not_equal)  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __divmod__(self, other: TensorLike) -> tuple[Tensor, Tensor]:
        return self // other, self % other

    def __rdivmod__(self, other: TensorLike) -> tuple[Tensor, Tensor]:
        return sw.floor_divide(other, self), sw.remainder(other, self)

    def __neg__(self) -> Tensor:
        return sw.negative(self)

    def __pos__(self) -> Tensor:
        return sw.positive(self)

    def __abs__(self) -> Tensor:
        return sw.abs(self)

    def __invert__(self) -> Tensor:
        return sw.bitwise_invert(self)

    # Leaving for Python and other libraries

    def item(self) -> Any:
        """Return the only element as a Python number.

        Example:
            >>> sw.arange(4).sum().item()
            6
        """
        if self.size != 1:
            raise ShapeError(
                f"a tensor of shape {self.shape} is not one number. Index it, or reduce it with "
                "any(), all() or sum()."
            )
        return values_of(self).item()

    def tolist(self) -> Any:
        """Return the elements as nested lists of Python numbers."""
        return values_of(self).tolist()

    def numpy(self) -> NDArray:
        """Return an array of the logical shape on the same memory; from a GPU, a read-only copy.

        A tensor that requires gradients must be detached first.

        Example:
            >>> x = sw.zeros(2)
            >>> x.numpy()[0] = 5
            >>> x.tolist()
            [5.0, 0.0]
        """
        return numpy_arrays.export_array(self)

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __round__(self, ndigits: int | None = None) -> Any:
        return round(self.item(), ndigits)

    def __index__(self) -> int:
        if self.ndim or self.dtype.kind not in "iu":
            raise DTypeError(f"only an integer tensor with no axes is an index, not {self._form}.")
        return int(self)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version not in (None, *_API_VERSIONS):
            raise ArgumentError(f"api_version must be one of {_API_VERSIONS}, not {api_version!r}.")
        return sw

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray:
        if copy is False and self.device.is_gpu:
            raise SharingError(f"NumPy can have only a copy of {self._form}.")
        return np.array(self.numpy(), dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return numpy_ufuncs.call(ufunc, method, inputs, options)

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return numpy_functions.call(self, func, types, args, kwargs)

    def __buffer__(self, flags: int) -> memoryview:  # Python looks for this from 3.12 on
        return self.numpy().data

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        return dlpack.export_capsule(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.device_code(self.device)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return cuda_arrays.describe(self)

    def __sizeof__(self) -> int:  # by which Dask decides when to spill
        return super().__sizeof__() + self.nbytes

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return pickling.reduce(self, int(protocol))

    def __setstate__(self, state: dict[str, Any]) -> None:
        pickling.set_state(self, state)

    __dir__ = habits.present_names

    def __repr__(self) -> str:
        return printing.describe(self)

    def _repr_html_(self) -> str:
        return sw.to_html(self)

    def __format__(self, spec: str) -> str:
        return printing.formatted(self, spec)


making.Tensor = Tensor  # type: ignore[misc]
habits.explain_absences(Tensor, "x")


def _sizes(given: Sequence[Any]) -> ShapeLike:
    """Accept both `f((2, 3))` and `f(2, 3)`."""
    sizes: ShapeLike = given[0] if len(given) == 1 else given
    return sizes
