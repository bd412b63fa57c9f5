"""Products, factorisations, Fourier transforms and sparse matrices."""

import operator
import warnings

import numpy as np
import torch

import stridewise as sw
from benchmarks.everyday.rows import (
    MATRIX,
    PAIR,
    Row,
    alike,
    in_each,
    integers,
    layer,
    matrices,
    named,
    normal,
)

warnings.filterwarnings("ignore", "Sparse CSR tensor support")


def _factors(dtype):
    return lambda s: [
        normal(s.rows, s.columns, dtype=dtype),
        normal(s.columns, s.rows // 2, dtype=dtype),
    ]


def _bytes(size):
    return [integers(-9, 9, *x.shape, dtype=np.int8) for x in _factors(np.int8)(size)]


def _heads(size):
    return [normal(8, size.rows // 4 + 1, 64), normal(8, 64, size.rows // 4 + 1)]


def _definite(*batch: int, side: int) -> np.ndarray:
    x = normal(*batch, side, side)
    return x @ x.mT / side + np.eye(side, dtype=np.float32)


def _square(size):
    return [_definite(side=size.rows // 3 + 1)]


def _sparse_operands(size):
    dense = normal(size.columns, size.columns) * (normal(size.columns, size.columns) > 2)
    return [
        (sw.sparse.from_dense(dense), torch.from_numpy(dense).to_sparse_csr()),
        normal(size.columns, 32),
    ]


ROWS = [
    alike("matmul", _factors(np.float32), operator.matmul),
    alike("matmul float64", _factors(np.float64), operator.matmul),
    Row("matmul bfloat16", _factors(sw.bfloat16), operator.matmul, operator.matmul, None, 1e-2),
    Row("matmul int8", _bytes, operator.matmul, operator.matmul),
    alike("matmul of batches", _heads, operator.matmul),
    alike("matmul of 4x4 batches", lambda s: [normal(s.count // 16, 4, 4)] * 2, operator.matmul),
    alike("matrix times vector", lambda s: [*MATRIX(s), normal(s.columns)], operator.matmul),
    alike("vector times matrix", lambda s: [normal(s.rows), *MATRIX(s)], operator.matmul),
    layer("linear", lambda s: [*PAIR(s), normal(s.rows)], lambda F, *x: F.linear(*x)),
    in_each("einsum", _heads, lambda xp, a, b: xp.einsum("bik,bkj->bij", a, b)),
    named("linalg.vecdot", PAIR),
    Row(
        "outer",
        lambda s: [normal(s.rows), normal(s.columns)],
        sw.linalg.outer,
        torch.outer,
        np.outer,
    ),
    in_each("vector_norm of rows", MATRIX, lambda xp, x: xp.linalg.vector_norm(x, axis=1)),
    named("linalg.cross", lambda s: [normal(s.count // 3, 3) for _ in range(2)]),
    *(named(f"linalg.{name}", _square) for name in ("inv", "cholesky", "eigvalsh", "svdvals")),
    named("linalg.solve", lambda s: [*_square(s), normal(s.rows // 3 + 1, 4)]),
    *(
        named(f"linalg.{name}", lambda s: [_definite(s.count // 100, side=3)], "of 3x3 batches")
        for name in ("inv", "det")
    ),
    named("fft.rfft", MATRIX),
    named("fft.fft", matrices(1, np.complex64)),
    named("fft.fftn", matrices(1, np.complex64)),
    Row("sparse times dense", _sparse_operands, lambda a, b: a[0] @ b, lambda a, b: a[1] @ b),
]
