"""Attention."""

import math

from stridewise.core import dtypes
from stridewise.core.errors import ArgumentError, DTypeError, ShapeError
from stridewise.core.promotion import floating, promote
from stridewise.core.shapes import Shape
from stridewise.nn.functional.activations import softmax
from stridewise.nn.functional.arguments import check_fraction, present, widened
from stridewise.nn.functional.noise import dropout
from stridewise.ops.creation import arange
from stridewise.ops.searching import where
from stridewise.tensors.coercion import TensorLike
from stridewise.tensors.tensor import Tensor


def scaled_dot_product_attention(
    query: TensorLike,
    key: TensorLike,
    value: TensorLike,
    attn_mask: TensorLike | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
) -> Tensor:
    """Mix values by how well their keys match each query, giving shape (..., L, V).

    Args:
        query, key, value: Tensors of shapes (..., L, E), (..., S, E) and (..., S, V).
        attn_mask: What broadcasts to (..., L, S): True allows a pair, and floats are added to the
            scores. A query that is allowed no key gives zeros.
        dropout_p: The probability of dropping each weight.
        is_causal: Whether query i is allowed only the keys 0 to i, in place of a mask.
        scale: The factor of the scores; 1 / sqrt(E) by default.

    Example:
        >>> alike, values = sw.ones((2, 4)), [[10.0], [20.0]]
        >>> F.scaled_dot_product_attention(alike, alike, values, is_causal=True).tolist()
        [[10.0], [15.0]]
    """
    q, k, v, *masks = present(query, key, value, attn_mask)
    if min(q.ndim, k.ndim, v.ndim) < 2 or q.shape[-1] != k.shape[-1] or k.shape[-2] != v.shape[-2]:
        raise ShapeError(
            "attention: query, key and value must be (..., L, E), (..., S, E) and (..., S, V), "
            f"not {q.shape}, {k.shape} and {v.shape}."
        )
    if is_causal and attn_mask is not None:
        raise ArgumentError("attention: give attn_mask or is_causal, not both.")
    check_fraction("attention: dropout_p", dropout_p)
    factor = 1 / math.sqrt(max(q.shape[-1], 1)) if scale is None else scale
    scores = (widened(q) * factor) @ k.mT
    if is_causal:
        queries, keys = (arange(count, device=q.device) for count in scores.shape[-2:])
        scores = where(queries[:, None] >= keys, scores, -math.inf)
    if attn_mask is None:
        mixed = dropout(softmax(scores, -1), dropout_p) @ v
    else:
        bias = _as_bias(masks[0], scores.shape).to(dtype=scores.dtype)
        # The softmax of nothing but -inf is NaN, which would spread through every gradient.
        blind = (bias == -math.inf).all(-1, keepdims=True)
        weights = softmax(scores + where(blind, 0, bias), -1)
        mixed = where(blind, 0, dropout(weights, dropout_p) @ v)
    layout = q.layout if q.ndim == mixed.ndim else None
    return mixed.to(dtype=floating(promote(q.dtype, k.dtype, v.dtype)), layout=layout)


def _as_bias(mask: Tensor, scores: Shape) -> Tensor:
    sizes = zip(mask.shape[::-1], scores[::-1], strict=False)
    if mask.ndim > len(scores) or any(size not in (1, wanted) for size, wanted in sizes):
        raise ShapeError(f"attention: attn_mask {mask.shape} does not broadcast to {scores}.")
    if dtypes.kind(mask.dtype) not in "bf":
        raise DTypeError(f"attention: attn_mask must hold bool or floats, not {mask._form}.")
    mask = mask if mask.ndim else mask[None]
    return where(mask, 0.0, -math.inf) if mask.dtype == dtypes.bool_ else mask
