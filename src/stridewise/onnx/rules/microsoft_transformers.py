"""ONNX Runtime's own operators, which its optimiser leaves in many published transformers."""

from functools import partial, reduce
from itertools import accumulate
from typing import Literal

import stridewise as sw
import stridewise.nn.functional as F
from stridewise.core.errors import ArgumentError, ShapeError, UnsupportedError
from stridewise.core.shapes import as_axis
from stridewise.nn.functional.arguments import widened
from stridewise.onnx.registry import Int, rule
from stridewise.onnx.rules.attention import (
    Visibility,
    attend,
    join_heads,
    rotary_embedding,
    split_heads,
    with_past,
)
from stridewise.onnx.rules.microsoft import matmul_integer_to_float
from stridewise.ops.checked import checked_indices
from stridewise.tensors.tensor import Tensor

microsoft = partial(rule, domain="com.microsoft")

# The defaults of their schemas.
_EPSILON = 1e-12
_MASK_FILTER_VALUE = -10000.0


@microsoft("Gelu")
@microsoft("BiasGelu")
def gelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    return F.gelu(_plus(x, bias))


@microsoft("FastGelu")
def fast_gelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    return F.gelu(_plus(x, bias), approximate="tanh")


@microsoft("QuickGelu")
def quick_gelu(x: Tensor, *, alpha: float = 1.702) -> Tensor:
    return F.silu(x) if alpha == 1 else x * F.sigmoid(alpha * x)


def _plus(x: Tensor, bias: Tensor | None) -> Tensor:
    return x if bias is None else x + bias


@microsoft("FusedMatMul")
def fused_matmul(
    a: Tensor,
    b: Tensor,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Tensor:
    def turned(x: Tensor, is_transposed: int, has_rows_first: int) -> Tensor:
        x = sw.moveaxis(x, 0, -2) if has_rows_first else x
        return x.mT if is_transposed and x.ndim > 1 else x

    product = turned(a, transA, transBatchA) @ turned(b, transB, transBatchB)
    return product if alpha == 1 else product * alpha


@rule("SimplifiedLayerNormalization")  # its own, though in the standard's domain
def simplified_layer_norm(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: Literal[1] = 1
) -> Tensor:
    shape = x.shape[as_axis(axis, x.ndim) :]
    if scale.shape == shape:
        return F.rms_norm(x, shape, scale, epsilon).to(dtype=scale.dtype)
    return (F.rms_norm(widened(x), shape, None, epsilon) * scale).to(dtype=scale.dtype)


@microsoft("SkipLayerNormalization")
def skip_layer_norm(
    x: Tensor,
    skip: Tensor,
    gamma: Tensor,
    beta: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float = _EPSILON,
    output_count: int,
) -> tuple[Tensor, ...]:
    total = _plus(x, bias) + skip
    y = F.layer_norm(total, total.shape[-1:], gamma, beta, epsilon).to(dtype=x.dtype)
    if output_count == 1:
        return (y,)
    mean = sw.mean(widened(total), axis=-1, keepdims=True)
    return y, mean, _inverse_root_mean_square(total - mean, epsilon), total


@microsoft("SkipSimplifiedLayerNormalization")
def skip_simplified_layer_norm(
    x: Tensor,
    skip: Tensor,
    gamma: Tensor,
    bias: Tensor | None = None,
    *,
    epsilon: float = _EPSILON,
    output_count: int,
) -> tuple[Tensor, ...]:
    total = _plus(x, bias) + skip
    y = F.rms_norm(total, total.shape[-1:], gamma, epsilon).to(dtype=x.dtype)
    if output_count == 1:
        return (y,)
    inverse = _inverse_root_mean_square(total, epsilon)
    return y, sw.zeros_like(inverse), inverse, total


def _inverse_root_mean_square(x: Tensor, epsilon: float) -> Tensor:
    return 1 / sw.sqrt(sw.mean(sw.square(widened(x)), axis=-1, keepdims=True) + epsilon)


@microsoft("EmbedLayerNormalization")
def embed_layer_norm(
    input_ids: Tensor,
    segment_ids: Tensor | None,
    words: Tensor,
    positions: Tensor,
    segments: Tensor | None,
    gamma: Tensor,
    beta: Tensor,
    mask: Tensor | None = None,
    position_ids: Tensor | None = None,
    *,
    epsilon: float = _EPSILON,
    mask_index_type: Literal[0, 1] = 1,  # it only tells shape inference which outputs there are
) -> tuple[Tensor, Tensor, Tensor]:
    if (segment_ids is None) != (segments is None):
        raise ArgumentError("segment_ids and segment_embedding must be given together.")
    if position_ids is None:
        position_ids = sw.arange(input_ids.shape[1], device=words.device)
    total = F.embedding(input_ids, words) + F.embedding(position_ids, positions)
    if segment_ids is not None and segments is not None:
        total = total + F.embedding(segment_ids, segments)
    y = F.layer_norm(total, total.shape[-1:], gamma, beta, epsilon)
    return y, _lengths(input_ids, mask), total


@microsoft("QEmbedLayerNormalization", untrained=range(8, 13))
def quantized_embed_layer_norm(
    input_ids: Tensor,
    segment_ids: Tensor | None,
    words: Tensor,
    positions: Tensor,
    segments: Tensor | None,
    gamma: Tensor,
    beta: Tensor,
    mask: Tensor | None,
    *scales_then_zeros: Tensor | None,
    epsilon: float = _EPSILON,
    mask_index_type: Literal[0, 1] = 1,
) -> tuple[Tensor, Tensor]:
    places = sw.arange(input_ids.shape[1], device=words.device)
    picked = [F.embedding(input_ids, words), F.embedding(places, positions)]
    if segment_ids is not None and segments is not None:
        picked.append(F.embedding(segment_ids, segments))
    scales, zeros = scales_then_zeros[:5], scales_then_zeros[5:]
    total = reduce(sw.add, map(_dequantized, picked, scales, zeros))
    gamma, beta = map(_dequantized, (gamma, beta), scales[3:], zeros[3:])
    return F.layer_norm(total, total.shape[-1:], gamma, beta, epsilon), _lengths(input_ids, mask)


def _dequantized(codes: Tensor, scale: Tensor | None, zero: Tensor | None) -> Tensor:
    if scale is None or zero is None:
        raise ArgumentError(f"the codes of shape {codes.shape} need a scale and a zero point.")
    return sw.dequantize(codes, scale, zero)


def _lengths(input_ids: Tensor, mask: Tensor | None) -> Tensor:
    lengths = sw.zeros(len(input_ids)) if mask is None else sw.sum(mask == 1, axis=1)
    return lengths.to(dtype=sw.int32)


@microsoft("RotaryEmbedding", untrained=(2, 3))
def rotary(
    x: Tensor,
    position_ids: Tensor,
    cos: Tensor,
    sin: Tensor,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    is_packed_batching: Literal[0] = 0,
    scale: Literal[1] = 1,
) -> Tensor:
    if position_ids.ndim < 2:  # the first token's
        position_ids = position_ids.reshape(1, 1) + sw.arange(x.shape[-2], device=x.device)
    if x.ndim == 3 and not num_heads and not rotary_embedding_dim:
        num_heads = x.shape[2] // (2 * cos.shape[1])
    return rotary_embedding(
        x,
        cos,
        sin,
        position_ids,
        interleaved=interleaved,
        num_heads=num_heads,
        rotary_embedding_dim=rotary_embedding_dim,
    )


@microsoft("Attention")
def projected_attention(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    mask_index: Tensor | None = None,
    past: Tensor | None = None,
    attention_bias: Tensor | None = None,
    *,
    num_heads: int,
    qkv_hidden_sizes: list[int] | None = None,
    unidirectional: int = 0,
    scale: float = 0.0,
    mask_filter_value: float = _MASK_FILTER_VALUE,
    do_rotary: Literal[0] = 0,
    past_present_share_buffer: Literal[0] = 0,
    output_count: int,
) -> tuple[Tensor, ...]:
    heads = _unpacked(F.linear(x, weights.mT, bias), qkv_hidden_sizes)
    options = num_heads, unidirectional, scale, mask_filter_value, output_count
    return _self_attention(heads, mask_index, past, attention_bias, *options)


@microsoft("QAttention", untrained=(3, 4))
def quantized_attention(
    x: Tensor,
    weights: Tensor,
    bias: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    mask_index: Tensor | None = None,
    x_zero: Tensor | None = None,
    weight_zero: Tensor | None = None,
    past: Tensor | None = None,
    *,
    num_heads: int,
    unidirectional: int = 0,
    scale: float = 0.0,
    mask_filter_value: float = _MASK_FILTER_VALUE,
    do_rotary: Literal[0] = 0,
    past_present_share_buffer: Literal[0] = 0,
    output_count: int,
) -> tuple[Tensor, ...]:
    heads = matmul_integer_to_float(x, weights, x_scale, weight_scale, x_zero, weight_zero, bias)
    options = num_heads, unidirectional, scale, mask_filter_value, output_count
    return _self_attention(_unpacked(heads, None), mask_index, past, None, *options)


def _self_attention(
    heads: list[Tensor],
    mask_index: Tensor | None,
    past: Tensor | None,
    attention_bias: Tensor | None,
    num_heads: int,
    unidirectional: int,
    scale: float,
    mask_filter_value: float,
    output_count: int,
) -> tuple[Tensor, ...]:
    q, k, v = heads
    past_key, past_value = (None, None) if past is None else sw.unstack(past)
    y, k, v = multi_head_attention(
        *(q, k, v, None, mask_index, attention_bias, past_key, past_value),
        num_heads=num_heads,
        unidirectional=unidirectional,
        scale=scale,
        mask_filter_value=mask_filter_value,
    )
    return (y,) if output_count == 1 else (y, sw.stack([k, v]))


def _unpacked(x: Tensor, sizes: list[int] | None) -> list[Tensor]:
    """Return the queries, keys and values that lie side by side on the last axis."""
    if sizes and (len(sizes) != 3 or sum(sizes) != x.shape[-1]):
        raise ShapeError(f"shape {x.shape} does not hold queries, keys and values of {sizes}.")
    return sw.split(x, [*accumulate(sizes[:2])] if sizes else 3, -1)


@microsoft("MultiHeadAttention")
def multi_head_attention(
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    bias: Tensor | None = None,
    key_padding_mask: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    *,
    num_heads: int,
    unidirectional: int = 0,
    scale: float = 0.0,
    mask_filter_value: float = _MASK_FILTER_VALUE,
) -> tuple[Tensor, Tensor, Tensor]:
    if key is None or value is None:
        raise UnsupportedError("packed queries, keys and values are not supported.")
    if bias is not None:
        q_bias, k_bias, v_bias = sw.split(bias, [query.shape[2], 2 * query.shape[2]])
        query = query + q_bias
        if key.ndim == 3:  # those that come split into heads are a cache, with their bias in it
            key, value = key + k_bias, value + v_bias
    q, k, v = (split_heads(x, num_heads) for x in (query, key, value))
    k, v, start = with_past(q, k, v, past_key, past_value)
    mask = attention_bias
    if key_padding_mask is not None:
        allowed = _allowed(key_padding_mask, q.shape[0], k.shape[2])
        mask = _plus(sw.where(allowed, 0, sw.asarray(mask_filter_value, device=q.device)), mask)
    sees = Visibility(mask, start=start, after=0) if unidirectional else Visibility(mask)
    return join_heads(attend(q, k, v, sees, scale or None)), k, v


def _allowed(mask: Tensor, batch: int, keys: int) -> Tensor:
    """Return which pairs a mask of ones and zeros allows, or one of ends and perhaps starts."""
    if mask.ndim in (2, 3):
        return (mask[:, None, None] if mask.ndim == 2 else mask[:, None]) > 0
    if mask.shape not in ((batch,), (2 * batch,)):
        raise UnsupportedError(f"a mask of shape {mask.shape} is not supported.")
    key, limits = sw.arange(keys, device=mask.device), mask.reshape(-1, 1, 1, 1)
    is_early = key < limits[:batch]
    return is_early if mask.size == batch else is_early & (key >= limits[batch:])


@microsoft("GroupQueryAttention", untrained=(7, 8))
def group_query_attention(
    query: Tensor,
    key: Tensor | None,
    value: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    seqlens_k: Tensor,
    total_sequence_length: Int,
    cos: Tensor | None = None,
    sin: Tensor | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    softcap: float = 0.0,
    local_window_size: int = -1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    causal: Literal[1] = 1,
    smooth_softmax: Literal[-1, 0] = 0,
    qk_output: Literal[0] = 0,
) -> tuple[Tensor, Tensor, Tensor]:
    if key is None or value is None:
        packed = split_heads(query, num_heads + 2 * kv_num_heads)
        q, k, v = sw.split(packed, [num_heads, num_heads + kv_num_heads], 1)
    else:
        q = split_heads(query, num_heads)
        k, v = split_heads(key, kv_num_heads), split_heads(value, kv_num_heads)
    count, lengths = q.shape[2], seqlens_k.reshape(q.shape[0]) + 1
    capacity = max(total_sequence_length, 0 if past_key is None else past_key.shape[2])
    is_prompt = count == total_sequence_length  # the shorter ones are then padded at their ends
    start = sw.zeros_like(lengths) if is_prompt else lengths - count
    places = start[:, None] + sw.arange(count, device=q.device)
    places = checked_indices(places, capacity, "seqlens_k", "position")
    if do_rotary:
        if cos is None or sin is None:
            raise ArgumentError("do_rotary needs cos_cache and sin_cache.")
        turn = partial(
            rotary_embedding, interleaved=rotary_interleaved, rotary_embedding_dim=2 * cos.shape[1]
        )
        q, k = turn(q, cos, sin, places), turn(k, cos, sin, places)
    k, v = _written(past_key, k, places, capacity), _written(past_value, v, places, capacity)
    sees = Visibility(None, lengths, None, after=0)
    if is_prompt:
        sees = sees._replace(start=0)
    if local_window_size > 0:  # it counts the query's own key
        sees = sees._replace(before=local_window_size - 1)
    return join_heads(attend(q, k, v, sees, scale or None, softcap)), k, v


def _written(past: Tensor | None, new: Tensor, places: Tensor, capacity: int) -> Tensor:
    """Return a cache of some capacity, with new entries at places that are (batch, count)."""
    past = new[:, :, :0] if past is None else past
    cache = sw.pad(past, [(0, 0), (0, 0), (0, capacity - past.shape[2]), (0, 0)])
    cache[sw.arange(new.shape[0], device=new.device)[:, None], :, places] = sw.swapaxes(new, 1, 2)
    return cache
