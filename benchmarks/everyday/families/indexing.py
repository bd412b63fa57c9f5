"""Gathering, scattering, masks, sorting and searching."""

import operator

import numpy as np
import torch

import stridewise as sw
from benchmarks.everyday.rows import (
    MATRIX,
    Row,
    alike,
    between,
    in_each,
    integers,
    layer,
    named,
    normal,
    with_gradient,
)


def _picked_rows(size):
    return [*MATRIX(size), integers(0, size.rows, size.rows)]


def _picked_columns(size):
    return [*MATRIX(size), integers(0, size.columns, size.columns)]


def _picked_elements(size):
    return [*MATRIX(size), integers(0, size.columns, size.rows, size.columns)]


def _masked(size):
    return [*MATRIX(size), MATRIX(size)[0] > 0]


def _labels(size):
    return [integers(0, size.count // 4, size.count)]


def _zero_where(x, mask):
    x[mask] = 0.0
    return x


def _cache_and_key(size):
    return [normal(1, 8, size.rows, 64), np.array([3]), normal(1, 8, 1, 64)]


def _remember(cache, position, key):
    cache[:, :, position] = key
    return cache


_EMBEDDING = layer("embedding", _picked_rows, lambda F, table, ids: F.embedding(ids, table))

ROWS = [
    alike("x[rows]", _picked_rows, operator.getitem),
    alike("x[mask]", _masked, operator.getitem),
    alike("x[mask] = 0", _masked, _zero_where),
    alike("cache[:, :, position] = key", _cache_and_key, _remember),
    Row(
        "take of columns",
        _picked_columns,
        lambda x, at: sw.take(x, at, axis=1),
        lambda x, at: x.index_select(1, at),
        lambda x, at: x.take(at, 1),
    ),
    Row(
        "take_along_axis",
        _picked_elements,
        lambda x, at: sw.take_along_axis(x, at, axis=1),
        lambda x, at: x.gather(1, at),
        lambda x, at: np.take_along_axis(x, at, 1),
    ),
    Row(
        "scatter_add of rows",
        lambda s: [*_picked_rows(s), *MATRIX(s)],
        sw.scatter_add,
        lambda x, at, values: x.index_add(0, at, values),
    ),
    Row(
        "scatter_add of elements",
        lambda s: [normal(s.count // 4), *_labels(s), normal(s.count)],
        sw.scatter_add,
        lambda x, at, values: x.scatter_add(0, at, values),
    ),
    _EMBEDDING,
    with_gradient(_EMBEDDING),
    layer(
        "one_hot",
        lambda s: [integers(0, s.columns, s.rows), s.columns],
        lambda F, *x: F.one_hot(*x),
    ),
    named("tril", MATRIX),
    Row("nonzero", lambda s: _masked(s)[1:], sw.nonzero, torch.where, np.nonzero),
    Row("sort of rows", MATRIX, sw.sort, lambda x: x.sort().values, np.sort),
    in_each("argsort of rows", MATRIX, lambda xp, x: xp.argsort(x, stable=True)),
    Row("top_k of rows", MATRIX, lambda x: sw.top_k(x, 4), lambda x: x.topk(4)),
    Row(
        "unique_counts",
        _labels,
        sw.unique_counts,
        lambda x: x.unique(return_counts=True),
        np.unique_counts,
    ),
    named("searchsorted", lambda s: [np.sort(normal(s.columns)), normal(s.count // 8)]),
    named("isin", lambda s: [*between(0, 999, 1, np.int64)(s), integers(0, 999, 50)]),
]
