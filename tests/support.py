"""Helpers for tests: random values, random placements in memory, guard bytes and comparisons."""

import math

import ml_dtypes
import numpy as np

import stridewise as sw
from stridewise.backends.buffer import Buffer

FLOATS = (sw.float16, sw.bfloat16, sw.float32, sw.float64)
SIGNED = (sw.int8, sw.int16, sw.int32, sw.int64)
UNSIGNED = (sw.uint8, sw.uint16, sw.uint32, sw.uint64)
INTEGERS = (*SIGNED, *UNSIGNED)
REAL_DTYPES = (sw.bool, *INTEGERS, *FLOATS)

# Tiny channel counts, primes, and sizes on either side of a vector or a block.
AWKWARD_SIZES = (1, 1, 2, 3, 3, 4, 5, 7, 8, 9, 13, 16, 17, 31, 33, 64, 65, 67, 129, 257)


def kind(dtype):
    """Return NumPy's letter for the kind of a dtype, with "f" for those of ml_dtypes too."""
    return "f" if "float" in dtype.name else dtype.kind


def floating(dtype):
    """Return the dtype that a function such as `exp` should give for `dtype`."""
    return dtype if kind(dtype) == "f" else sw.float32


def wide(values):
    """Return an array or a tensor as a float64 array."""
    with np.errstate(invalid="ignore"):  # signalling NaNs
        return np.asarray(values).astype(np.float64)


def pick(rng, options):
    """Return one of `options`, which `rng.choice` would turn into an array."""
    return options[rng.integers(len(options))]


def random_shape(rng, rank, most=20_000):
    """Return awkward sizes whose product is no more than `most`."""
    shape = []
    for later in reversed(range(rank)):
        room = max(most // (math.prod(shape) << later), 1)
        shape.append(pick(rng, [size for size in AWKWARD_SIZES if size <= room]))
    return tuple(rng.permutation(shape).tolist())


def random_layout(rng, rank):
    """Return any order of the axes."""
    return sw.Layout(rng.permutation(rank).tolist())


def random_values(rng, shape, dtype=sw.float32):
    """Return an array of normal deviates, or of integers from the dtype's whole range."""
    if kind(dtype) == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if kind(dtype) in "iu":
        limits = np.iinfo(dtype)
        return np.asarray(rng.integers(limits.min, limits.max, shape, dtype, endpoint=True))
    values = rng.standard_normal(shape)
    if kind(dtype) == "c":
        values = values + 1j * rng.standard_normal(shape)
    return np.asarray(values).astype(dtype)


def special_values(dtype):
    """Return the values of a real dtype at which arithmetic most often goes wrong."""
    if kind(dtype) == "b":
        return np.array([False, True])
    if kind(dtype) in "iu":
        limits = np.iinfo(dtype)
        small = [n for n in (-7, -2, -1, 0, 1, 2, 3, 7) if n >= limits.min]
        ends = [limits.min, limits.min + 1, limits.max // 2 + 1, limits.max - 1, limits.max]
        return np.array([*small, limits.bits - 1, limits.bits, *ends], dtype)
    limits = ml_dtypes.finfo(dtype)
    ends = [float(x) for x in (limits.smallest_subnormal, limits.smallest_normal, limits.max)]
    sizes = np.array([0, 0.5, 1, 1.5, 2, 2.5, 3, 100, *ends, math.inf])
    return np.array([*sizes, *-sizes, math.nan]).astype(dtype)


def with_repeats(rng, values):
    """Return `values`, now and then with an axis that repeats, which `place` then broadcasts."""
    key = [slice(1) if rng.random() < 0.3 / values.ndim else slice(None) for _ in values.shape]
    return np.broadcast_to(values[(*key, ...)], values.shape)


def random_window(rng, shape):
    """Return a larger shape, and a key that cuts `shape` from it with gaps and reversals."""
    sizes, key = [], []
    chance = pick(rng, (0, 1.5, 1.5)) / max(len(shape), 2)
    for size in shape:
        step, before, after = 1, 0, 0
        if size and rng.random() < chance:
            step, (before, after) = pick(rng, (1, -1, -1, 2, 2, -3)), rng.integers(3, size=2)
        stop = int(before) + (size - 1) * abs(step) + 1
        sizes.append(stop + int(after))
        backwards = slice(stop - 1, int(before) - 1 if before else None, step)
        key.append(slice(int(before), stop, step) if step > 0 else backwards)
    return tuple(sizes), (*key, ...)


def dense(values, layout=None):
    """Return a dense tensor of `values` in memory of its own, filled without any kernel."""
    tensor = sw.empty(values.shape, dtype=values.dtype, layout=layout)
    tensor.numpy()[...] = values
    return tensor


def place(rng, values, layout=None):
    """Return a tensor of `values` with random strides, in a random layout unless one is given.

    Axes along which the array has stride 0 are broadcast. Gaps hold NaN, or integers of all ones.
    """
    layout = random_layout(rng, values.ndim) if layout is None else layout
    stored = values[(*(slice(None if stride else 1) for stride in values.strides), ...)]
    sizes, key = random_window(rng, stored.shape)
    whole = sw.empty(sizes, dtype=values.dtype, layout=layout)
    whole.physical().numpy().reshape(-1).view(np.uint8)[...] = 0xFF
    whole.numpy()[key] = stored
    return whole[key] if stored.shape == values.shape else sw.broadcast_to(whole[key], values.shape)


def random_operand(rng, shape, dtype=sw.float32, layout=None):
    """Return random values as an array, and as a tensor that `place` has made."""
    values = with_repeats(rng, random_values(rng, shape, dtype))
    return values, place(rng, values, layout)


class GuardedAllocator:
    """Wraps a device's `allocate`: memory comes filled with NaN, and between guard bytes."""

    GUARD_BYTES = 512  # a whole number of cache lines, which keeps the alignment

    def __init__(self, allocate):
        self._allocate, self._guards = allocate, []
        self._rng = np.random.default_rng(0)

    def __call__(self, nbytes):
        margin = self.GUARD_BYTES
        memory = self._allocate(margin + nbytes + margin).memory
        # These words are NaN in every float dtype, so a stray read spoils the result. They differ
        # from guard to guard, so that a copy which overruns both its buffers is seen too.
        words = self._rng.integers(1 << 16, size=margin, dtype=np.uint16) | 0x7FF8
        before, after = words.view(np.uint8).reshape(2, margin)
        memory[:margin], memory[margin:-margin], memory[-margin:] = before, 0xFF, after
        self._guards.append((memory, before.tobytes(), after.tobytes()))
        return Buffer(memory[margin:-margin])

    def check(self):
        """Assert that nothing has written next to any of the buffers."""
        margin = self.GUARD_BYTES
        for memory, before, after in self._guards:
            buffer = f"a buffer of {memory.size - 2 * margin} bytes"
            assert memory[:margin].tobytes() == before, f"a write landed before {buffer}"
            assert memory[-margin:].tobytes() == after, f"a write landed after {buffer}"


def spacing(values, dtype):
    """Return the unit in the last place that `dtype` has at each of some float64 values."""
    limits = ml_dtypes.finfo(dtype)
    exponents = np.frexp(np.maximum(np.abs(values), float(limits.smallest_normal)))[1]
    return np.ldexp(1.0, exponents - 1 - limits.nmant)


def assert_same(actual, expected):
    """Assert equal shape, dtype and values. NaN equals NaN, and zeros must agree in sign."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if kind(expected.dtype) == "f":
        actual, expected = wide(actual), wide(expected)
        zeros = expected == 0
        np.testing.assert_array_equal(actual, expected)
        np.testing.assert_array_equal(np.signbit(actual[zeros]), np.signbit(expected[zeros]))
    else:
        np.testing.assert_array_equal(actual, expected)


def assert_close(actual, expected, dtype, ulps=0, scale=None):
    """Assert that `actual` is the float64 `expected`, rounded once to `dtype`.

    Before that rounding, the arithmetic (in float32 at least) may be off by `ulps` at the size of
    `scale`. That defaults to the result; for a sum, give the sum of the terms' magnitudes.
    """
    actual, expected = np.asarray(actual), np.asarray(expected, np.float64)
    assert (actual.shape, actual.dtype) == (expected.shape, dtype)
    actual, largest = wide(actual), float(ml_dtypes.finfo(dtype).max)
    arithmetic = dtype if dtype == sw.float64 else sw.float32
    with np.errstate(all="ignore"):
        slack = ulps * spacing(expected if scale is None else scale, arithmetic)
        allowed = spacing(expected, dtype) / 2 + slack
        overflowed = np.abs(expected) + slack >= largest + spacing(largest, dtype) / 2
        good = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
        good |= np.abs(actual - expected) <= allowed
        good |= overflowed & (actual == np.copysign(np.inf, expected))
    if not good.all():
        at = tuple(np.argwhere(~good)[0].tolist())
        raise AssertionError(
            f"{(~good).sum()} of {good.size} {dtype} values in shape {good.shape} are wrong. "
            f"At {at}: {actual[at]} should be within {allowed[at]:.3g} of {expected[at]}."
        )
