"""How a row of the sweep is declared: its operands at some size, and a call for each library."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import torch

import stridewise as sw

Function = Callable[..., Any]
_rng = np.random.default_rng(0)


class Size(NamedTuple):
    """The sides of a matrix, and the (N, C, H, W) of a batch of images."""

    name: str
    rows: int
    columns: int
    images: tuple[int, int, int, int]

    @property
    def count(self) -> int:
        """The number of elements in the matrix."""
        return self.rows * self.columns

    def scaled(self, factor: float) -> "Size":
        """Return the size with every side but the batch and channels times a factor."""
        batch, channels, *picture = self.images
        sides = (self.rows, self.columns, *picture)
        rows, columns, height, width = (max(4, round(side * factor)) for side in sides)
        return Size(self.name, rows, columns, (batch, channels, height, width))


SIZES = (
    Size("small", 12, 40, (1, 8, 8, 10)),
    Size("middling", 100, 256, (1, 32, 28, 30)),
    Size("large", 1000, 1536, (4, 96, 56, 60)),
)


class Row(NamedTuple):
    """An operation. Each library gets its own copy of the arrays among the operands.

    An array, or a list of them, becomes that library's tensor, with the same strides. `tolerance`
    bounds the relative L2 distance from each peer's result; None checks shapes only.
    """

    title: str
    operands: Callable[[Size], Sequence[Any]]
    ours: Function
    pytorch: Function | None = None
    numpy: Function | None = None
    tolerance: float | None = 1e-4


def alike(title: str, operands: Callable[[Size], Any], function: Function, **options: Any) -> Row:
    """Return a row for `function(*operands)`, which all three libraries spell alike."""
    return Row(title, operands, function, function, function, **options)


def in_each(title: str, operands: Callable[[Size], Any], function: Function, **options: Any) -> Row:
    """Return a row for `function(library, *operands)`."""
    return Row(title, operands, *(partial(function, xp) for xp in (sw, torch, np)), **options)


def named(name: str, operands: Callable[[Size], Any], suffix: str = "", **options: Any) -> Row:
    """Return a row for the function that has this name, such as "fft.rfft", in each library."""
    functions = map(attrgetter(name), (sw, torch, np))
    return Row(f"{name} {suffix}".strip(), operands, *functions, **options)


def layer(title: str, operands: Callable[[Size], Any], function: Function, **options: Any) -> Row:
    """Return a row for `function(F, *operands)`, with our `nn.functional` and PyTorch's."""
    ours, theirs = (partial(function, xp.nn.functional) for xp in (sw, torch))
    return Row(title, operands, ours, theirs, **options)


def with_gradient(row: Row) -> Row:
    """Return a row for another's call, and a backward pass to its first operand."""

    def differentiated(function: Function, convert: Function) -> Function:
        @lru_cache(maxsize=1)
        def weights(*shape: int) -> Any:
            return convert(np.random.default_rng(1).standard_normal(shape, np.float32))

        def call(x: Any, *others: Any) -> Any:
            x.requires_grad, x.grad = True, None
            result = function(x, *others)
            result.backward(weights(*result.shape))
            return x.grad

        return call

    ours = differentiated(row.ours, partial(sw.asarray, copy=True))
    theirs = differentiated(row.pytorch, torch.as_tensor)
    return Row(f"{row.title}, with gradient", row.operands, ours, theirs, None, row.tolerance)


def normal(*shape: int, dtype: Any = np.float32) -> np.ndarray:
    """Return normal deviates."""
    return _rng.standard_normal(shape, np.float32).astype(dtype)


def uniform(low: float, high: float, *shape: int, dtype: Any = np.float32) -> np.ndarray:
    """Return numbers spread evenly between two bounds."""
    return _rng.uniform(low, high, shape).astype(dtype)


def integers(low: int, high: int, *shape: int, dtype: Any = np.int64) -> np.ndarray:
    """Return whole numbers from `low` up to, but without, `high`."""
    return _rng.integers(low, high, shape).astype(dtype)


def channels_last(images: np.ndarray) -> np.ndarray:
    """Return the same (N, C, H, W) array, laid out as NHWC."""
    return np.ascontiguousarray(images.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)


def matrices(count: int = 1, dtype: Any = np.float32) -> Callable[[Size], list[np.ndarray]]:
    """Return the operands of a row that takes matrices of normal deviates."""
    return lambda size: [normal(size.rows, size.columns, dtype=dtype) for _ in range(count)]


def between(
    low: float, high: float, count: int = 1, dtype: Any = np.float32
) -> Callable[[Size], list[np.ndarray]]:
    """Return the operands of a row that takes matrices of numbers between two bounds."""
    return lambda s: [uniform(low, high, s.rows, s.columns, dtype=dtype) for _ in range(count)]


def images(size: Size) -> list[np.ndarray]:
    """Return the operand of a row that takes NCHW images."""
    return [normal(*size.images)]


def nhwc_images(size: Size) -> list[np.ndarray]:
    """Return the operand of a row that takes NHWC images."""
    return [channels_last(normal(*size.images))]


MATRIX, PAIR = matrices(1), matrices(2)
