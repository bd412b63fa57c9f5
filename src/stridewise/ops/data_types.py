"""Casting, and asking about dtypes."""

from stridewise.backends.registry import DeviceLike
from stridewise.core import promotion
from stridewise.core.dtypes import DType, DTypeLike, as_dtype
from stridewise.core.errors import ArgumentError
from stridewise.tensors.coercion import Scalar, TensorLike, as_tensor, scalar_kind
from stridewise.tensors.tensor import Tensor


def astype(
    x: TensorLike, dtype: DTypeLike, /, *, copy: bool = True, device: DeviceLike | None = None
) -> Tensor:
    """Cast, keeping the layout. Floats saturate when they become integers, and NaN gives 0."""
    return as_tensor(x).to(device, dtype=as_dtype(dtype), copy=copy)


def result_type(*arrays_and_dtypes: Tensor | DTypeLike | Scalar) -> DType:
    """Return the dtype in which tensors, dtypes and numbers meet."""
    if not arrays_and_dtypes:
        raise ArgumentError("result_type needs at least one tensor, dtype or number.")
    numbers = [kind for kind in map(scalar_kind, arrays_and_dtypes) if kind]
    strong = [
        as_dtype(x if isinstance(x, type) else getattr(x, "dtype", x))  # type: ignore[arg-type]
        for x in arrays_and_dtypes
        if not scalar_kind(x)
    ]
    result = promotion.promote(*strong or [promotion.DEFAULTS[kind] for kind in numbers])
    for kind in numbers:
        result = promotion.scalar_dtype(kind, result)
    return result
