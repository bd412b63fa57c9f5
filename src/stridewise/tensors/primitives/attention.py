"""Attention.

A primitive has one result. So where a gradient will be wanted, each row of the result ends with the
statistics that it needs, and a second primitive, which the tape records, leaves them off.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

import stridewise as sw
from stridewise.core import dtypes
from stridewise.core.dtypes import DType, NDArray, arithmetic_dtype
from stridewise.core.errors import DTypeError, ShapeError
from stridewise.core.layout import row_major
from stridewise.core.promotion import floating
from stridewise.core.shapes import Shape, broadcast_shapes
from stridewise.core.strides import dense_strides
from stridewise.plans import attention as operations
from stridewise.plans.maps import copied, plan_copy
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.tensors.autograd import tape
from stridewise.tensors.autograd.flows import Flow
from stridewise.tensors.calls import find_call
from stridewise.tensors.dispatch import apply
from stridewise.tensors.form import Form
from stridewise.tensors.modes import set_recording
from stridewise.tensors.primitive import Computation, Gradients, has_schedule
from stridewise.tensors.primitives.signatures import common_dtype
from stridewise.tensors.primitives.softmax import Softmax

_STATISTICS = 2


class Options(NamedTuple):
    """How pairs are scored, and which inputs follow query, key and value."""

    scale: float
    is_causal: bool
    has_mask: bool
    has_lengths: bool  # with an axis for each of the batch's, or with none
    group: int  # how many neighbouring heads of the query share one of key and value

    def batch(self, inputs: Sequence[Any]) -> Shape:
        """Return the axes that come before each matrix of the result."""
        query, *shared = (x.shape[:-2] for x in inputs[:3])
        return broadcast_shapes(query, *((*x[:-1], 1) if self.group > 1 else x for x in shared))

    def unpack(self, inputs: Sequence[Any]) -> list[Any]:
        """Return query, key, value, mask and lengths, with None for those that are absent."""
        mask = inputs[3] if self.has_mask else None
        return [*inputs[:3], mask, inputs[3 + self.has_mask] if self.has_lengths else None]


def attend(options: Options, inputs: Sequence[sw.Tensor]) -> sw.Tensor:
    """Return the attention, a block at a time where there is a schedule for that."""
    primitive = _in_blocks(options, inputs[0]._form, inputs[2].shape[-1])
    if primitive is None:
        return attend_in_steps(options, inputs)
    if not tape.is_recorded(*inputs):
        return apply(primitive, *inputs)
    with set_recording(False):
        known = apply(Attention(options, keeps_statistics=True), *inputs)
    trains_mask = options.has_mask and tape.is_recorded(inputs[3])
    return apply(KnownAttention(options, trains_mask), *inputs, known)


@lru_cache  # deciding takes as long as one token's kernel
def _in_blocks(options: Options, query: Form, columns: int) -> Attention | None:
    is_narrow = max(query.shape[-1], columns) <= operations.WIDEST_HEAD
    return Attention(options) if is_narrow and has_schedule(operations.Attention, query) else None


def attend_in_steps(options: Options, inputs: Sequence[sw.Tensor], drop: Any = None) -> sw.Tensor:
    """Return the attention from products and a softmax, whose weights `drop` may change."""
    form = find_call((Attention(options), *(x._form for x in inputs))).result
    steps = _Steps.of_tensors(options, inputs, arithmetic_dtype(form.dtype))
    weights = drop(steps.weights) if drop else steps.weights
    mixed: sw.Tensor = steps.mix(weights)
    return mixed.to(dtype=form.dtype, layout=form.layout)


class _Steps:
    """Attention with all its scores at once, for NumPy's arrays or for tensors."""

    def __init__(self, m: Any, options: Options, inputs: Sequence[Any]) -> None:
        query, key, value, mask, lengths = options.unpack(inputs)
        self._m, self._scale, self._blind = m, options.scale, None
        if options.group > 1:
            key, value = (m.repeat(x, options.group, axis=-3) for x in (key, value))
        queries, keys, rules = query.shape[-2], key.shape[-2], []
        if lengths is not None:
            lengths = lengths[..., None, None] if lengths.ndim else lengths
            filled = m.arange(keys)[None] < lengths
            key, value = m.where(filled.mT, key, 0), m.where(filled.mT, value, 0)
            rules.append(filled)
        if options.is_causal:
            lead = 0 if lengths is None else lengths - queries
            rules.append(m.arange(queries)[:, None] + lead >= m.arange(keys))
        self._query, self._key, self._value = query * options.scale, key, value
        scores = self._query @ key.mT
        if mask is not None and mask.dtype != dtypes.bool_:
            scores, mask = scores + mask, mask != -math.inf
        if mask is not None:
            rules.append(mask)
        for allowed in rules:
            scores = m.where(allowed, scores, -math.inf)
        self.scores = scores
        if mask is not None or lengths is not None:
            # The softmax of nothing but -inf is NaN, which would spread through every gradient.
            self._blind = (scores == -math.inf).all(-1, keepdims=True)
            scores = m.where(self._blind, 0, scores)
        self.weights = m.softmax(scores) if keys else scores

    @classmethod
    def of_tensors(cls, options: Options, inputs: Sequence[sw.Tensor], real: DType) -> _Steps:
        m = SimpleNamespace(
            where=sw.where,
            repeat=sw.repeat,
            arange=lambda count: sw.arange(count, device=inputs[0].device),
            softmax=lambda x: apply(Softmax(x.ndim - 1), x),
        )
        wanted = _operand_dtypes(inputs, real)
        return cls(m, options, [x.to(dtype=d) for x, d in zip(inputs, wanted, strict=True)])

    def mix(self, weights: Any) -> Any:
        return self._sighted(weights @ self._value)

    def gradients(self, grad: Any) -> list[Any]:
        """Return those of query, key, value and scores."""
        grad = self._sighted(grad)
        of_weights = grad @ self._value.mT
        of_scores = self.weights * (of_weights - (self.weights * of_weights).sum(-1, keepdims=True))
        of_query = of_scores @ self._key * self._scale
        return [of_query, of_scores.mT @ self._query, self.weights.mT @ grad, of_scores]

    def _sighted(self, rows: Any) -> Any:
        return rows if self._blind is None else self._m.where(self._blind, 0, rows)


def _softmax_of_array(scores: NDArray) -> Any:
    """Return the softmax, and as the kernels do, zeros for nothing but -inf."""
    peaks, totals = _statistics(scores)
    return np.exp(scores - peaks) / np.where(totals == 0, 1, totals)


def _statistics(scores: NDArray) -> tuple[Any, Any]:
    peaks = scores.max(-1, keepdims=True, initial=np.finfo(scores.dtype).min)
    return peaks, np.exp(scores - peaks).sum(-1, keepdims=True)


_ARRAYS = SimpleNamespace(
    where=np.where, repeat=np.repeat, arange=np.arange, softmax=_softmax_of_array
)


def _operand_dtypes(inputs: Sequence[Any], real: DType) -> list[DType]:
    """Return `real` for each input but for a mask of bools and the lengths."""
    return [real if i < 3 or dtypes.kind(x.dtype) == "f" else x.dtype for i, x in enumerate(inputs)]


@dataclass(frozen=True)
class _OfHeads(Computation):
    """A primitive whose inputs start with those of attention."""

    is_composite = True
    options: Options

    def input_names(self) -> Sequence[str]:
        return ("query", "key", "value")

    def work(self, result: Form, *inputs: Form) -> float:
        query, key, value = inputs[:3]
        pairs = math.prod(query.shape[:-1]) * key.shape[-2]
        return pairs * (key.shape[-1] + value.shape[-1])

    def _heads(self, plan: Plan, inputs: Sequence[Operand], real: DType) -> Any:
        """Return the inputs over the whole batch, whose last axis is split if it has groups."""
        *factors, mask, lengths = self.options.unpack(inputs)
        query, key, value = (
            x if arithmetic_dtype(x.dtype) == real else copied(plan, x, real) for x in factors
        )
        batch = self.options.batch(inputs)
        query = self._grouped(query.broadcast(batch + query.shape[-2:]))
        if self.options.group > 1:
            key, value = (x.split(len(x.shape) - 3, x.shape[-3], 1) for x in (key, value))
        key, value = (x.broadcast(query.shape[:-2] + x.shape[-2:]) for x in (key, value))
        if mask:
            mask = self._grouped(mask.broadcast((*batch, query.shape[-2], key.shape[-2])))
        if lengths:
            strides = lengths.broadcast(batch).strides
            lengths = self._grouped(lengths.view((*batch, 1, 1), (*strides, 0, 0)))
        return operations.Heads(query, key, value, mask, lengths)

    def _grouped(self, x: Operand) -> Operand:
        if self.options.group == 1:
            return x
        group = min(self.options.group, x.shape[-3])
        return x.split(len(x.shape) - 3, x.shape[-3] // group, group)


@dataclass(frozen=True)
class Attention(_OfHeads):
    """Attention for operands whose batches broadcast."""

    name = "attention"
    keeps_statistics: bool = False

    def result(self, *inputs: Form) -> Form:
        (query, key, value), (mask, lengths) = inputs[:3], self.options.unpack(inputs)[3:]
        dtype = floating(common_dtype([x.dtype for x in inputs[:3]], "biuf"))
        rows = (*self.options.batch(inputs), query.shape[-2])
        if mask:
            _check_broadcasts("attn_mask", mask.shape, (*rows, key.shape[-2]))
            if dtypes.kind(mask.dtype) not in "bf":
                raise DTypeError(f"attn_mask must hold bool or floats, not {mask}.")
        if lengths:
            _check_broadcasts("key_length", lengths.shape, rows[:-1])
        shape, layout = (*rows, value.shape[-1]), row_major(len(rows) + 1)
        if self.keeps_statistics:
            return query.fresh((*rows, shape[-1] + _STATISTICS), arithmetic_dtype(dtype), layout)
        return query.fresh(shape, dtype, query.layout if query.ndim == len(shape) else layout)

    def operand_dtypes(self, result: Form, *inputs: Form) -> Sequence[DType]:
        return _operand_dtypes(inputs, result.dtype)

    def reference(self, *inputs: NDArray) -> Any:
        steps = _Steps(_ARRAYS, self.options, inputs)
        mixed = steps.mix(steps.weights)
        if not self.keeps_statistics:
            return mixed
        columns = (np.broadcast_to(x, (*mixed.shape[:-1], 1)) for x in _statistics(steps.scores))
        return np.concat([mixed, *columns], -1)

    def plan(self, plan: Plan, out: Operand, *inputs: Operand) -> None:
        heads = self._heads(plan, inputs, arithmetic_dtype(out.dtype))
        out = self._grouped(out)
        mixed, statistics = _parted(out) if self.keeps_statistics else (out, None)
        plan.add(operations.Attention(mixed, statistics, heads, *self.options[:2]))


def _check_broadcasts(name: str, shape: Shape, goal: Shape) -> None:
    sizes = zip(shape[::-1], goal[::-1], strict=False)
    if len(shape) > len(goal) or any(size not in (1, wanted) for size, wanted in sizes):
        raise ShapeError(f"{name} {shape} does not broadcast to {goal}.")


def _parted(known: Operand) -> tuple[Operand, Operand]:
    """Return the result and the statistics."""
    columns = known.shape[-1] - _STATISTICS
    return known.sliced(-1, 0, columns), known.sliced(-1, columns, columns + _STATISTICS)


@dataclass(frozen=True)
class KnownAttention(_OfHeads):
    """Attention whose last input is its result with the statistics, which stay for the gradient."""

    name, is_composite = "attention", False
    trains_mask: bool

    def result(self, *inputs: Form) -> Form:
        return Attention(self.options).result(*inputs[:-1])

    def work(self, result: Form, *inputs: Form) -> float:
        return result.size

    def operand_dtypes(self, result: Form, *inputs: Form) -> Sequence[DType]:
        return [x.dtype for x in inputs]

    def reference(self, *inputs: NDArray) -> Any:
        return inputs[-1][..., :-_STATISTICS]

    def plan(self, plan: Plan, out: Operand, *inputs: Operand) -> None:
        plan_copy(plan, out, _parted(inputs[-1])[0])

    def gradients(self, *forms: Form) -> Gradients:
        primitive = AttentionGradient(self.options, self.trains_mask)
        shapes = primitive.shapes(forms)

        def rule(
            grad: sw.Tensor, query: sw.Tensor, key: sw.Tensor, value: sw.Tensor, *more: sw.Tensor
        ) -> list[Flow | sw.Tensor]:
            inputs, known = (query, key, value, *more[:-1]), more[-1]
            if tape.is_recorded(grad, *inputs):
                steps = _Steps.of_tensors(self.options, inputs, known.dtype)
                found = steps.gradients(grad.to(dtype=known.dtype))[: len(shapes)]
            else:
                joined = apply(primitive, *inputs, known, grad)
                found = [joined[span].reshape(shape) for span, shape in _spans(shapes)]
            if self.options.group > 1:
                found[1:3] = (_sum_of_groups(x, self.options.group) for x in found[1:3])
            # Copied into leaves, all three would be held twice.
            return [*(Flow(x, is_own=True) for x in found[:3]), *found[3:]]

        return rule


def _sum_of_groups(x: sw.Tensor, group: int) -> sw.Tensor:
    *batch, heads, rows, columns = x.shape
    return x.reshape((*batch, heads // group, group, rows, columns)).sum(-3)


def _spans(shapes: Sequence[Shape]) -> list[tuple[slice, Shape]]:
    """Return where tensors of some shapes lie, end to end."""
    stops = [*accumulate(map(math.prod, shapes))]
    return [*zip(map(slice, [0, *stops], stops), shapes, strict=True)]


@dataclass(frozen=True)
class AttentionGradient(_OfHeads):
    """The gradients, end to end, from the inputs of `KnownAttention` and its result's gradient."""

    name = "attention_gradient"
    trains_mask: bool

    def shapes(self, inputs: Sequence[Any]) -> list[Shape]:
        """Return those of the gradients. Only the mask's is summed over a batch that repeats it."""
        shapes = [self.options.batch(inputs) + x.shape[-2:] for x in inputs[:3]]
        if self.trains_mask:
            mask = (1,) * (len(shapes[0]) - len(inputs[3].shape)) + inputs[3].shape
            shapes.append((*mask[:-1], inputs[1].shape[-2]))
        return shapes

    def result(self, *inputs: Form) -> Form:
        return inputs[-2].fresh((sum(map(math.prod, self.shapes(inputs))),), layout=row_major(1))

    def operand_dtypes(self, result: Form, *inputs: Form) -> Sequence[DType]:
        return _operand_dtypes(inputs, result.dtype)

    def reference(self, *inputs: NDArray) -> Any:
        gradients = _Steps(_ARRAYS, self.options, inputs).gradients(inputs[-1])
        summed = (
            x.sum(tuple(axis for axis, size in enumerate(shape) if size == 1))
            for x, shape in zip(gradients, self.shapes(inputs), strict=False)
        )
        return np.concat([*summed], axis=None)

    def plan(self, plan: Plan, out: Operand, *inputs: Operand) -> None:
        of_query, of_key, of_value, *of_mask = (
            self._grouped(out.sliced(0, span.start, span.stop).view(shape, dense_strides(shape)))
            for span, shape in _spans(self.shapes(inputs))
        )
        known, grad = map(self._grouped, inputs[-2:])
        heads = self._heads(plan, inputs, out.dtype)
        gradients = of_query, of_key, of_value, of_mask[0] if of_mask else None
        plan.add(
            operations.AttentionGradient(
                *gradients, grad, *_parted(known), heads, *self.options[:2]
            )
        )
