"""Attention with several heads, and the projections around it."""

import math
from collections.abc import Sequence
from typing import Any

from stridewise.backends.registry import DeviceLike
from stridewise.core.dtypes import DTypeLike, kind
from stridewise.core.errors import ArgumentError, DTypeError, ShapeError
from stridewise.nn import functional as F
from stridewise.nn import init
from stridewise.nn.functional.arguments import as_count, check_fraction, together, widened
from stridewise.nn.layers.dense import Linear
from stridewise.nn.module import Module
from stridewise.nn.parameter import Parameter
from stridewise.ops.creation import arange, empty, zeros
from stridewise.ops.joining import split
from stridewise.ops.manipulation import flatten, swapaxes
from stridewise.ops.searching import where
from stridewise.tensors.coercion import TensorLike
from stridewise.tensors.tensor import Tensor


class MultiheadAttention(Module):
    """Projects queries, keys and values, attends with each head, and projects the result.

    Args:
        embed_dim: The width of the queries and of the result, which the heads share equally.
        num_heads: The number of heads.
        dropout: The probability of dropping each weight in training.
        bias: Whether the projections add a learned bias.
        kdim, vdim: The widths of the keys and the values; `embed_dim` by default.
        batch_first: Whether batches are (N, L, E), and not (L, N, E).
        device, dtype: Those of the parameters; the CPU and float32 by default.

    Example:
        >>> attention, x = sw.nn.MultiheadAttention(16, 4, batch_first=True), sw.ones((2, 5, 16))
        >>> mixed, weights = attention(x, x, x)
        >>> mixed.shape, weights.shape
        ((2, 5, 16), (2, 5, 5))
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        *,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        self.embed_dim = width = as_count(embed_dim, "embed_dim")
        self.num_heads = as_count(num_heads, "num_heads")
        if width % self.num_heads:
            raise ArgumentError(f"embed_dim {width} does not divide among {num_heads} heads.")
        check_fraction("dropout", dropout)
        self.kdim = width if kdim is None else as_count(kdim, "kdim")
        self.vdim = width if vdim is None else as_count(vdim, "vdim")
        self.head_dim = width // self.num_heads
        self.dropout, self.batch_first = dropout, batch_first

        def draw(*shape: int) -> Parameter:
            return Parameter(init.xavier_uniform_(empty(shape, device=device, dtype=dtype)))

        is_packed = width == self.kdim == self.vdim
        self.in_proj_weight = draw(3 * width, width) if is_packed else None
        self.q_proj_weight, self.k_proj_weight, self.v_proj_weight = (
            None if is_packed else draw(width, given) for given in (width, self.kdim, self.vdim)
        )
        self.in_proj_bias = (
            Parameter(zeros(3 * width, device=device, dtype=dtype)) if bias else None
        )
        self.out_proj = Linear(width, width, bias, device=device, dtype=dtype)
        if self.out_proj.bias is not None:
            init.zeros_(self.out_proj.bias)

    def forward(
        self,
        query: TensorLike,
        key: TensorLike,
        value: TensorLike,
        key_padding_mask: TensorLike | None = None,
        need_weights: bool = True,
        attn_mask: TensorLike | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """Return the result, in the queries' shape, and the weights (N, L, S) or None.

        Args:
            query, key, value: Sequences of L, S and S vectors, or batches of them.
            key_padding_mask: (N, S). In both masks True forbids, and floats are added to scores.
            need_weights: False is faster, and never holds the matrix of scores.
            attn_mask: (L, S) or (N * num_heads, L, S).
            average_attn_weights: False returns each head's weights, as (N, num_heads, L, S).
            is_causal: Whether query i sees only the keys 0 to i, whatever else is masked.

        Example:
            >>> attention, x = sw.nn.MultiheadAttention(4, 2), sw.ones((2, 4))
            >>> attention(x, x, x, is_causal=True)[1].tolist()
            [[1.0, 0.0], [0.5, 0.5]]
        """
        *inputs, padding, mask = together(query, key, value, key_padding_mask, attn_mask)
        self._check(*inputs)
        is_batch = inputs[0].ndim == 3
        q, k, v = map(self._as_heads, self._projected(*inputs))
        bias = self._bias(padding, mask, q, k.shape[2], is_batch)
        if is_causal and (need_weights or bias is not None):
            rows, columns = (arange(x.shape[2], device=q.device) for x in (q, k))
            bias = where(rows[:, None] < columns, -math.inf, 0.0 if bias is None else bias)
            is_causal = False
        share, weights = self.dropout if self.training else 0.0, None
        if need_weights:
            weights = F.dropout(_weights(q, k, bias), share)
            mixed = (weights @ v).to(dtype=q.dtype)
            weights = (weights.mean(1) if average_attn_weights else weights).to(dtype=q.dtype)
            weights = weights if is_batch else weights[0]
        else:
            mixed = F.scaled_dot_product_attention(q, k, v, bias, share, is_causal)
        mixed = mixed.permute((0, 2, 1, 3) if self.batch_first or not is_batch else (2, 0, 1, 3))
        return self.out_proj(flatten(mixed if is_batch else mixed[0], -2)), weights

    def _check(self, q: Tensor, k: Tensor, v: Tensor) -> None:
        widths, batch = (self.embed_dim, self.kdim, self.vdim), 0 if self.batch_first else 1
        if not (
            q.ndim == k.ndim in (2, 3)
            and k.shape[:-1] == v.shape[:-1]
            and (q.shape[-1], k.shape[-1], v.shape[-1]) == widths
            and (q.ndim == 2 or q.shape[batch] == k.shape[batch])
        ):
            order = "(N, L, E)" if self.batch_first else "(L, N, E)"
            raise ShapeError(
                f"MultiheadAttention: query, key and value must be {order} or (L, E), with widths "
                f"{widths} and a value for each key, not {q.shape}, {k.shape} and {v.shape}."
            )

    def _projected(self, q: Tensor, k: Tensor, v: Tensor) -> Sequence[Tensor]:
        packed, bias = self.in_proj_weight, self.in_proj_bias
        if packed is not None and q is k is v:
            return split(F.linear(q, packed, bias), 3, axis=-1)
        separate = (self.q_proj_weight, self.k_proj_weight, self.v_proj_weight)
        weights: Sequence[Any] = separate if packed is None else split(packed, 3)
        return list(
            map(F.linear, (q, k, v), weights, [None] * 3 if bias is None else split(bias, 3))
        )

    def _as_heads(self, x: Tensor) -> Tensor:
        """Return the view (N, heads, length, head_dim)."""
        x = x[None] if x.ndim == 2 else x if self.batch_first else swapaxes(x, 0, 1)
        return swapaxes(x.reshape(*x.shape[:2], self.num_heads, self.head_dim), 1, 2)

    def _bias(
        self, padding: Tensor | None, mask: Tensor | None, q: Tensor, keys: int, is_batch: bool
    ) -> Tensor | None:
        """Return what both masks add to the scores (N, heads, L, S)."""
        batch, heads, queries, _ = q.shape
        if mask is not None:
            mask = _as_bias(mask, "attn_mask", (queries, keys), (batch * heads, queries, keys))
            mask = mask if mask.ndim == 2 else mask.reshape(batch, heads, queries, keys)
        if padding is None:
            return mask
        padding = _as_bias(padding, "key_padding_mask", (batch, keys) if is_batch else (keys,))
        padding = padding.reshape(batch, 1, 1, keys)
        return padding if mask is None else padding + mask


def _as_bias(mask: Tensor, name: str, *shapes: tuple[int, ...]) -> Tensor:
    if mask.shape not in shapes:
        allowed = " or ".join(map(str, shapes))
        raise ShapeError(f"MultiheadAttention: {name} must have shape {allowed}, not {mask.shape}.")
    if kind(mask.dtype) not in "bf":
        raise DTypeError(f"MultiheadAttention: {name} must hold bool or floats, not {mask.dtype}.")
    return where(mask, -math.inf, 0.0) if kind(mask.dtype) == "b" else mask


def _weights(q: Tensor, k: Tensor, bias: Tensor | None) -> Tensor:
    """Return the softmax of the scores. A query that is allowed no key gets zeros, and not NaN."""
    scores = (widened(q) / math.sqrt(q.shape[-1])) @ k.mT
    if bias is None:
        return F.softmax(scores, -1)
    blind = (bias == -math.inf).all(-1, keepdims=True)
    return where(blind, 0, F.softmax(scores + where(blind, 0, bias).to(dtype=scores.dtype), -1))
