"""`kernel`, and the calls of what it returns."""

from collections.abc import Callable, Sequence
from functools import update_wrapper
from typing import Any

import numpy as np

from stridewise.backends.registry import DeviceLike, as_device
from stridewise.core import dtypes
from stridewise.core.dtypes import DTypeLike, as_dtype
from stridewise.core.errors import ArgumentError, DTypeError
from stridewise.core.layout import LayoutLike, as_layout
from stridewise.core.shapes import ShapeLike, as_shape
from stridewise.tensors.coercion import TensorLike, as_tensors, scalar_kind, scalar_tensor
from stridewise.tensors.dispatch import apply, check_writable
from stridewise.tensors.form import Form, dense_form
from stridewise.tensors.primitives.divisors import CheckDivisors
from stridewise.tensors.tensor import Tensor
from stridewise.transforms.user_kernels.divisions import soundness
from stridewise.transforms.user_kernels.graph import check_dtype
from stridewise.transforms.user_kernels.primitive import UserKernel
from stridewise.transforms.user_kernels.programs import Programs
from stridewise.transforms.user_kernels.tracing import Signature
from stridewise.transforms.user_kernels.values import TensorType


class Kernel:
    """A function of coordinates, called as a function of tensors."""

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function, updated=())
        self._name: str = getattr(function, "__name__", "kernel")
        self._programs = Programs(function, self._name)

    def __repr__(self) -> str:
        return f"<kernel {self._name}>"

    def __call__(
        self,
        /,
        *args: TensorLike,
        shape: ShapeLike | None = None,
        dtype: DTypeLike | None = None,
        layout: LayoutLike | None = None,
        device: DeviceLike | None = None,
        out: Tensor | None = None,
        **options: Any,
    ) -> Tensor:
        """Return the function's value at every coordinate of a tensor like the first, or `out`."""
        tensors = as_tensors(*(x for x in args if not scalar_kind(x)))
        rest = iter(tensors)
        given: list[Any] = [_as_number(x) if scalar_kind(x) else next(rest) for x in args]
        if out is not None:
            check_writable(out, self._name)
        if shape is None and out is None and not tensors:
            raise ArgumentError(f"{self._name}: with no tensor to follow, it needs shape=.")
        form = _result_form(tensors if out is None else [out], shape, dtype, layout, device)
        keys = tuple((name, self._key(name, options[name])) for name in sorted(options))
        signature = Signature(_type_of(form), tuple(map(_type_of, given)), keys, options)
        program = self._programs.find(signature)
        scalars = [scalar_tensor(number.evaluate(given), to) for number, to in program.scalars]
        empty_shapes = tuple(None if x.size else x.shape for x in tensors)
        inputs = [*(x for x in tensors if x.size), *scalars]
        if check := soundness(program, given):
            sound = UserKernel(self._name, check, form.fresh(dtype=dtypes.bool_), empty_shapes)
            # As a last input, which goes unread, it keeps its place in a compiled function.
            inputs.append(apply(CheckDivisors(self._name), apply(sound, *inputs).all()))
        return apply(UserKernel(self._name, program, form, empty_shapes), *inputs, out=out)

    def _key(self, name: str, value: Any) -> Any:
        if isinstance(value, tuple):
            return type(value), *(self._key(name, item) for item in value)
        if isinstance(value, Tensor) or type(value).__hash__ is None:
            raise DTypeError(
                f"{self._name}: {name}= is compiled in, so it cannot hold a "
                f"{type(value).__name__}.\nUse a tuple, or pass a tensor as a positional argument."
            )
        # 0.0 equals -0.0, and NaN not even itself.
        return type(value), repr(value) if isinstance(value, (float, np.floating)) else value


def _as_number(value: TensorLike) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _type_of(x: Any) -> Any:
    if isinstance(x, (Tensor, Form)):
        return TensorType(check_dtype(x.dtype), x.ndim)
    return scalar_kind(x)


def _result_form(
    models: Sequence[Tensor],
    shape: ShapeLike | None,
    dtype: DTypeLike | None,
    layout: LayoutLike | None,
    device: DeviceLike | None,
) -> Form:
    """Return the form that was asked for, with what is left open taken from the first model."""
    if models:
        first = models[0]
        shape = first.shape if shape is None else as_shape(shape)
        dtype = first.dtype if dtype is None else dtype
        layout = first.layout if layout is None and first.ndim == len(shape) else layout
        device = device or next((x for x in models if x.ndim), first).device
    shape = as_shape(() if shape is None else shape)
    dtype = dtypes.float32 if dtype is None else as_dtype(dtype)
    return dense_form(as_device(device), dtype, shape, as_layout(layout, shape))


def kernel(function: Callable[..., Any]) -> Kernel:
    """Turn `function(k, *args, **options)`, which gives one element, into a function of tensors.

    `k` holds the element's `coordinates`, and offers loops, selection and maths. A tensor is read
    as `x[i, j]`, which is 0 out of range, or as `x.clamped[i, j]`. Positional numbers may change
    from call to call, while other keywords than `shape`, `dtype`, `layout`, `device` and `out` are
    compiled in. The function runs once for each set of dtypes, ranks and options, and again when a
    variable that it reads has changed.

    Args:
        function: A pure function of `k` and of the kernel's own arguments.

    Example:
        >>> @sw.kernel
        ... def difference(k, x):
        ...     (i,) = k.coordinates
        ...     return x[i] - x[i - 1]
        >>> difference(sw.asarray([1, 4, 9])).tolist()
        [1, 3, 5]
    """
    if not callable(function):
        raise DTypeError(f"kernel: expected a function, not {type(function).__name__}.")
    return Kernel(function)
