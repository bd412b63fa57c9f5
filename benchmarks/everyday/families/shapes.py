"""Creating, viewing, copying, joining and padding; and random numbers."""

from itertools import cycle

import numpy as np
import torch

import stridewise as sw
from benchmarks.everyday.rows import (
    MATRIX,
    PAIR,
    Row,
    alike,
    images,
    in_each,
    layer,
    matrices,
    named,
    normal,
)

_rng = np.random.default_rng(0)


def _count(size):
    return [size.count]


def _ever_new_shapes(size):
    """Return a vector, and endless lengths of it, more than any cache of shapes holds."""
    lengths = range(size.count, size.count + 20_000)
    return [normal(lengths[-1]), [cycle(lengths) for _ in range(3)]]


def _on_new_shape(library: int):
    return lambda x, lengths: x[: next(lengths[library])] * 2.0


def _write_half(x, y):
    x[:, ::2] = y[:, ::2]
    return x


ROWS = [
    in_each("ones", _count, lambda xp, n: xp.ones(n, dtype=xp.float32)),
    in_each("full_like", MATRIX, lambda xp, x: xp.full_like(x, 2.0)),
    named("arange", _count),
    in_each("linspace", _count, lambda xp, n: xp.linspace(0, 1, n, dtype=xp.float32)),
    in_each("eye", lambda s: [s.rows], lambda xp, n: xp.eye(n, dtype=xp.float32)),
    alike("reshape", MATRIX, lambda x: x.reshape(-1)),
    alike("slice", MATRIX, lambda x: x[1:, ::2]),
    Row("slice and multiply, new shapes", _ever_new_shapes, *map(_on_new_shape, range(3))),
    alike("x[:, ::2] = y", PAIR, _write_half),
    Row("copy", MATRIX, sw.Tensor.copy, torch.clone, np.copy),
    alike("transposed copy", MATRIX, lambda x: x.T.reshape(-1)),
    Row(
        "NCHW to NHWC",
        images,
        lambda x: x.to(layout="NHWC"),
        lambda x: x.contiguous(memory_format=torch.channels_last),
    ),
    in_each("concat of columns", lambda s: [matrices(3)(s)], lambda xp, x: xp.concat(x, axis=1)),
    named("stack", lambda s: [[normal(s.columns) for _ in range(s.rows)]], "of many"),
    in_each("tile", MATRIX, lambda xp, x: xp.tile(x, (2, 2))),
    in_each("roll", MATRIX, lambda xp, x: xp.roll(x, 3, 1)),
    Row(
        "repeat",
        MATRIX,
        lambda x: sw.repeat(x, 2, axis=1),
        lambda x: x.repeat_interleave(2, 1),
        lambda x: x.repeat(2, 1),
    ),
    layer("pad with zeros", images, lambda F, x: F.pad(x, (1, 1, 1, 1))),
    layer("pad by reflection", images, lambda F, x: F.pad(x, (2, 2, 2, 2), mode="reflect")),
    Row(
        "random uniform",
        _count,
        lambda n: sw.random.uniform(size=n),
        torch.rand,
        lambda n: _rng.random(n, np.float32),
        tolerance=None,
    ),
    Row(
        "random normal",
        _count,
        lambda n: sw.random.normal(size=n),
        torch.randn,
        lambda n: _rng.standard_normal(n, np.float32),
        tolerance=None,
    ),
    Row(
        "random integers",
        _count,
        lambda n: sw.random.integers(0, 100, n),
        lambda n: torch.randint(100, (n,)),
        lambda n: _rng.integers(0, 100, n),
        tolerance=None,
    ),
    Row("permutation", _count, sw.random.permutation, torch.randperm, _rng.permutation, None),
]
