"""The work, under jax.jit."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks import data

Call = Callable[[], jax.Array]


def use_threads(count: int) -> None:
    """Do nothing: XLA takes one thread for each core that the worker may use."""


def _jitted(function: Callable[..., jax.Array], *arrays: np.ndarray) -> Call:
    run, operands = jax.jit(function), [jnp.array(array) for array in arrays]
    return lambda: run(*operands).block_until_ready()


def _axes(source: str, goal: str) -> list[int]:
    return [source.index(axis) for axis in goal]


@dataclass
class _Stored:
    """JAX has no layouts, so a result's axes are put back in order only when it is checked."""

    array: jax.Array
    layout: str

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.array).transpose(_axes(self.layout, "NCHW"))


def relayout(shape: tuple[int, ...], source: str, goal: str, dtype: str) -> Callable[[], _Stored]:
    stored = data.values(shape, dtype).transpose(_axes("NCHW", source)).copy()
    run = _jitted(lambda x: x.transpose(_axes(source, goal)), stored)
    return lambda: _Stored(run(), goal)


def preprocess(frames: tuple[int, ...]) -> Call:
    mean, deviation = (np.float32(values)[:, None, None] for values in (data.MEAN, data.DEVIATION))
    return _jitted(
        lambda pixels: (pixels.transpose(0, 3, 1, 2).astype(jnp.float32) / 255 - mean) / deviation,
        data.frames(frames),
    )


def gelu(shape: tuple[int, ...]) -> Call:
    return _jitted(
        lambda x, bias: data.bias_gelu(x, bias, jnp.tanh),
        data.normal(*shape),
        data.normal(shape[-1]),
    )


def variance(shape: tuple[int, ...], layout: str) -> Call:
    stored = data.normal(*shape).transpose(_axes("NCHW", layout)).copy()
    return _jitted(lambda x: x.var(_axes(layout, "NHW")), stored)


def softmax(shape: tuple[int, ...]) -> Call:
    return _jitted(jax.nn.softmax, data.normal(*shape))


def layer_norm(shape: tuple[int, ...]) -> Call:
    return _jitted(
        lambda x, weight, bias: jax.nn.standardize(x, epsilon=1e-5) * weight + bias,
        data.normal(*shape),
        *(data.normal(shape[-1], seed=seed) for seed in (1, 2)),
    )


def matmul(m: int, k: int, n: int) -> Call:
    return _jitted(jnp.matmul, data.normal(m, k, seed=1), data.normal(k, n, seed=2))
