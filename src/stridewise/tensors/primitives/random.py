"""Random numbers as a pure function of a key, a counter and each element's logical position."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stridewise.core.dtypes import DType, NDArray, float32, uint32, uint64
from stridewise.ir.values import Value
from stridewise.plans.maps import plan_map
from stridewise.plans.operands import Operand, positions
from stridewise.plans.plan import Plan
from stridewise.tensors.form import Form
from stridewise.tensors.primitive import Computation
from stridewise.tensors.primitives.formulas import ARRAYS, VALUES

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_KEY_PARITY = 0x1BD11BDA
_COST = 16
# NumPy takes a hundred calls for even one number, so a repeated draw of a few gets a kernel too.
_FEW, _STARTING_WORK = 256, 1 << 14


def threefry(m: Any, key: Any, counter: Any) -> tuple[Any, Any]:
    """Return the two words of Threefry-2x32, with 20 rounds, for a 64-bit key and counter."""
    keys = [m.astype(key & 0xFFFFFFFF, uint32), m.astype(key >> 32, uint32)]
    keys.append(keys[0] ^ keys[1] ^ _KEY_PARITY)
    a = m.astype(counter & 0xFFFFFFFF, uint32) + keys[0]
    b = m.astype(counter >> 32, uint32) + keys[1]
    for group in range(1, 6):
        for bits in _ROTATIONS[(group - 1) % 2]:
            a = a + b
            b = ((b << bits) | (b >> (32 - bits))) ^ a
        a, b = a + keys[group % 3], b + keys[(group + 1) % 3] + group
    return a, b


def raw_bits(m: Any, a: Any, b: Any, dtype: DType) -> Any:
    """Return all 64 bits."""
    return (m.astype(b, uint64) << 32) | m.astype(a, uint64)


def below(m: Any, a: Any, b: Any, dtype: DType, count: Any) -> Any:
    """Return `raw_bits % count`, for a count up to 2^32, by divisions of short numbers."""
    rest = 0
    for word in (b, a):
        digits = m.astype(word, uint64) + rest * (1 << 32)
        rest = digits - digits // count * count
    return rest


def unit_uniform(m: Any, a: Any, b: Any, dtype: DType) -> Any:
    """Return a multiple of 2^-24, or of 2^-53 for float64, from 0 up to but without 1."""
    if dtype == float32:
        return m.astype(b >> 8, dtype) * 2.0**-24
    return m.astype(raw_bits(m, a, b, dtype) >> 11, dtype) * 2.0**-53


def standard_normal(m: Any, a: Any, b: Any, dtype: DType) -> Any:
    """Return a normal deviate, by the Box-Muller transform. Its tails end at 6.7."""
    radius = m.sqrt(-2 * m.log((m.astype(a, dtype) + 0.5) * 2.0**-32))
    return radius * m.cos(m.astype(b, dtype) * (2 * math.pi * 2.0**-32))


@dataclass(frozen=True)
class _Sampler:
    distribution: Callable[..., Any]
    dtype: DType

    def sample(self, m: Any, position: Any, key: Any, counter: Any, *options: Any) -> Any:
        return self.distribution(m, *threefry(m, key, counter + position), self.dtype, *options)

    def __call__(self, *inputs: Value) -> Any:
        return self.sample(VALUES, *inputs)


@dataclass(frozen=True)
class Draw(Computation):
    """A tensor of `form` from one of the distributions above, given uint64 scalars."""

    name = "random"
    is_composite = True
    distribution: Callable[..., Any]
    form: Form

    def result(self, key: Form, counter: Form, *options: Form) -> Form:
        return self.form

    def operand_dtypes(self, result: Form, *inputs: Form) -> Sequence[DType]:
        return [uint64] * len(inputs)

    def reference(self, key: NDArray, counter: NDArray, *options: NDArray) -> Any:
        sampler = _Sampler(self.distribution, self.form.dtype)
        numbering = np.arange(self.form.size, dtype=uint64)
        return sampler.sample(ARRAYS, numbering, key.reshape(1), counter, *options).reshape(
            self.form.shape
        )

    def plan(
        self, plan: Plan, out: Operand, key: Operand, counter: Operand, *options: Operand
    ) -> None:
        sampler = _Sampler(self.distribution, out.dtype)
        inputs = [positions(out.shape), key, counter, *options]
        plan_map(plan, sampler, out, inputs, [uint64] * len(inputs), _COST)

    def work(self, result: Form, *inputs: Form) -> int:
        return result.size * _COST + _STARTING_WORK * self.is_exact(result)

    def is_exact(self, result: Form, *inputs: Form) -> bool:
        return self.distribution is not standard_normal and result.size < _FEW
