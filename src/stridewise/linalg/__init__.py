"""The Array API standard's linear algebra, on stacks of matrices in the last two axes.

Products and most norms run on any device. What solves or factorises runs on the CPU, in LAPACK.
"""

from stridewise.core.habits import explain_calls as _explain_calls
from stridewise.core.publishing import publish as _publish
from stridewise.linalg.factorizations import (
    cholesky,
    eig,
    eigh,
    eigvals,
    eigvalsh,
    qr,
    svd,
    svdvals,
)
from stridewise.linalg.norms import matrix_norm, vector_norm
from stridewise.linalg.products import cross, diagonal, outer, trace
from stridewise.linalg.solving import det, inv, matrix_power, matrix_rank, pinv, slogdet, solve
from stridewise.ops.linear_algebra import matmul, matrix_transpose, tensordot, vecdot
from stridewise.tensors.primitives.matrices import LinAlgError

__all__ = [
    "LinAlgError", "cholesky", "cross", "det", "diagonal", "eig", "eigh", "eigvals", "eigvalsh",
    "inv", "matmul", "matrix_norm", "matrix_power", "matrix_rank", "matrix_transpose", "outer",
    "pinv", "qr", "slogdet", "solve", "svd", "svdvals", "tensordot", "trace", "vecdot",
    "vector_norm",
]  # fmt: skip
_publish(__name__, map(globals().get, __all__))
_explain_calls(globals())
