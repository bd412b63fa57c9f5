"""Sparse tensors of any rank, stored as sorted 64-bit keys and their values."""

from stridewise.core.publishing import publish as _publish
from stridewise.sparse.creation import coo, from_dense, from_keys, from_scipy, zeros
from stridewise.sparse.tensor import SparseTensor

__all__ = ["SparseTensor", "coo", "from_dense", "from_keys", "from_scipy", "zeros"]
_publish(__name__, map(globals().get, __all__))
