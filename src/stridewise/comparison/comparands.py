"""What may be compared, and walking two such things side by side without a dense copy."""

from collections.abc import Iterator
from math import prod
from typing import Any, TypeAlias

import numpy as np

from stridewise.core.dtypes import NDArray, kind
from stridewise.core.shapes import slabs
from stridewise.sparse.tensor import SparseTensor
from stridewise.tensors.coercion import as_tensor

Comparand: TypeAlias = NDArray | SparseTensor  # sparse only if too large to make dense

_LARGEST_MADE_DENSE = 1 << 22  # elements; only dense tensors get causes, but they take memory


def as_comparand(value: Any) -> Comparand:
    """Return the values of a tensor on any device, or of anything that `asarray` takes."""
    if isinstance(value, SparseTensor):
        if prod(value.shape) > _LARGEST_MADE_DENSE:
            return value
        value = value.to_dense()
    if getattr(value, "requires_grad", False):  # PyTorch's tensors too
        value = value.detach()
    return as_tensor(value).numpy()


def as_comparands(actual: Any, expected: Any) -> tuple[Comparand, Comparand]:
    """Return both. Python's floats take the other side's precision, or keep theirs."""
    pair = [None if _is_python(x) else as_comparand(x) for x in (actual, expected)]
    floats = [x.dtype for x in pair if x is not None and kind(x.dtype) == "f"]
    first, second = (
        _from_python(value, floats) if known is None else known
        for value, known in zip((actual, expected), pair, strict=True)
    )
    return first, second


def _is_python(value: Any) -> bool:
    while isinstance(value, (list, tuple)) and value:
        value = value[0]
    return type(value) in (bool, int, float, complex)


def _from_python(value: Any, floats: list[np.dtype[Any]]) -> NDArray:
    usual = as_tensor(value)
    if kind(usual.dtype) not in "fc":
        return usual.numpy()
    full = np.dtype(complex if kind(usual.dtype) == "c" else float)
    return as_tensor(value, floats[0] if floats and full.kind == "f" else full).numpy()


def entries(x: SparseTensor) -> tuple[NDArray, NDArray]:
    """Return the row-major positions and the values that a sparse tensor stores."""
    return x.keys.numpy(), x.values.detach().numpy()


def on_shared_keys(actual: SparseTensor, expected: SparseTensor) -> tuple[NDArray, ...]:
    """Return the positions that either stores, and the values of each there."""
    both = entries(actual), entries(expected)
    keys = np.union1d(both[0][0], both[1][0])
    filled = [np.zeros(keys.size, values.dtype) for _, values in both]
    for target, (own, values) in zip(filled, both, strict=True):
        target[np.searchsorted(keys, own)] = values
    return keys, *filled


def flat_parts(x: Comparand) -> Iterator[NDArray]:
    """Yield the elements in row-major order, in the same parts for every comparand of one shape."""
    shape = x.shape or (1,)
    if isinstance(x, np.ndarray):
        yield from (x.reshape(shape)[index] for index in slabs(shape))
        return
    keys, values = entries(x)
    start, outline = 0, np.broadcast_to(False, shape)
    for index in slabs(shape):
        part = np.zeros(outline[index].size, values.dtype)
        held = slice(*np.searchsorted(keys, (start, start + part.size)))
        part[keys[held] - start] = values[held]
        start += part.size
        yield part
