"""Operators that read or change a shape."""

import stridewise as sw
from stridewise.onnx.registry import Ints, Nature, Value, rule
from stridewise.tensors.tensor import Tensor


@rule("Identity")
def identity(x: Value) -> Value:
    return x


@rule("Shape", nature=Nature.SHAPE)
def shape(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return sw.asarray(x.shape[start:end], dtype=sw.int64)


@rule("Reshape", since=5)
def reshape(x: Tensor, shape: Ints, *, allowzero: int = 0) -> Tensor:
    return x.reshape([size if size or allowzero else x.shape[i] for i, size in enumerate(shape)])


@rule("Transpose")
def transpose(x: Tensor, *, perm: list[int] | None = None) -> Tensor:
    return sw.permute_dims(x, perm or range(x.ndim)[::-1])
