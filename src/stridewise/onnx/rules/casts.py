"""Changing a dtype. `round_mode` is for FLOAT8E8M0 alone, which tensors cannot hold."""

import stridewise as sw
from stridewise.core.dtypes import is_float8
from stridewise.onnx.registry import ElementType, rule
from stridewise.onnx.rules.elementwise import as_floats
from stridewise.tensors.dispatch import apply
from stridewise.tensors.primitives.copies import Reinterpret
from stridewise.tensors.tensor import Tensor


@rule("Cast", since=24)
def cast(x: Tensor, *, to: ElementType, saturate: int = 1, round_mode: str = "up") -> Tensor:
    if saturate and is_float8(to):
        x = sw.clip(as_floats(x), sw.finfo(to).min, sw.finfo(to).max)
    return x.to(dtype=to)


@rule("Cast", since=6)
def cast_before_24(x: Tensor, *, to: ElementType, saturate: int = 1) -> Tensor:
    """Infinity does not saturate in the float8 dtypes that have one zero."""
    if saturate and is_float8(to) and to in (sw.float8_e4m3fnuz, sw.float8_e5m2fnuz):
        x = sw.where(sw.isinf(as_floats(x)), sw.nan, as_floats(x))
    return cast(x, to=to, saturate=saturate)


@rule("CastLike", since=24)
def cast_like(x: Tensor, like: Tensor, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return cast(x, to=like.dtype, saturate=saturate)


@rule("CastLike", since=15)
def cast_like_before_24(x: Tensor, like: Tensor, *, saturate: int = 1) -> Tensor:
    return cast_before_24(x, to=like.dtype, saturate=saturate)


@rule("BitCast", since=26)
def bit_cast(x: Tensor, *, to: ElementType) -> Tensor:
    return x if to == x.dtype else apply(Reinterpret(to), x.detach())
