"""Reductions and running totals. Each keeps its input's dtype."""

from collections.abc import Callable
from math import inf, prod
from typing import TypeAlias

import stridewise as sw
from stridewise.core.dtypes import kind
from stridewise.core.shapes import as_axes, as_axis
from stridewise.onnx.registry import Int, Ints, rule
from stridewise.onnx.rules.elementwise import as_computed, as_floats, div
from stridewise.tensors.tensor import Tensor

Axes: TypeAlias = tuple[int, ...]
_Reduce: TypeAlias = Callable[[Tensor, Axes, bool], Tensor]


def _reduction(name: str) -> Callable[[_Reduce], _Reduce]:
    """Return a decorator that makes a rule of a function of a tensor, axes and `keepdims`."""

    def register(reduce: _Reduce) -> _Reduce:
        @rule(name)
        def reduced(
            x: Tensor, axes: Ints | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
        ) -> Tensor:
            chosen = () if noop_with_empty_axes and not axes else as_axes(axes or None, x.ndim)
            return reduce(x, chosen, bool(keepdims)).to(dtype=x.dtype)

        return reduce

    return register


@_reduction("ReduceSum")
def total(x: Tensor, axes: Axes, keepdims: bool) -> Tensor:
    return sw.sum(x, axes, keepdims=keepdims)


@_reduction("ReduceProd")
def product(x: Tensor, axes: Axes, keepdims: bool) -> Tensor:
    return sw.prod(x, axes, keepdims=keepdims)


@_reduction("ReduceMean")
def mean(x: Tensor, axes: Axes, keepdims: bool) -> Tensor:
    if kind(x.dtype) == "f":
        return sw.mean(x, axes, keepdims=keepdims)
    sums, count = total(x, axes, keepdims), prod(x.shape[axis] for axis in axes)
    return div(sums, sw.full((), count or 1, dtype=sums.dtype, device=x.device))


@_reduction("ReduceMax")
def largest(x: Tensor, axes: Axes, keepdims: bool) -> Tensor:
    return sw.max(x, axes, keepdims=keepdims) if x.size else _extreme(-inf, x, axes, keepdims)


@_reduction("ReduceMin")
def smallest(x: Tensor, axes: Axes, keepdims: bool) -> Tensor:
    return sw.min(x, axes, keepdims=keepdims) if x.size else _extreme(inf, x, axes, keepdims)


def _extreme(infinity: float, empty: Tensor, axes: Axes, keepdims: bool) -> Tensor:
    """Return the result for no elements. As an integer, it saturates to the dtype's limit."""
    value = infinity > 0 if empty.dtype == sw.bool else infinity
    return sw.full(total(empty, axes, keepdims).shape, value, device=empty.device)


@_reduction("ReduceL1")
def sum_of_magnitudes(x: Tensor, axes: Axes, keepdims: bool) -> Tensor:
    return total(abs(x), axes, keepdims)


@_reduction("ReduceSumSquare")
def sum_of_squares(x: Tensor, axes: Axes, keepdims: bool) -> Tensor:
    return total(sw.square(as_computed(x)), axes, keepdims)


@_reduction("ReduceL2")
def length(x: Tensor, axes: Axes, keepdims: bool) -> Tensor:
    return sw.linalg.vector_norm(as_floats(x), axis=axes, keepdims=keepdims)


@_reduction("ReduceLogSum")
def log_sum(x: Tensor, axes: Axes, keepdims: bool) -> Tensor:
    return sw.log(total(as_floats(x), axes, keepdims))


@_reduction("ReduceLogSumExp")
def log_sum_exp(x: Tensor, axes: Axes, keepdims: bool) -> Tensor:
    return sw.logsumexp(as_floats(x), axes, keepdims=keepdims)


def _running(accumulate: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def running(x: Tensor, axis: Int, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
        if reverse:
            return sw.flip(running(sw.flip(x, axis), axis, exclusive=exclusive), axis)
        totals = accumulate(x, axis=axis, include_initial=bool(exclusive)).to(dtype=x.dtype)
        return sw.split(totals, [x.shape[axis]], axis)[0] if exclusive else totals

    return running


rule("CumSum", since=11)(_running(sw.cumulative_sum))
rule("CumProd", since=26)(_running(sw.cumulative_prod))


@rule("LogCumSumExp", since=29)
def log_cum_sum_exp(x: Tensor, *, axis: int = 0) -> Tensor:
    """Each pass doubles the reach. One shift for a whole row would lose its small prefixes."""
    rows = sw.moveaxis(as_computed(x), as_axis(axis, x.ndim), 0)
    for reach in (1 << doubling for doubling in range(max(len(rows) - 1, 0).bit_length())):
        rows = sw.concat([rows[:reach], sw.logaddexp(rows[:-reach], rows[reach:])])
    return sw.moveaxis(rows, 0, axis).to(dtype=x.dtype)
