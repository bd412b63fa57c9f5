"""Integers: a product or convolution of two dequantised tensors becomes one of their codes.

Its sums are scaled afterwards. That, and whatever adds, activates and quantises next, is
elementwise, and so becomes its epilogue. Max pooling too is done on codes, and so is a matrix
product of floats and a dequantised weight.
"""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from stridewise.backends.buffer import Buffer
from stridewise.core.dtypes import DType, NDArray, arithmetic_dtype, float32, int32
from stridewise.core.layout import row_major
from stridewise.core.strides import dense_strides
from stridewise.plans.operands import Operand
from stridewise.tensors.primitive import Computation
from stridewise.tensors.primitives.arithmetic import add, multiply, subtract
from stridewise.tensors.primitives.convolution import Conv2d
from stridewise.tensors.primitives.copies import Copy
from stridewise.tensors.primitives.integer_products import (
    MOST_TERMS,
    IntegerConv2d,
    IntegerMatMul,
    MatMulByCodes,
    are_codes,
)
from stridewise.tensors.primitives.pooling import MaxPool
from stridewise.tensors.primitives.products import Linear, MatMul
from stridewise.transforms.compiler.composition import compose
from stridewise.transforms.compiler.graph import Graph, Memory, Role, Step, Uses


class _Quantized(NamedTuple):
    """The numbers `(codes - zero) * scale`. The last two have size 1 along the axes of a sum."""

    codes: Operand
    zero: Operand | None
    scale: Operand


def compute_on_codes(graph: Graph) -> None:
    """Replace each such step. What dequantised its operands may then be dead."""
    # A pool goes first, since what it leaves is dequantised again, perhaps for a convolution.
    for kinds, rewrite in (
        ((MaxPool,), _Rewriter.pool),
        ((Conv2d, Linear, MatMul), _Rewriter.product),
        ((Linear, MatMul), _Rewriter.product_by_weight),
    ):
        uses, steps = Uses(graph.steps), []
        for position, step in enumerate(graph.steps):
            suits = type(step.primitive) in kinds and arithmetic_dtype(step.out.dtype) == float32
            if suits and step.out.size and not step.forms[0].device.is_gpu:
                steps += rewrite(_Rewriter(graph, uses, position)) or [step]
            else:
                steps.append(step)
        graph.steps = steps


class _Rewriter:
    """One step, and the way back from its operands. Its rewrites give no steps if they cannot."""

    def __init__(self, graph: Graph, uses: Uses, position: int) -> None:
        self._graph, self._uses, self._position = graph, uses, position
        self._step, self._steps = graph.steps[position], list[Step]()

    def pool(self) -> list[Step]:
        """Return steps that dequantise the largest codes, which a positive scale keeps largest."""
        pool, (x,) = self._step.primitive, self._step.reads
        assert isinstance(pool, MaxPool)
        source = self._quantized(x, range(2, 4))
        scale = self._values(source.scale) if source else None
        if not source or scale is None or not np.all((scale > 0) & (scale < np.inf)):
            return []
        if not all(reach.taps for reaches in pool.reaches(*x.shape[2:]) for reach in reaches):
            return []  # an empty window gives -inf, which has no code
        codes = self._add(pool, self._temporary(source.codes.dtype), source.codes)
        steps = self._add(Copy(self._step.forms[0]), self._temporary(float32), codes)
        steps = self._add(subtract, self._temporary(float32), steps, self._zero_of(source))
        self._add(multiply, self._step.out, steps, source.scale)
        return self._steps

    def product(self) -> list[Step]:
        """Return steps that multiply codes, and then scale the sums."""
        primitive, (x, weight, *biases) = self._step.primitive, self._step.reads
        integer: Computation = IntegerMatMul()
        if isinstance(primitive, Conv2d):
            integer, depth = IntegerConv2d(primitive.options), prod(weight.shape[1:])
            a, b = self._quantized(x, range(4)), self._quantized(weight, range(1, 4))
            b = b and b._replace(scale=b.scale.without([3]))
            biases = [bias.arranged("o -> o y x") for bias in biases]
        else:
            weight = weight.permuted(1, 0) if isinstance(primitive, Linear) else weight
            a, b, depth = self._quantized(x, [-1]), self._quantized(weight, [-2]), x.shape[-1]
        if not (a and b and 0 < depth <= MOST_TERMS):
            return []
        zeros = [self._zero_of(a), b.zero] if b.zero else [a.zero]
        y = self._add(integer, self._temporary(int32), a.codes, b.codes, *filter(None, zeros))
        return self._finish(y, [a.scale, b.scale], biases)

    def product_by_weight(self) -> list[Step]:
        """Return steps that multiply floats by a matrix of codes, and then scale the sums."""
        a, b, *biases = self._step.reads
        b = b.permuted(1, 0) if isinstance(self._step.primitive, Linear) else b
        if len(b.shape) != 2 or not a.size:
            return []
        for is_left in (False, True) if len(a.shape) == 2 else (False,):
            x, weight = (b.permuted(1, 0), a.permuted(1, 0)) if is_left else (a, b)
            if weight.dtype.itemsize == 2:  # a scale of 16 bits; the numbers need not be rounded
                (weight,) = self._inputs(weight, Copy, weight.dtype) or [weight]
            if found := self._quantized(weight, [0]):
                sums, (codes, zero, scale) = self._temporary(float32), found
                out, scale = (y.permuted(1, 0) if is_left else y for y in (sums, scale))
                self._add(MatMulByCodes(), out, x, codes, *([zero.without([0])] if zero else []))
                return self._finish(sums, [scale], biases)
        return []

    def _finish(self, y: Operand, scales: list[Operand], biases: list[Operand]) -> list[Step]:
        rest = [*((multiply, x) for x in scales), *((add, x) for x in biases)]
        for operation, operand in rest[:-1]:
            y = self._add(operation, self._temporary(float32), y, operand)
        operation, operand = rest[-1]
        self._add(operation, self._step.out, y, operand)
        return self._steps

    def _zero_of(self, x: _Quantized) -> Operand:
        return x.zero or self._constant(np.zeros((), x.codes.dtype))

    def _quantized(self, x: Operand, depth: Sequence[int]) -> _Quantized | None:
        """Return what `dequantize` made `x` from, if its scales and zero points suit a sum."""
        scaled = self._inputs(self._before_copies(x), multiply)
        centred = scaled and self._inputs(scaled[0], subtract)
        if not (scaled and centred):
            return None
        (codes, zero), scale = map(self._before_copies, centred), scaled[1]
        varies = any(x.strides[axis] for x in (zero, scale) for axis in depth)
        if varies or not are_codes(codes.dtype) or scale.dtype != float32:
            return None
        for axis in depth:
            zero, scale = zero.sliced(axis, 0, 1), scale.sliced(axis, 0, 1)
        if (values := self._values(zero)) is None:
            return _Quantized(codes, zero, scale) if zero.dtype == codes.dtype else None
        limits = np.iinfo(codes.dtype)
        if not np.isin(values, range(limits.min, limits.max + 1)).all():
            return None
        known = self._constant(values.astype(codes.dtype)) if values.any() else None
        return _Quantized(codes, known, scale)

    def _inputs(
        self, x: Operand, kind: Computation | type[Computation], dtype: DType = float32
    ) -> list[Operand] | None:
        """Return the views from which one elementwise step made `x` of `dtype`, and would again."""
        writers = self._uses.writers[x.slot]
        is_value = x.slot >= 0 and self._graph.memory[x.slot].role is Role.TEMPORARY
        if not (is_value and len(writers) == 1 and x.dtype == dtype):
            return None
        step = self._graph.steps[writers[0]]
        if kind not in (step.primitive, type(step.primitive)):
            return None
        if not self._uses.unchanged(step.reads, writers[0], self._position + 1):
            return None
        return compose(x, step.out, [read.broadcast(step.out.shape) for read in step.reads])

    def _before_copies(self, x: Operand) -> Operand:
        while source := self._inputs(x, Copy):
            (x,) = source
        return x

    def _values(self, x: Operand) -> NDArray | None:
        """Return the values of a constant, once each where it repeats them."""
        constant = self._graph.memory[x.slot].constant
        if constant is None or self._uses.writers[x.slot]:
            return None
        shape = [size if stride else 1 for size, stride in zip(x.shape, x.strides, strict=True)]
        strides = [stride * x.dtype.itemsize for stride in x.strides]
        return np.ndarray(shape, x.dtype, constant.memory, x.offset, strides)

    def _constant(self, values: NDArray) -> Operand:
        buffer = Buffer(values.flatten().view(np.uint8))
        slot = self._graph.add(Memory(Role.CONSTANT, values.nbytes, buffer))
        return Operand(slot, values.dtype, values.shape, dense_strides(values.shape))

    def _temporary(self, dtype: DType) -> Operand:
        out = self._step.out
        slot = self._graph.add(Memory(Role.TEMPORARY, out.size * dtype.itemsize))
        return Operand(slot, dtype, out.shape, dense_strides(out.shape, out.order))

    def _add(self, primitive: Computation, out: Operand, *reads: Operand) -> Operand:
        like = self._step.forms[0]
        forms = [like.fresh(x.shape, x.dtype, row_major(len(x.shape))) for x in (out, *reads)]
        self._steps.append(Step(primitive, out, reads, forms))
        return out
