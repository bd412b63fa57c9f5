"""Ways to fill a weight, with PyTorch's names. Each writes in place, unrecorded, and returns it."""

import math
from statistics import NormalDist

import numpy as np

from stridewise.core import dtypes
from stridewise.core.errors import ArgumentError, ShapeError
from stridewise.linalg.factorizations import qr
from stridewise.linalg.products import diagonal
from stridewise.nn.functional.arguments import check_choice
from stridewise.ops.creation import eye
from stridewise.ops.searching import where
from stridewise.random import Generator, default_generator
from stridewise.tensors.dispatch import check_writable
from stridewise.tensors.tensor import Tensor

__all__ = [
    "calculate_gain", "constant_", "eye_", "kaiming_normal_", "kaiming_uniform_", "normal_",
    "ones_", "orthogonal_", "trunc_normal_", "uniform_", "xavier_normal_", "xavier_uniform_",
    "zeros_",
]  # fmt: skip

_HALF_WIDTH = math.sqrt(3)  # of a uniform distribution, in standard deviations
_LINEAR = ["linear", *(f"conv{way}{rank}d" for way in ("", "_transpose") for rank in (1, 2, 3))]
_GAINS = dict.fromkeys([*_LINEAR, "sigmoid"], 1.0) | {"tanh": 5 / 3, "relu": 2**0.5, "selu": 0.75}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """Return the factor by which weights make up for the activation that follows them.

    Args:
        nonlinearity: "relu", "leaky_relu", "tanh", "sigmoid", "selu", "linear", or a convolution.
        param: The slope of "leaky_relu"; 0.01 by default.

    Example:
        >>> round(sw.nn.init.calculate_gain("relu"), 3)
        1.414
    """
    check_choice("nonlinearity", nonlinearity, [*_GAINS, "leaky_relu"])
    slope = 0.01 if param is None else param
    return _GAINS.get(nonlinearity) or math.sqrt(2 / (1 + slope * slope))


def constant_(tensor: Tensor, val: float) -> Tensor:
    """Fill with one number.

    Args:
        tensor: The tensor to fill.
        val: The number.

    Example:
        >>> sw.nn.init.constant_(sw.empty(2), 3).tolist()
        [3.0, 3.0]
    """
    _values(tensor).fill(val)
    return tensor


def zeros_(tensor: Tensor) -> Tensor:
    """Fill with zeros.

    Args:
        tensor: The tensor to fill.

    Example:
        >>> sw.nn.init.zeros_(sw.nn.Linear(4, 2).bias).tolist()
        [0.0, 0.0]
    """
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    """Fill with ones.

    Args:
        tensor: The tensor to fill.

    Example:
        >>> sw.nn.init.ones_(sw.empty(2)).tolist()
        [1.0, 1.0]
    """
    return constant_(tensor, 1)


def eye_(tensor: Tensor) -> Tensor:
    """Fill with ones on the diagonal, and zeros elsewhere.

    Args:
        tensor: A matrix.

    Example:
        >>> sw.nn.init.eye_(sw.empty((1, 2))).tolist()
        [[1.0, 0.0]]
    """
    values = _values(tensor)
    if values.ndim != 2:
        raise ShapeError(f"eye_ fills a matrix, not shape {values.shape}.")
    values.copy_from(eye(*values.shape))
    return tensor


def uniform_(
    tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Fill evenly from a range.

    Args:
        tensor: The tensor to fill.
        a, b: The bounds.
        generator: The stream to draw from; the default one if None.

    Example:
        >>> sw.nn.init.uniform_(sw.empty(100), 2, 3).min().item() >= 2
        True
    """
    (generator or default_generator).uniform(a, b, out=_values(tensor))
    return tensor


def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Fill from a normal distribution.

    Args:
        tensor: The tensor to fill.
        mean, std: The mean and the standard deviation.
        generator: The stream to draw from; the default one if None.

    Example:
        >>> round(sw.nn.init.normal_(sw.empty(100), 5, 0.02).mean().item())
        5
    """
    (generator or default_generator).normal(mean, std, out=_values(tensor))
    return tensor


def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> Tensor:
    """Fill from the part of a normal distribution that lies within a range.

    Args:
        tensor: The tensor to fill.
        mean, std: Those of the whole distribution.
        a, b: The bounds, as values and not as multiples of `std`.
        generator: The stream to draw from; the default one if None.

    Example:
        >>> abs(sw.nn.init.trunc_normal_(sw.empty(1000))).max().item() <= 2
        True
    """
    if not (std > 0 and a < b):
        raise ArgumentError(f"trunc_normal_ needs std above 0 and a below b, not {std}, {a}, {b}.")
    values, generator = _values(tensor), generator or default_generator
    drawn = generator.normal(size=values.size, dtype=dtypes.arithmetic_dtype(values.dtype)).numpy()
    low, high = (a - mean) / std, (b - mean) / std
    # Those inside already have the right distribution. The rest take a slower way, which is exact.
    outside = (drawn < low) | (drawn > high)
    chances = generator.uniform(size=int(outside.sum()), dtype=dtypes.float64).numpy()
    drawn[outside] = _quantiles(chances, low, high)
    values.copy_from((drawn * std + mean).clip(a, b).reshape(values.shape))
    return tensor


def _quantiles(chances: dtypes.NDArray, low: float, high: float) -> dtypes.NDArray:
    """Return those of the standard normal distribution between two bounds."""
    if low + high > 0:  # only the lower tail's probabilities keep their digits
        return -_quantiles(chances, -high, -low)
    start, stop = (math.erfc(-bound / math.sqrt(2)) / 2 for bound in (low, high))
    if stop == 0:
        raise ArgumentError(f"trunc_normal_: the range lies {-high:g} deviations from the mean.")
    shares = (start + chances * (stop - start)).clip(math.ulp(0), math.nextafter(1, 0))
    return np.fromiter(map(NormalDist().inv_cdf, shares.tolist()), float, len(shares))


def xavier_uniform_(
    tensor: Tensor, gain: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Fill from a uniform distribution of variance `2 * gain**2 / (fan_in + fan_out)`.

    Args:
        tensor: A weight of shape (out, in, ...).
        gain: A factor, such as `calculate_gain` gives.
        generator: The stream to draw from; the default one if None.

    Example:
        >>> round(sw.nn.init.xavier_uniform_(sw.empty((100, 100))).std().item(), 1)
        0.1
    """
    std = gain * math.sqrt(2 / sum(_fans(tensor).values()))
    return uniform_(tensor, -_HALF_WIDTH * std, _HALF_WIDTH * std, generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Fill from a normal distribution of variance `2 * gain**2 / (fan_in + fan_out)`.

    Args:
        tensor: A weight of shape (out, in, ...).
        gain: A factor, such as `calculate_gain` gives.
        generator: The stream to draw from; the default one if None.

    Example:
        >>> round(sw.nn.init.xavier_normal_(sw.empty((100, 100))).std().item(), 1)
        0.1
    """
    std = gain * math.sqrt(2 / sum(_fans(tensor).values()))
    return normal_(tensor, 0.0, std, generator)


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Fill from a uniform distribution of variance `calculate_gain(nonlinearity, a)**2 / fan`.

    Args:
        tensor: A weight of shape (out, in, ...).
        a, nonlinearity: The slope of "leaky_relu", and the activation that follows.
        mode: "fan_in" keeps the variance of the results, and "fan_out" that of the gradients.
        generator: The stream to draw from; the default one if None.

    Example:
        >>> round(sw.nn.init.kaiming_uniform_(sw.empty((100, 50))).std().item(), 1)
        0.2
    """
    std = _kaiming_deviation(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -_HALF_WIDTH * std, _HALF_WIDTH * std, generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Fill from a normal distribution of variance `calculate_gain(nonlinearity, a)**2 / fan`.

    Args:
        tensor: A weight of shape (out, in, ...).
        a, nonlinearity: The slope of "leaky_relu", and the activation that follows.
        mode: "fan_in" keeps the variance of the results, and "fan_out" that of the gradients.
        generator: The stream to draw from; the default one if None.

    Example:
        >>> round(sw.nn.init.kaiming_normal_(sw.empty((100, 50))).std().item(), 1)
        0.2
    """
    std = _kaiming_deviation(tensor, a, mode, nonlinearity)
    return normal_(tensor, 0.0, std, generator)


def orthogonal_(tensor: Tensor, gain: float = 1, generator: Generator | None = None) -> Tensor:
    """Fill with a random matrix whose rows, or columns if those are fewer, are orthonormal.

    Args:
        tensor: A weight, of which all axes but the first count as the columns.
        gain: A factor.
        generator: The stream to draw from; the default one if None.

    Example:
        >>> weight = sw.nn.init.orthogonal_(sw.empty((2, 5)))
        >>> abs(weight @ weight.T).round(3).tolist()
        [[1.0, 0.0], [0.0, 1.0]]
    """
    values = _weight(tensor)
    rows, columns = len(values), math.prod(values.shape[1:])
    tall = (max(rows, columns), min(rows, columns))
    q, r = qr((generator or default_generator).normal(size=tall, dtype=dtypes.float64))
    q = q * where(diagonal(r) < 0, -1, 1) * gain  # LAPACK's own signs would bias the directions
    values.copy_from((q.T if rows < columns else q).reshape(values.shape))
    return tensor


def _values(tensor: Tensor) -> Tensor:
    check_writable(tensor, "nn.init")
    return tensor.detach()


def _weight(tensor: Tensor) -> Tensor:
    values = _values(tensor)
    if values.ndim < 2:
        raise ShapeError(f"nn.init: a weight must have two axes or more, not shape {values.shape}.")
    return values


def _fans(tensor: Tensor) -> dict[str, int]:
    outputs, inputs, *window = _weight(tensor).shape
    taps = math.prod(window)
    return {"fan_in": max(inputs * taps, 1), "fan_out": max(outputs * taps, 1)}


def _kaiming_deviation(tensor: Tensor, slope: float, mode: str, nonlinearity: str) -> float:
    check_choice("mode", mode, ("fan_in", "fan_out"))
    return calculate_gain(nonlinearity, slope) / math.sqrt(_fans(tensor)[mode])
