"""Discrete Fourier transforms, on the CPU. Results keep the input's layout, and differentiate.

`n` or `s` is the length of the transform, to which the input is cut or padded with zeros. `norm`
says which direction divides by that length; "ortho" divides both by its square root.
"""

from collections.abc import Sequence

from stridewise.backends.registry import DeviceLike
from stridewise.core import dtypes
from stridewise.core.dtypes import DTypeLike, as_dtype
from stridewise.core.errors import ArgumentError, DTypeError, ShapeError
from stridewise.core.habits import explain_calls
from stridewise.core.shapes import Axes, as_axes, as_axis, as_integer, as_integers
from stridewise.ops.creation import arange
from stridewise.ops.elementwise import conj
from stridewise.ops.joining import roll
from stridewise.tensors.coercion import TensorLike, as_tensor
from stridewise.tensors.dispatch import apply
from stridewise.tensors.primitives.fourier import (
    Fourier,
    InverseFourier,
    InverseRealFourier,
    Norm,
    RealFourier,
)
from stridewise.tensors.replay import replayed
from stridewise.tensors.tensor import Tensor

__all__ = [
    "fft", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifftn", "ifftshift", "ihfft", "irfft",
    "irfftn", "rfft", "rfftfreq", "rfftn",
]  # fmt: skip

_OPPOSITE: dict[Norm, Norm] = {"backward": "forward", "ortho": "ortho", "forward": "backward"}


def _transform(kind: type[Fourier], x: TensorLike, n: int | None, axis: int, norm: Norm) -> Tensor:
    x = as_tensor(x)
    axis = as_axis(axis, x.ndim)
    if n is None:
        n = 2 * (x.shape[axis] - 1) if kind is InverseRealFourier else x.shape[axis]
    if as_integer(n, "n") < 1:
        raise ShapeError(
            f"{kind.name}: cannot transform {n} points along axis {axis} of {x.shape}."
        )
    return apply(kind(int(n), axis, _checked(norm)), x)


def _checked(norm: Norm | None) -> Norm:
    if norm is not None and norm not in tuple(_OPPOSITE):
        raise ArgumentError(f"norm must be one of {list(_OPPOSITE)}, not {norm!r}.")
    return norm or "backward"


def _transform_axes(
    each: type[Fourier],
    last: type[Fourier],
    x: TensorLike,
    s: Sequence[int] | None,
    axes: Axes,
    norm: Norm,
) -> Tensor:
    x = as_tensor(x)
    lengths = None if s is None else as_integers(s, "s")
    axes = as_axes(range(-len(lengths), 0) if axes is None and lengths else axes, x.ndim)
    if not axes or (lengths is not None and len(lengths) != len(axes)):
        raise ShapeError(f"cannot transform the axes {axes} of shape {x.shape} with s={s}.")
    steps = [
        (last if i == len(axes) - 1 else each, lengths[i] if lengths else None, axis)
        for i, axis in enumerate(axes)
    ]
    # The step that is real at one end must stand at that end.
    for kind, n, axis in steps if last is InverseRealFourier else reversed(steps):
        x = _transform(kind, x, x.shape[axis] if n == -1 else n, axis, norm)
    return x


@replayed
def fft(x: TensorLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """Return the transform along an axis."""
    return _transform(Fourier, x, n, axis, norm)


@replayed
def ifft(x: TensorLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """Return the inverse of `fft`."""
    return _transform(InverseFourier, x, n, axis, norm)


@replayed
def rfft(x: TensorLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """Return the first `n // 2 + 1` frequencies of a real signal; the others mirror them."""
    return _transform(RealFourier, x, n, axis, norm)


@replayed
def irfft(
    x: TensorLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward"
) -> Tensor:
    """Return the inverse of `rfft`. A signal of odd length needs `n`."""
    return _transform(InverseRealFourier, x, n, axis, norm)


def hfft(x: TensorLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """Return the real transform of a Hermitian signal, given its first half."""
    return irfft(conj(x), n, axis, _OPPOSITE[_checked(norm)])


def ihfft(
    x: TensorLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward"
) -> Tensor:
    """Return the inverse of `hfft`."""
    return conj(rfft(x, n, axis, _OPPOSITE[_checked(norm)]))


@replayed
def fftn(
    x: TensorLike, /, s: Sequence[int] | None = None, axes: Axes = None, norm: Norm = "backward"
) -> Tensor:
    """Return the transform along several axes, by default all."""
    return _transform_axes(Fourier, Fourier, x, s, axes, norm)


@replayed
def ifftn(
    x: TensorLike, /, s: Sequence[int] | None = None, axes: Axes = None, norm: Norm = "backward"
) -> Tensor:
    """Return the inverse of `fftn`."""
    return _transform_axes(InverseFourier, InverseFourier, x, s, axes, norm)


@replayed
def rfftn(
    x: TensorLike, /, s: Sequence[int] | None = None, axes: Axes = None, norm: Norm = "backward"
) -> Tensor:
    """Return `rfft` along the last of the axes, and `fft` along the others."""
    return _transform_axes(Fourier, RealFourier, x, s, axes, norm)


@replayed
def irfftn(
    x: TensorLike, /, s: Sequence[int] | None = None, axes: Axes = None, norm: Norm = "backward"
) -> Tensor:
    """Return the inverse of `rfftn`."""
    return _transform_axes(InverseFourier, InverseRealFourier, x, s, axes, norm)


def fftfreq(
    n: int, /, d: float = 1.0, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> Tensor:
    """Return the frequency of each result of `fft`, for `n` samples that lie `d` apart."""
    return _frequencies(ifftshift(arange(as_integer(n, "n")) - n // 2), n, d, dtype).to(device)


def rfftfreq(
    n: int, /, d: float = 1.0, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> Tensor:
    """Return the frequency of each result of `rfft`, for `n` samples that lie `d` apart."""
    return _frequencies(arange(as_integer(n, "n") // 2 + 1), n, d, dtype).to(device)


def _frequencies(cycles: Tensor, n: int, d: float, dtype: DTypeLike | None) -> Tensor:
    dtype = dtypes.float32 if dtype is None else as_dtype(dtype)
    if dtypes.kind(dtype) != "f":
        raise DTypeError(f"frequencies are real floating-point numbers, not {dtype}.")
    if n < 1 or d == 0:
        raise ArgumentError(f"{n} samples that lie {d} apart have no frequencies.")
    return (cycles.to(dtype=dtypes.float64) / (n * d)).to(dtype=dtype)


def fftshift(x: TensorLike, /, axes: Axes = None) -> Tensor:
    """Move the frequency zero to the middle of some axes, by default all."""
    return _roll_halfway(as_tensor(x), axes, 1)


def ifftshift(x: TensorLike, /, axes: Axes = None) -> Tensor:
    """Return the inverse of `fftshift`."""
    return _roll_halfway(as_tensor(x), axes, -1)


def _roll_halfway(x: Tensor, axes: Axes, direction: int) -> Tensor:
    axes = as_axes(axes, x.ndim)
    return roll(x, [x.shape[axis] // 2 * direction for axis in axes], axes)


explain_calls(globals())
