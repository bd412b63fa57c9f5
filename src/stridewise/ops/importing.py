"""Making tensors from data that lives elsewhere, without a copy where that is possible."""

from typing import Any

import numpy as np

from stridewise.backends.buffer import Lease
from stridewise.backends.choices import all_choices
from stridewise.backends.cpu.device import CPU
from stridewise.backends.registry import DeviceLike, as_cuda_device, as_device
from stridewise.backends.user_pool import PoolLike, using
from stridewise.core.dtypes import DTypeLike, as_dtype
from stridewise.core.errors import ArgumentError, DeviceError, ShapeError, SharingError
from stridewise.core.layout import LayoutLike, as_layout
from stridewise.core.shapes import ShapeLike, as_integer, as_integers, as_shape
from stridewise.core.strides import dense_strides, span
from stridewise.tensors import conversion, physical
from stridewise.tensors.coercion import as_tensor, foreign_memory
from stridewise.tensors.interop import dlpack
from stridewise.tensors.interop.cuda_arrays import borrow
from stridewise.tensors.interop.numpy_arrays import can_share
from stridewise.tensors.modes import is_tracing
from stridewise.tensors.tensor import Tensor


def asarray(
    obj: Any,
    /,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike | None = None,
    copy: bool | None = None,
    layout: LayoutLike | None = None,
    name: str | None = None,
    pool: PoolLike = ...,
) -> Tensor:
    """Return data as a tensor of the same shape, on the same memory where that is possible.

    For data whose axes are already in another order, such as (N, H, W, C) frames, use
    `from_physical`.

    Args:
        obj: Numbers, nested sequences, a tensor, an array or any buffer.
        dtype: The type to cast to; by default the data's own, and float32 for Python's floats.
        device: Where to move it; by default it stays where it is.
        copy: True always copies, and False raises `SharingError` rather than copy.
        layout: The layout to convert to; by default the one that the data's strides show.
        name: A label that the tensor shows when it is printed.
        pool: The `Pool` to take memory from; by default the one that the thread has entered.

    Example:
        >>> array = np.zeros(3, np.float32)
        >>> sw.asarray(array)[0] = 7
        >>> array
        array([7., 0., 0.], dtype=float32)
        >>> sw.asarray([[1, 2], [3, 4]], sw.uint8).sum().item()
        10
    """
    dtype = None if dtype is None else as_dtype(dtype)
    memory = obj if isinstance(obj, Tensor) else foreign_memory(obj)
    shares = isinstance(memory, Tensor) or (memory is not None and can_share(memory))
    # Data that cannot be shared is made in the pool, unless it is bound for another device.
    stays = not shares and as_device(device) is CPU
    with using(pool if stays else None, CPU):
        source = as_tensor(obj if memory is None else memory, dtype)
        # Numbers are made outside pools. A trace keeps them so, or it would lose their values.
        if stays and all_choices and source._buffer.pool is None and not is_tracing():
            source = source.copy()
    result = source.to(device, dtype=dtype, layout=layout, copy=bool(copy) and shares, pool=pool)
    if copy is False and not (shares and result is source):
        raise SharingError(
            f"copy=False, but making {result._form} from this {type(obj).__name__} needs a copy."
        )
    if name is not None:
        result = result[...] if result is obj else result
        result.name = name
    return result


def from_physical(memory: Any, /, layout: LayoutLike, *, channels: int | None = None) -> Tensor:
    """Return the logical tensor for data whose axes are in the order that `layout` names.

    The memory is shared, unless the layout is blocked: that is unpacked into a new NCHW tensor.

    Args:
        memory: A tensor, or anything that `asarray` takes.
        layout: The order of its axes, such as "NHWC", "HWC" or the blocked "NCHW8c".
        channels: For a blocked layout, how many channels are not padding; all by default.

    Example:
        >>> frames = np.zeros((2, 480, 640, 3), np.uint8)
        >>> x = sw.from_physical(frames, "NHWC")
        >>> x.shape, x.layout == "NHWC", np.shares_memory(x, frames)
        ((2, 3, 480, 640), True, True)
    """
    return physical.from_physical(as_tensor(memory), layout, channels)


def from_dlpack(x: Any, /, *, device: DeviceLike | None = None, copy: bool | None = None) -> Tensor:
    """Return a tensor on the memory of any DLPack producer. Read-only stays read-only.

    A producer from before DLPack 1.0 cannot say which it is, so its memory is taken as read-only.

    Args:
        x: An object with a `__dlpack__` method, such as a tensor of PyTorch's or JAX's.
        device: Where to move it; by default it stays where it is.
        copy: True always copies, and False raises rather than copy.

    Example:
        >>> array = np.arange(3)
        >>> np.shares_memory(sw.from_dlpack(array), array)
        True
    """
    if isinstance(x, Tensor):
        return asarray(x[...], device=device, copy=copy)
    to_cpu = device is not None and as_device(device) == "cpu"
    array = dlpack.import_memory(x, to_cpu=to_cpu, copy=copy)
    return asarray(array, device=device, copy=copy)


def from_pointer(
    address: int,
    /,
    shape: ShapeLike,
    dtype: DTypeLike,
    *,
    owner: object,
    device: DeviceLike | None = None,
    layout: LayoutLike | None = None,
    strides: ShapeLike | None = None,
    writable: bool = True,
    copy: bool = False,
) -> Tensor:
    """Return a tensor on the CPU's or a CUDA device's memory, which we must trust to be there.

    `owner` is kept alive as long as any view of the memory. `shape` is logical; the memory is dense
    in `layout`, unless `strides` are given, in bytes.
    """
    address, shape, dtype = as_integer(address, "address"), as_shape(shape), as_dtype(dtype)
    named = as_layout(layout, shape)
    steps = tuple(dtype.itemsize * stride for stride in dense_strides(shape, named.order))
    if strides is not None:
        steps = as_integers(strides, "strides")
    if len(steps) != len(shape):
        raise ShapeError(f"shape {shape} needs {len(shape)} strides, not {steps}.")
    reach = span(shape, steps, 8)
    start, nbytes = address + reach.low, reach.size - 1 + dtype.itemsize
    array: Any
    if reach.size == 0:
        array = np.empty(shape, dtype)
        array.flags.writeable = writable
    elif start <= 0 or start + nbytes >= 1 << 63:
        raise ArgumentError(
            f"{address:#x} is not the address of shape {shape} with strides {steps}."
        )
    elif as_device(device).is_gpu:
        cuda = as_cuda_device(as_device(device), "from_pointer")
        # A kernel that faults would spoil the context for every library in the process.
        if (index := cuda.index_of_address(address)) != cuda.index:
            raise DeviceError(f"{address:#x} is on cuda:{index}, not {cuda}.")
        array = borrow(cuda, address, dtype, shape, steps, owner, writable)
    else:
        memory = np.asarray(Lease(start, nbytes, owner, writable))
        array = np.ndarray(shape, dtype, memory, -reach.low, steps)
    tensor = asarray(array, device=device, copy=copy or None if as_device(device).is_gpu else copy)
    return tensor if layout is None and strides is not None else conversion.relabel(tensor, named)
