"""Attention and rotary embedding."""

import math
from functools import reduce
from operator import and_
from typing import Literal, NamedTuple

import stridewise as sw
import stridewise.nn.functional as F
from stridewise.core.errors import ArgumentError, ShapeError
from stridewise.nn.functional.arguments import widened
from stridewise.onnx.registry import ElementType, rule
from stridewise.tensors.tensor import Tensor

_UNBOUNDED = -1


class Visibility(NamedTuple):
    """Which keys a query sees. Query i stands at `start` + i, among the first `lengths` keys."""

    mask: Tensor | None = None  # True allows a pair, and floats are added to the scores
    lengths: Tensor | None = None  # (batch,)
    start: Tensor | int | None = 0  # a tensor is (batch,); with None, the queries are the newest
    before: int = _UNBOUNDED  # how many keys a query sees on each side of its own
    after: int = _UNBOUNDED

    def as_mask(self, q: Tensor, keys: int) -> Tensor | None:
        """Return all of it as one mask."""
        if self.lengths is None and self.before == self.after == _UNBOUNDED:
            return self.mask
        queries, key = q.shape[2], sw.arange(keys, device=q.device)
        end = keys if self.lengths is None else _by_batch(self.lengths)
        start = end - queries if self.start is None else _by_batch(self.start)
        query = sw.arange(queries, device=q.device)[:, None] + start
        limits = [] if self.lengths is None else [key < end]
        limits += [] if self.before == _UNBOUNDED else [query - key <= self.before]
        limits += [] if self.after == _UNBOUNDED else [key - query <= self.after]
        allowed: Tensor = reduce(and_, limits)
        if self.mask is None:
            return allowed
        return sw.where(allowed, self.mask, _barred(self.mask))


def _by_batch(x: Tensor | int) -> Tensor | int:
    return x.reshape(-1, 1, 1, 1) if isinstance(x, Tensor) else x


def _barred(mask: Tensor) -> float:
    return False if mask.dtype == sw.bool else -math.inf


def attend(
    q: Tensor, k: Tensor, v: Tensor, sees: Visibility, scale: float | None, softcap: float = 0.0
) -> Tensor:
    """Return the attention of tensors that are (batch, heads, length, depth)."""
    if softcap:
        return _mixed(_stages(q, k, sees, scale, softcap)[-1], v).to(dtype=q.dtype)
    keys, lengths = k.shape[2], sees.lengths
    is_triangle = sees.mask is None and (sees.before, sees.after) == (_UNBOUNDED, 0)
    is_first = lengths is None and isinstance(sees.start, int) and sees.start == 0
    if is_triangle and (is_first or sees.start is None):  # no mask need be made, or read
        filled = keys if lengths is None and not is_first else lengths
        y = F.scaled_dot_product_attention(
            q, k, v, is_causal=True, scale=scale, enable_gqa=True, key_length=filled
        )
    else:
        mask = sees.mask if sees.before == sees.after == _UNBOUNDED else sees.as_mask(q, keys)
        y = F.scaled_dot_product_attention(
            q, k, v, mask, scale=scale, enable_gqa=True, key_length=lengths
        )
    return y.to(dtype=q.dtype)


def _stages(
    q: Tensor, k: Tensor, sees: Visibility, scale: float | None, softcap: float
) -> list[Tensor]:
    """Return the scores as they are, capped, masked, and as weights."""
    scores = _mixed(widened(q), k.mT) * (q.shape[3] ** -0.5 if scale is None else scale)
    masked = capped = sw.tanh(scores / softcap) * softcap if softcap else scores
    if (mask := sees.as_mask(q, k.shape[2])) is not None:
        mask = sw.broadcast_to(mask, scores.shape)
        masked = sw.where(mask, capped, -math.inf) if mask.dtype == sw.bool else capped + mask
    is_blind = sw.all(masked == -math.inf, axis=-1, keepdims=True)
    weights = sw.where(is_blind, 0, F.softmax(sw.where(is_blind, 0, masked), -1))
    return [scores, capped, masked, weights]


def _mixed(a: Tensor, b: Tensor) -> Tensor:
    """Return a product in which each of b's heads serves a run of a's."""
    (batch, heads, rows, depth), groups = a.shape, b.shape[1]
    if not groups or heads % groups:
        raise ShapeError(f"the {groups} heads of keys and values do not divide {heads} of queries.")
    product = a.reshape(batch, groups, heads // groups * rows, depth) @ widened(b)
    return product.reshape(batch, heads, rows, b.shape[3])


def split_heads(x: Tensor, heads: int | None) -> Tensor:
    """Return (batch, length, heads * depth) as (batch, heads, length, depth), unless it is so."""
    if x.ndim == 4 and (not heads or heads == x.shape[1]):
        return x
    if x.ndim != 3 or not heads or heads < 0 or x.shape[2] % heads:
        raise ShapeError(f"shape {x.shape} cannot be split into {heads} heads.")
    return sw.swapaxes(x.reshape(*x.shape[:2], heads, x.shape[2] // heads), 1, 2)


def join_heads(x: Tensor) -> Tensor:
    """Undo `split_heads`."""
    batch, heads, length, depth = x.shape
    return sw.swapaxes(x, 1, 2).reshape(batch, length, heads * depth)


def with_past(
    q: Tensor, k: Tensor, v: Tensor, past_key: Tensor | None, past_value: Tensor | None
) -> tuple[Tensor, Tensor, int | None]:
    """Return all the keys and values, and `Visibility.start`."""
    if past_key is None and past_value is None:
        return k, v, 0
    if past_key is None or past_value is None:
        raise ArgumentError("past_key and past_value must be given together.")
    start = None if k.shape[2] == q.shape[2] else past_key.shape[2]
    return sw.concat([past_key, k], axis=2), sw.concat([past_value, v], axis=2), start


@rule("Attention", since=23)
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    nonpad_kv_seqlen: Tensor | None = None,
    *,
    is_causal: int = 0,
    q_num_heads: int | None = None,
    kv_num_heads: int | None = None,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: ElementType | None = None,
    qk_matmul_output_mode: Literal[0, 1, 2, 3] = 0,
    left_window_size: int = _UNBOUNDED,
    right_window_size: int = _UNBOUNDED,
    output_count: int,
) -> tuple[Tensor, ...]:
    if min(left_window_size, right_window_size) < _UNBOUNDED:
        raise ArgumentError(f"a window cannot reach {left_window_size} and {right_window_size}.")
    if nonpad_kv_seqlen is not None and past_key is not None:
        raise ArgumentError("nonpad_kv_seqlen cannot be given with past_key.")
    q = split_heads(query, q_num_heads)
    k, v = split_heads(key, kv_num_heads), split_heads(value, kv_num_heads)
    k, v, start = with_past(q, k, v, past_key, past_value)
    if softmax_precision is not None and softmax_precision == sw.float64:  # else float32 is enough
        q = q.to(dtype=sw.float64)
    sees = Visibility(
        None if attn_mask is None else _full_mask(attn_mask, q, k.shape[2]),
        nonpad_kv_seqlen,
        start if nonpad_kv_seqlen is None else None,
        left_window_size,
        0 if is_causal else right_window_size,
    )
    if output_count < 4:
        y, scores = attend(q, k, v, sees, scale, softcap), []
    else:
        stages = _stages(q, k, sees, scale, softcap)
        y, scores = _mixed(stages[-1], v), [stages[qk_matmul_output_mode].to(dtype=query.dtype)]
    return (y if query.ndim == 4 else join_heads(y)).to(dtype=query.dtype), k, v, *scores


def _full_mask(mask: Tensor, q: Tensor, keys: int) -> Tensor:
    """Return a mask for every key: one that is too short bars the rest."""
    mask = mask if mask.dtype == sw.bool else mask.to(dtype=q.dtype)
    if not mask.ndim or mask.shape[-1] >= keys:
        return mask
    widths = [(0, 0)] * (mask.ndim - 1) + [(0, keys - mask.shape[-1])]
    return sw.pad(mask, widths, constant_values=_barred(mask))


@rule("RotaryEmbedding", since=23, untrained=(1, 2))
def rotary_embedding(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    position_ids: Tensor | None = None,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Tensor:
    heads = split_heads(x, num_heads)
    if position_ids is not None:
        cos, sin = F.embedding(position_ids, cos), F.embedding(position_ids, sin)
    width = rotary_embedding_dim or heads.shape[3]
    if cos.shape != sin.shape or cos.ndim != 3 or not 2 * cos.shape[2] == width <= heads.shape[3]:
        raise ShapeError(
            f"cosines {cos.shape} and sines {sin.shape} cannot turn {width} of each head's "
            f"{heads.shape[3]} elements."
        )
    cos, sin, turned = widened(cos[:, None]), widened(sin[:, None]), widened(heads[..., :width])
    a, b = (turned[..., ::2], turned[..., 1::2]) if interleaved else sw.split(turned, 2, -1)
    pairs = sw.stack([a * cos - b * sin, a * sin + b * cos], axis=-1 if interleaved else -2)
    y = pairs.reshape(turned.shape).to(dtype=x.dtype)
    if width < heads.shape[3]:
        y = sw.concat([y, heads[..., width:]], axis=-1)
    return y if x.ndim == 4 else join_heads(y)
