"""Making tensors from nothing: constants, ranges and random draws."""

from typing import Literal

import stridewise as sw
from stridewise.core.dtypes import NDArray
from stridewise.core.errors import ArgumentError, ShapeError
from stridewise.onnx.registry import ElementType, Float, Int, Ints, Nature, Seed, TypedNumber, rule
from stridewise.onnx.rules.elementwise import as_computed
from stridewise.random import default_generator
from stridewise.tensors.tensor import Tensor


@rule("ConstantOfShape", since=9)
def constant_of_shape(shape: Ints, *, value: NDArray | None = None) -> Tensor:
    one = sw.zeros(()) if value is None else sw.full((), value.item(), dtype=value.dtype)
    return sw.broadcast_to(one, shape)


@rule("Range", since=11)
def range_(
    start: TypedNumber, limit: Float, delta: Float, *, stash_type: Literal[1, 11] = 1
) -> Tensor:
    """Floats are counted in float64, which serves for either `stash_type`."""
    return sw.arange(start.item(), limit, delta, dtype=start.dtype)


@rule("EyeLike", since=9)
def eye_like(x: Tensor, *, dtype: ElementType | None = None, k: int = 0) -> Tensor:
    if x.ndim != 2:
        raise ShapeError(f"it needs a matrix, not shape {x.shape}.")
    return sw.eye(*x.shape, k=k, dtype=x.dtype if dtype is None else dtype, device=x.device)


@rule("RandomUniform", nature=Nature.RANDOM)
def random_uniform(
    *,
    shape: list[int],
    dtype: ElementType = sw.float32,
    low: float = 0.0,
    high: float = 1.0,
    seed: Seed = default_generator,
) -> Tensor:
    return seed.uniform(low, high, shape, dtype=dtype)


@rule("RandomUniformLike", nature=Nature.RANDOM)
def random_uniform_like(
    x: Tensor,
    *,
    dtype: ElementType | None = None,
    low: float = 0.0,
    high: float = 1.0,
    seed: Seed = default_generator,
) -> Tensor:
    dtype = x.dtype if dtype is None else dtype
    return seed.uniform(low, high, x.shape, dtype=dtype, device=x.device)


@rule("RandomNormal", nature=Nature.RANDOM)
def random_normal(
    *,
    shape: list[int],
    dtype: ElementType = sw.float32,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: Seed = default_generator,
) -> Tensor:
    return seed.normal(mean, scale, shape, dtype=dtype)


@rule("RandomNormalLike", nature=Nature.RANDOM)
def random_normal_like(
    x: Tensor,
    *,
    dtype: ElementType | None = None,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: Seed = default_generator,
) -> Tensor:
    dtype = x.dtype if dtype is None else dtype
    return seed.normal(mean, scale, x.shape, dtype=dtype, device=x.device)


@rule("Bernoulli", since=15, nature=Nature.RANDOM)
def bernoulli(
    chances: Tensor, *, dtype: ElementType | None = None, seed: Seed = default_generator
) -> Tensor:
    hits = random_uniform_like(as_computed(chances), seed=seed) < chances
    return hits.to(dtype=chances.dtype if dtype is None else dtype)


@rule("Multinomial", since=7, nature=Nature.RANDOM)
def multinomial(
    logits: Tensor,
    *,
    dtype: ElementType = sw.int32,
    sample_size: int = 1,
    seed: Seed = default_generator,
) -> Tensor:
    if logits.ndim != 2:
        raise ShapeError(f"it needs a row of logits for each sample, not shape {logits.shape}.")
    return seed.categorical(logits[:, None], (len(logits), sample_size)).to(dtype=dtype)


@rule("Dropout", since=12, nature=Nature.RANDOM)
def dropout(
    x: Tensor,
    ratio: Float | None = None,
    training_mode: Int | None = None,
    *,
    seed: Seed = default_generator,
) -> tuple[Tensor, Tensor]:
    ratio = 0.5 if ratio is None else ratio
    if not (training_mode and ratio):
        return x, sw.broadcast_to(sw.ones((), dtype=sw.bool, device=x.device), x.shape)
    if not 0 < ratio < 1:
        raise ArgumentError(f"ratio must be at least 0 and below 1, not {ratio}.")
    kept = seed.uniform(size=x.shape, device=x.device, layout=x.layout) >= ratio
    return sw.where(kept, as_computed(x) / (1 - ratio), 0).to(dtype=x.dtype), kept


@rule("Dropout", since=10)
def dropout_at_inference(x: Tensor, *, ratio: float = 0.5) -> tuple[Tensor, Tensor]:
    return dropout(x)


@rule("Dropout", since=7)
def dropout_with_numeric_mask(x: Tensor, *, ratio: float = 0.5) -> tuple[Tensor, Tensor]:
    return x, sw.broadcast_to(sw.ones((), dtype=x.dtype, device=x.device), x.shape)
