"""Random tensors from a counter-based generator.

A seed gives the same logical values in any layout and on any number of threads. The functions draw
from one default generator, which starts from the system's entropy until `seed` is called. A forked
child takes new entropy for each generator that has no seed.
"""

import math
import os
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from stridewise.backends.buffer import Buffer
from stridewise.backends.registry import DeviceLike, as_device
from stridewise.core import dtypes
from stridewise.core.casting import cast_array, silence
from stridewise.core.dtypes import DType, DTypeLike, as_dtype, kind
from stridewise.core.errors import ArgumentError, DTypeError, ShapeError
from stridewise.core.layout import LayoutLike, as_layout
from stridewise.core.shapes import (
    Shape,
    ShapeLike,
    as_integer,
    as_integers,
    as_shape,
    broadcast_shapes,
)
from stridewise.ops.elementwise import clip
from stridewise.ops.indexing import take
from stridewise.ops.sampling import choose_classes
from stridewise.tensors.calls import recent, remember
from stridewise.tensors.coercion import TensorLike, as_tensor, operand_number, scalar_kind
from stridewise.tensors.conversion import convert
from stridewise.tensors.devices import widest_float
from stridewise.tensors.dispatch import apply, check_writable, run
from stridewise.tensors.form import Form, dense_form
from stridewise.tensors.making import introduce
from stridewise.tensors.modes import Event, announce, interceptors
from stridewise.tensors.primitives.random import (
    Draw,
    below,
    raw_bits,
    standard_normal,
    unit_uniform,
)
from stridewise.tensors.primitives.sorting import Shuffle
from stridewise.tensors.tensor import Tensor
from stridewise.transforms.compiler import write_locks

__all__ = [
    "Generator", "categorical", "default_generator", "integers", "normal", "permutation",
    "seed", "uniform",
]  # fmt: skip
_SHUFFLE = Shuffle(axis=0, descending=False)


class Generator:
    """A stream of random numbers. `state` is a uint64 tensor, (key, counter): copy it to resume.

    The functions of `sw.random` are the methods of its `default_generator`.

    Args:
        seed: An integer from 0 to 2**64 - 1; the system's entropy by default.

    Example:
        >>> first, second = sw.random.Generator(7), sw.random.Generator(7)
        >>> first.normal(size=3).tolist() == second.normal(size=3).tolist()
        True
    """

    def __init__(self, seed: int | None = None) -> None:
        self.state = as_tensor([0, 0], dtypes.uint64)
        self.seed(seed)

    def seed(self, seed: int | None = None) -> None:
        """Restart the stream.

        Args:
            seed: An integer from 0 to 2**64 - 1; the system's entropy by default.

        Example:
            >>> sw.random.seed(0)
            >>> first = sw.random.uniform().item()
            >>> sw.random.seed(0)
            >>> sw.random.uniform().item() == first
            True
        """
        if seed is None:
            announce(Event.ENTROPY, self)
        key = _entropy() if seed is None else as_integer(seed, "a seed")
        if not 0 <= key < 1 << 64:
            raise ArgumentError(f"a seed must be from 0 to 2**64 - 1, not {seed}.")
        self.state.copy_from([key, 0])
        if seed is None:
            _keys_from_entropy[self] = key

    def uniform(
        self,
        low: float = 0.0,
        high: float = 1.0,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike | None = None,
        device: DeviceLike | None = None,
        layout: LayoutLike | None = None,
        out: Tensor | None = None,
    ) -> Tensor:
        """Draw floats evenly from a range.

        Args:
            low, high: The bounds. `high` is never reached, even by rounding.
            dtype: The type of the elements; float32 by default.
            size: The shape; a single number by default.
            device, layout: As for `sw.zeros`.
            out: A tensor to fill, in place of `size`, `dtype`, `device` and `layout`.

        Example:
            >>> x = sw.random.uniform(-1, 1, (2, 3))
            >>> x.shape, bool(sw.all(abs(x) <= 1))
            ((2, 3), True)
        """
        form = _form(size, dtype, dtypes.float32, device, layout, out)
        if not (low <= high and math.isfinite(low) and math.isfinite(high)):
            raise ArgumentError(f"uniform needs finite bounds in order, not {low} and {high}.")
        values = self._draw(unit_uniform, form, dtypes.arithmetic_dtype(form.dtype))
        if (low, high) != (0, 1) or values.dtype != form.dtype:
            values = ((values * (high / 2 - low / 2) + low / 2) * 2).to(dtype=form.dtype)
            values = clip(values, *_bounds_within(low, high, form.dtype)) if low < high else values
        return _hand_over(values, form, out)

    def normal(
        self,
        loc: TensorLike = 0.0,
        scale: TensorLike = 1.0,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike | None = None,
        device: DeviceLike | None = None,
        layout: LayoutLike | None = None,
        out: Tensor | None = None,
    ) -> Tensor:
        """Draw from normal distributions.

        Args:
            loc, scale: The mean and the standard deviation: numbers, or tensors on any device.
            dtype: The type of the elements; float32 by default.
            size: The shape; by default that of `loc` and `scale` together.
            device, layout: As for `sw.zeros`.
            out: A tensor to fill, in place of `size`, `dtype`, `device` and `layout`.

        Example:
            >>> x = sw.random.normal(5, 0.1, size=1000)
            >>> x.shape, round(x.mean().item())
            ((1000,), 5)
        """
        if type(loc) is type(scale) is float and (loc, scale) == (0, 1):
            form = _form(size, dtype, dtypes.float32, device, layout, out)
            real = dtypes.arithmetic_dtype(form.dtype)
            return _hand_over(self._draw(standard_normal, form, real), form, out)
        if scalar_kind(scale) and not as_tensor(scale, dtypes.float64).item() >= 0:
            raise ArgumentError(f"normal needs a scale of 0 or more, not {scale}.")
        given = [as_tensor(x) for x in (loc, scale) if not scalar_kind(x)]
        shapes = [x.shape for x in given]
        if device is None and out is None:
            device = next((x.device for x in given if x.device.is_gpu), None)
        size = broadcast_shapes(*shapes) if size is None and out is None else size
        form = _form(size, dtype, dtypes.float32, device, layout, out)
        if broadcast_shapes(form.shape, *shapes) != form.shape:
            raise ShapeError(f"loc and scale of shapes {shapes} do not fit size {form.shape}.")
        values = self._draw(standard_normal, form, dtypes.arithmetic_dtype(form.dtype))
        return _hand_over(values * scale + loc, form, out)

    def integers(
        self,
        low: int,
        high: int | None = None,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike | None = None,
        device: DeviceLike | None = None,
        layout: LayoutLike | None = None,
        out: Tensor | None = None,
    ) -> Tensor:
        """Draw integers evenly from a range.

        Args:
            low, high: The bounds, of which `high` is left out. One alone is `high`, and `low` is 0.
            dtype: The type of the elements; int64 by default.
            size: The shape; a single number by default.
            device, layout: As for `sw.zeros`.
            out: A tensor to fill, in place of `size`, `dtype`, `device` and `layout`.

        Example:
            >>> sw.unique_values(sw.random.integers(1, 4, size=1000)).tolist()
            [1, 2, 3]
        """
        form = _form(size, dtype, dtypes.int64, device, layout, out)
        low, high = (0, low) if high is None else (low, high)
        low, high = as_integer(low, "a bound"), as_integer(high, "a bound")
        least, greatest = _limits(form.dtype)
        if not least <= low < high <= greatest + 1:
            raise ArgumentError(f"there are no {form.dtype} values from {low} up to {high}.")
        if high - low <= 1 << 32:  # a remainder favours no value by more than a part in 2^32
            count = operand_number(high - low, dtypes.uint64)
            values = self._draw(below, form, dtypes.uint64 if low else form.dtype, count)
        else:
            values = self._draw(raw_bits, form, dtypes.uint64)
        if 1 << 32 < high - low < 1 << 64:
            values = _scaled(values, self._draw(raw_bits, form, dtypes.uint64), high - low)
        return _hand_over(values + low % (1 << 64) if low else values, form, out)

    def permutation(self, x: int | TensorLike, *, device: DeviceLike | None = None) -> Tensor:
        """Return integers, or a tensor's rows, in random order.

        Args:
            x: A count, for 0 to x - 1; or a tensor, to shuffle a copy of along its first axis.
            device: Where to put the integers. A tensor's rows stay on its device.

        Example:
            >>> sorted(sw.random.permutation(4).tolist())
            [0, 1, 2, 3]
        """
        if scalar_kind(x):
            form = _form(as_integer(x, "x"), None, dtypes.int64, None, None, None)
            order = apply(_SHUFFLE, self._draw(raw_bits, form, dtypes.uint64))
            return order if device is None else order.to(device)
        rows = as_tensor(x)
        return take(rows, self.permutation(len(rows), device=rows.device), axis=0)

    def categorical(self, logits: TensorLike, size: ShapeLike | None = None) -> Tensor:
        """Draw classes, as int64, with the probabilities `softmax(logits, -1)`.

        Args:
            logits: Scores (..., classes). -inf rules a class out; NaN and inf are errors.
            size: The shape, to which that of `logits` without its last axis must broadcast.

        Example:
            >>> sw.random.categorical([[0.0, -sw.inf], [-sw.inf, 3.0]], size=(3, 2)).tolist()
            [[0, 1], [0, 1], [0, 1]]
        """
        scores = as_tensor(logits).detach()
        if not scores.ndim or not scores.shape[-1]:
            raise ShapeError(
                f"categorical needs logits for some classes, not shape {scores.shape}."
            )
        shape = scores.shape[:-1] if size is None else as_shape(size)
        if size is not None and broadcast_shapes(shape, scores.shape[:-1]) != shape:
            raise ShapeError(f"logits of shape {scores.shape} do not fit size {shape}.")
        wide = widest_float(scores.device)
        form = dense_form(scores.device, wide, shape, as_layout(None, shape))
        chances = self._draw(unit_uniform, form, wide)
        return apply(choose_classes, scores, chances)

    def _draw(
        self, distribution: Callable[..., Any], form: Form, dtype: DType, *options: Tensor
    ) -> Tensor:
        state, form = self.state, form if form.dtype == dtype else form.fresh(dtype=dtype)
        if interceptors or not state._buffer.on_host:
            key, counter = state
            with write_locks.writing([state._buffer]):
                start = counter.copy()
                counter += form.size
            return apply(Draw(distribution, form), key, start, *options)
        with write_locks.lock_of(state._buffer):  # as compiled draws on other threads take it
            secret, first = state._array.tolist()
            state._array[1] = (first + form.size) % (1 << 64)
            state._buffer.note_write()
        key = operand_number(secret, dtypes.uint64)
        start = introduce(key._form, Buffer(np.array(first, dtypes.uint64)))
        arguments = (Draw, distribution, form)  # the other forms follow from these
        call = recent.get(arguments) or remember(
            arguments, Draw(distribution, form), key._form, key._form, *(x._form for x in options)
        )
        return run(call, (key, start, *options))


def _entropy() -> int:
    return int.from_bytes(os.urandom(8))


def _rekey_unseeded() -> None:
    """Give a forked child streams of its own, but for those that were seeded or restored."""
    for generator, key in list(_keys_from_entropy.items()):
        state = generator.state
        if state._buffer.on_host and state._array[0] == key:
            # In place, for compiled functions; and by NumPy, as another thread may have held locks.
            state._array[0] = _keys_from_entropy[generator] = _entropy()
            state._buffer.note_write()


def _form(
    size: ShapeLike | None,
    dtype: DTypeLike | None,
    default: DType,
    device: DeviceLike | None,
    layout: LayoutLike | None,
    out: Tensor | None,
) -> Form:
    if out is None and dtype is device is layout is None:
        return _usual_form(() if size is None else as_integers(size, "a shape"), default)
    if out is None:
        shape = () if size is None else as_shape(size)
        chosen = default if dtype is None else as_dtype(dtype)
        form = dense_form(as_device(device), chosen, shape, as_layout(layout, shape))
    else:
        check_writable(out, "random")
        if any(option is not None for option in (size, dtype, device, layout)):
            raise ArgumentError("`out` decides the size, dtype, device and layout; give only it.")
        form = out._form.fresh()
    if kind(form.dtype).replace("u", "i") != default.kind or dtypes.is_float8(form.dtype):
        raise DTypeError(f"this distribution gives numbers like {default}, not {form.dtype}.")
    return form


@lru_cache(maxsize=256)
def _usual_form(shape: Shape, dtype: DType) -> Form:
    return dense_form(as_device(None), dtype, as_shape(shape), as_layout(None, shape))


@cache
def _limits(dtype: DType) -> tuple[int, int]:
    return np.iinfo(dtype).min, np.iinfo(dtype).max


def _scaled(high: Tensor, low: Tensor, count: int) -> Tensor:
    """Return the whole part of `count` times the 128-bit fraction that has these two halves."""
    fraction = high * count
    return _upper_product(high, count) + (fraction + _upper_product(low, count) < fraction)


def _upper_product(a: Tensor, b: int) -> Tensor:
    """Return the upper 64 bits of a product, from 32-bit digits."""
    digit = 0xFFFFFFFF
    first = (a >> 32) * (b & digit) + ((a & digit) * (b & digit) >> 32)
    second = (a & digit) * (b >> 32) + (first & digit)
    return (a >> 32) * (b >> 32) + (first >> 32) + (second >> 32)


def _hand_over(values: Tensor, form: Form, out: Tensor | None) -> Tensor:
    return convert(values, dtype=form.dtype) if out is None else out.copy_from(values)


def _bounds_within(low: float, high: float, dtype: DType) -> tuple[float, float]:
    """Return the least value of `dtype` from `low` up, and the greatest below `high`."""

    def find() -> tuple[float, float]:
        least, greatest, far = cast_array(np.array([low, high, np.inf], np.float64), dtype)
        least = least if float(least) >= low else np.nextafter(least, far)
        greatest = greatest if float(greatest) < high else np.nextafter(greatest, -far)
        return float(least), float(greatest)

    return silence.copy().run(find)


_keys_from_entropy: WeakKeyDictionary[Generator, int] = WeakKeyDictionary()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_rekey_unseeded)

default_generator = Generator()
seed = default_generator.seed
uniform = default_generator.uniform
normal = default_generator.normal
integers = default_generator.integers
permutation = default_generator.permutation
categorical = default_generator.categorical
