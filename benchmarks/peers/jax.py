"""The work, under jax.jit."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from benchmarks import data


def use_threads(count: int) -> None:
    """Do nothing: XLA takes one thread for each core that the worker may use."""


def gelu(shape: tuple[int, ...]) -> Callable[[], jax.Array]:
    x, bias = jnp.asarray(data.normal(*shape)), jnp.asarray(data.normal(shape[-1]))
    run = jax.jit(lambda x, bias: data.bias_gelu(x, bias, jnp.tanh))
    return lambda: run(x, bias).block_until_ready()
