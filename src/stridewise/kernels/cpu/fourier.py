"""Fourier transforms by Stockham's algorithm, of a line in each lane, so that no pass shuffles."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stridewise.core.dtypes import complex64, float32, uint64
from stridewise.ir.arrays import Array, workspace
from stridewise.ir.builder import Builder
from stridewise.ir.values import F32, U64, Value, constant, lesser, multiply_add, select, shuffle
from stridewise.kernels.cpu.lines import each_vector, problems_last
from stridewise.plans.algebra import RADICES, Spectrum, radices_of
from stridewise.plans.plan import Plan

_COST = 8


class _Complex(NamedTuple):
    real: Value
    imag: Value

    def plus(self, other: _Complex) -> _Complex:
        return _Complex(self.real + other.real, self.imag + other.imag)

    def minus(self, other: _Complex) -> _Complex:
        return _Complex(self.real - other.real, self.imag - other.imag)

    def plus_scaled(self, other: _Complex, factor: float) -> _Complex:
        return _Complex(*(multiply_add(b, factor, a) for a, b in zip(self, other, strict=True)))

    def times(self, other: _Complex) -> _Complex:
        real = multiply_add(self.real, other.real, -(self.imag * other.imag))
        return _Complex(real, multiply_add(self.real, other.imag, self.imag * other.real))

    def turned(self) -> _Complex:
        """Return it times -i."""
        return _Complex(self.imag, -self.real)


def _butterfly(x: Sequence[_Complex]) -> list[_Complex]:
    """Return the transform of 2 or 4 points, or of an odd number."""
    count = len(x)
    if count == 2:
        return [x[0].plus(x[1]), x[0].minus(x[1])]
    if count == 4:
        (a, b), (c, d) = _butterfly(x[::2]), _butterfly(x[1::2])
        return [a.plus(c), b.plus(d.turned()), a.minus(c), b.minus(d.turned())]
    # Points that mirror each other share their cosines, and so do results.
    half = range(1, (count + 1) // 2)
    results = [x[0]] * count
    for j in half:
        results[0] = results[0].plus(x[j].plus(x[-j]))
        even, odd = x[0], _Complex(*[constant(-0.0, x[0].real.type)] * 2)
        for i in half:
            angle = 2 * math.pi * i * j / count
            even = even.plus_scaled(x[i].plus(x[-i]), math.cos(angle))
            odd = odd.plus_scaled(x[i].minus(x[-i]), math.sin(angle))
        results[j], results[-j] = even.plus(odd.turned()), even.minus(odd.turned())
    return results


class _Points(NamedTuple):
    """Scratch memory (point, part, lane)."""

    array: Array
    lanes: int

    def get(self, i: Value) -> _Complex:
        return _Complex(*(self.array.load((i, part, 0), self.lanes) for part in range(2)))

    def put(self, i: Value, number: Sequence[Value]) -> None:
        for part, value in enumerate(number):
            self.array.store((i, part, 0), value)


def _load(x: Array, i: Value, lanes: int) -> _Complex:
    """Read real numbers, or complex ones that are seen as 64 bits."""
    loaded = x.load((i, 0), lanes)
    if loaded.type.kind == "f":
        return _Complex(loaded, constant(0, loaded.type))
    parts = Value("bitcast", F32.vector(2 * lanes), (loaded,))
    return _Complex(*(shuffle([parts], range(part, 2 * lanes, 2)) for part in range(2)))


def _store(out: Array, i: Value, real: Value, imag: Value) -> None:
    if out.dtype == uint64:
        lanes = real.lanes
        pairs = shuffle([real, imag], [lane + part for lane in range(lanes) for part in (0, lanes)])
        real = Value("bitcast", U64.vector(lanes), (pairs,))
    out.store((i, 0), real)


def _pass(
    k: Builder, source: _Points, goal: _Points, roots: Array, radix: int, stride: Value
) -> None:
    """Split each of `stride` interleaved transforms into `radix` shorter ones."""
    spacing = roots.shape[0] // radix
    with k.loop(spacing, step=stride) as start:
        twiddles = [_Complex(roots[start * j, 0], roots[start * j, 1]) for j in range(1, radix)]
        with k.loop(stride) as i:
            first, *others = _butterfly([source.get(start + j * spacing + i) for j in range(radix)])
            for j, result in enumerate([first, *map(_Complex.times, others, twiddles)]):
                goal.put(start * radix + j * stride + i, result)


def fourier(
    k: Builder,
    out: Array,
    x: Array,
    roots: Array,
    radices: Array,
    passes: Value,
    scale: Array,
    *,
    lanes: int,
    is_inverse: bool,
) -> None:
    """Emit a `Spectrum` of (*outer, point, line). Exchanging the parts of numbers inverts it."""
    length, order, is_mirrored = roots.shape[0], -1 if is_inverse else 1, out.dtype != uint64
    scratch = workspace(k, float32).with_strides(2 * lanes, lanes, 1)

    def points(turn: Value) -> _Points:
        return _Points(scratch.starting_at((turn & 1) * length), lanes)

    with each_vector(k, [out, x], 1, lanes) as (results, given):
        first = _Points(scratch, lanes)
        present = lesser(x.shape[-2], length // 2 + 1 if is_mirrored else length)
        with k.loop(length, start=present) as i:
            first.put(i, [constant(0, F32.vector(lanes))] * 2)
        with k.loop(present) as i:
            real, imag = _load(given, i, lanes)
            if is_mirrored:
                mirror = select(i.equals(0), i, length - i)
                imag = select(mirror.equals(i), 0, imag)
                first.put(mirror, (real, -imag)[::order])
            first.put(i, (real, imag)[::order])

        stride = k.variable(1)
        with k.loop(passes) as turn:
            for radix in RADICES:
                with k.when(radices[turn].equals(radix)):
                    _pass(k, points(turn), points(turn + 1), roots, radix, stride.value)
            stride.value *= radices[turn]

        factor = scale[0]
        with k.loop(out.shape[-2]) as i:
            _store(results, i, *(part * factor for part in points(passes).get(i)[::order]))


def launch_spectrum(plan: Plan, op: Spectrum) -> None:
    """Launch it."""
    operands = [x._replace(dtype=uint64) if x.dtype == complex64 else x for x in (op.out, op.x)]
    (out, x), lanes = problems_last(operands, len(op.x.shape) - 1, plan.target.lanes(float32))
    angles = np.arange(op.length) * (-2 * math.pi / op.length)
    roots = np.stack([np.cos(angles), np.sin(angles)], 1).round(12)  # so zeros are exact
    radices = radices_of(op.length) or []
    plan.launch(
        fourier,
        *(out, x, plan.table(roots, float32), plan.table([*radices, 1]), len(radices)),
        plan.table([op.scale], float32),
        work=_COST * out.size,
        lanes=lanes,
        is_inverse=op.is_inverse,
    )
