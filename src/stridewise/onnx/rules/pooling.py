"""Pooling, over windows or over whole images, and its undoing."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Literal

import stridewise as sw
from stridewise.core.errors import ArgumentError, ShapeError, UnsupportedError
from stridewise.core.windows import Window
from stridewise.nn.functional.arguments import widened
from stridewise.nn.functional.ranks import pool_signals, pool_volumes
from stridewise.onnx.registry import Ints, rule
from stridewise.onnx.rules.windows import POINT, AutoPad, Sizes, windows_over
from stridewise.tensors.dispatch import apply
from stridewise.tensors.primitives.pooling import AveragePool, MaxPool, MaxPoolPositions, Pool
from stridewise.tensors.tensor import Tensor


@rule("MaxPool")
def max_pool(
    x: Tensor,
    *,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    dilations: Sizes = None,
    kernel_shape: Sequence[int],
    pads: Sizes = None,
    storage_order: Literal[0, 1] = 0,
    strides: Sizes = None,
    output_count: int,
) -> Tensor | tuple[Tensor, Tensor]:
    windows = windows_over(x.shape[2:], kernel_shape, strides, pads, dilations, auto_pad, ceil_mode)
    maxima = _pooled(MaxPool, x, windows)
    if output_count == 1:
        return maxima
    positions, lengths = _positions(x.detach(), windows), x.shape[2:]
    if storage_order:
        row_major = positions
        positions = sw.zeros_like(row_major)
        for axis, length in enumerate(lengths):
            positions += row_major // prod(lengths[axis + 1 :]) % length * prod(lengths[:axis])
    images = sw.arange(prod(x.shape[:2]), device=x.device).reshape(
        *x.shape[:2], *[1] * len(lengths)
    )
    return maxima, positions + images * prod(lengths)


def _positions(x: Tensor, windows: Sequence[Window]) -> Tensor:
    """Return where in its own image, row-major, the first maximum of each window is."""
    if len(windows) < 3:
        return _pooled(MaxPoolPositions, x, windows)
    slices, (depth, rows, columns) = sw.flatten(x, 1, 2), windows
    in_slices = apply(MaxPoolPositions(rows, columns), slices)
    stacked = (*x.shape[:3], prod(in_slices.shape[2:]))
    maxima = apply(MaxPool(rows, columns), slices).reshape(stacked)
    chosen = apply(MaxPoolPositions(depth, POINT), maxima) // stacked[3]
    found = sw.take_along_axis(in_slices.reshape(stacked), chosen, axis=2)
    return (chosen * prod(x.shape[3:]) + found).reshape(*chosen.shape[:3], *in_slices.shape[2:])


@rule("AveragePool")
def average_pool(
    x: Tensor,
    *,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Sizes = None,
    kernel_shape: Sequence[int],
    pads: Sizes = None,
    strides: Sizes = None,
) -> Tensor:
    windows = windows_over(x.shape[2:], kernel_shape, strides, pads, dilations, auto_pad, ceil_mode)
    for window, length in zip(windows, x.shape[2:], strict=True):
        is_dilated = count_include_pad and window.dilation > 1
        if is_dilated and window.count(length) > window._replace(overhangs=False).count(length):
            raise UnsupportedError(
                "with ceil_mode, count_include_pad and dilations, ONNX's reference and ONNX "
                "Runtime differ on the divisor of a window that runs past the padding."
            )
    return _pooled(lambda a, b: AveragePool(a, b, bool(count_include_pad), None), x, windows)


@rule("LpPool")
def lp_pool(
    x: Tensor,
    *,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    dilations: Sizes = None,
    kernel_shape: Sequence[int],
    p: float = 2,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Tensor:
    windows = windows_over(x.shape[2:], kernel_shape, strides, pads, dilations, auto_pad, ceil_mode)
    sums = _pooled(lambda a, b: AveragePool(a, b, False, 1), abs(widened(x)) ** _order(p), windows)
    return (sums ** (1 / p)).to(dtype=x.dtype)


def _pooled(pool: Callable[[Window, Window], Pool], x: Tensor, windows: Sequence[Window]) -> Tensor:
    for window in windows:
        if max(window.padding) >= window.extent:
            raise UnsupportedError(
                f"pads of {window.padding} hold a whole window, which covers {window.extent}."
            )
    match windows:
        case [columns]:
            return pool_signals(pool(POINT, columns), x, "pooling")
        case [rows, columns]:
            return apply(pool(rows, columns), x)
        case [depth, rows, columns]:
            return pool_volumes(pool(depth, POINT), pool(rows, columns), x, "pooling")
    raise UnsupportedError(f"a pool has at most 3 axes after (N, C), not {len(windows)}.")


def _order(p: float) -> float:
    if not p > 0:
        raise ArgumentError(f"p must be positive, not {p}.")
    return p


@rule("GlobalAveragePool")
def global_average_pool(x: Tensor) -> Tensor:
    return x.mean(tuple(range(2, x.ndim)), keepdims=True)


@rule("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return x.max(tuple(range(2, x.ndim)), keepdims=True)


@rule("GlobalLpPool")
def global_lp_pool(x: Tensor, *, p: float = 2) -> Tensor:
    return sw.linalg.vector_norm(x, axis=tuple(range(2, x.ndim)), keepdims=True, ord=_order(p))


@rule("MaxUnpool")
def max_unpool(
    x: Tensor,
    indices: Tensor,
    output_shape: Ints | None = None,
    *,
    kernel_shape: Sequence[int],
    pads: Sizes = None,
    strides: Sizes = None,
) -> Tensor:
    axes = zip(x.shape[2:], windows_over(x.shape[2:], kernel_shape, strides, pads), strict=True)
    lengths = [(n - 1) * w.stride + w.size - sum(w.padding) for n, w in axes]
    shape = output_shape or [*x.shape[:2], *lengths]
    if indices.shape != x.shape or len(shape) != x.ndim or min(shape) < 0:
        raise ShapeError(f"values {x.shape} and indices {indices.shape} do not fill {shape}.")
    flat = sw.zeros(prod(shape), dtype=x.dtype, device=x.device)
    flat[indices] = x
    return flat.reshape(shape)
