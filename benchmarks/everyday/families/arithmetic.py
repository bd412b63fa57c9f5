"""Arithmetic, comparisons and casts, in each kind of dtype."""

import operator

import numpy as np
import torch

import stridewise as sw
from benchmarks.everyday.rows import (
    MATRIX,
    PAIR,
    Row,
    alike,
    between,
    in_each,
    matrices,
    named,
    normal,
)

_INTEGERS, _LONGS = between(1, 1000, 2, np.int32), between(1, 1e6, 2, np.int64)


def _cast(operands, source: str, goal: str) -> Row:
    ours, theirs = getattr(sw, goal), getattr(torch, goal)
    calls = (lambda x: x.astype(ours), lambda x: x.to(theirs), lambda x: x.astype(ours))
    return Row(f"cast {source} to {goal}", operands, *calls)


ROWS = [
    alike("x + y", PAIR, operator.add),
    alike("x * y", PAIR, operator.mul),
    alike("x / y", PAIR, operator.truediv),
    alike("x * 2.5", MATRIX, lambda x: x * 2.5),
    alike("x += y", PAIR, operator.iadd),
    alike("x + row", lambda s: [*MATRIX(s), normal(s.columns)], operator.add),
    alike("x * column", lambda s: [*MATRIX(s), normal(s.rows, 1)], operator.mul),
    alike("x + y.T", lambda s: [*MATRIX(s), normal(s.columns, s.rows).T], operator.add),
    alike("x > y", PAIR, operator.gt),
    alike("x % y", between(0.5, 9, 2), operator.mod),
    alike("x + y float64", matrices(2, np.float64), operator.add),
    alike("x + y float16", matrices(2, np.float16), operator.add, tolerance=1e-3),
    alike("x * 2.5 float16", matrices(1, np.float16), lambda x: x * 2.5, tolerance=1e-3),
    alike("x * y bfloat16", matrices(2, sw.bfloat16), operator.mul, tolerance=1e-2),
    alike("x + y int64", _LONGS, operator.add),
    alike("x & y int32", _INTEGERS, operator.and_),
    alike("x // y int32", _INTEGERS, operator.floordiv),
    alike("x // 7 int32", _INTEGERS, lambda x, _: x // 7),
    alike("x // 7 int64", _LONGS, lambda x, _: x // 7),
    alike("x % 7 int64", _LONGS, lambda x, _: x % 7),
    *(named(name, MATRIX) for name in ("abs", "floor", "round", "sign", "isnan")),
    named("maximum", PAIR),
    in_each("clip", MATRIX, lambda xp, x: xp.clip(x, -1.0, 1.0)),
    in_each("where", lambda s: [MATRIX(s)[0] > 0, *PAIR(s)], lambda xp, *x: xp.where(*x)),
    _cast(MATRIX, "float32", "float16"),
    _cast(MATRIX, "float32", "bfloat16"),
    _cast(between(-99, 99), "float32", "int32"),
    _cast(between(0, 255, 1, np.uint8), "uint8", "float32"),
]
