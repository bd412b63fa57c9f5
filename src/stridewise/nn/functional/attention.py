"""Attention."""

import math
from functools import partial
from numbers import Real

from stridewise.core import dtypes
from stridewise.core.errors import ArgumentError, BoundsError, DTypeError, ShapeError
from stridewise.core.promotion import floating
from stridewise.nn.functional.arguments import check_fraction, present, widened
from stridewise.nn.functional.noise import dropout
from stridewise.ops.checked import CheckIndices
from stridewise.ops.joining import repeat
from stridewise.tensors.coercion import TensorLike, scalar_tensor
from stridewise.tensors.dispatch import apply
from stridewise.tensors.primitives.attention import Options, attend, attend_in_steps
from stridewise.tensors.tensor import Tensor


def scaled_dot_product_attention(
    query: TensorLike,
    key: TensorLike,
    value: TensorLike,
    attn_mask: TensorLike | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    *,
    key_length: TensorLike | None = None,
) -> Tensor:
    """Mix values by how well their keys match each query, giving shape (..., L, V).

    Args:
        query, key, value: Tensors of shapes (..., L, E), (..., S, E) and (..., S, V).
        attn_mask: What broadcasts to (..., L, S): True allows a pair, and floats are added to the
            scores. A query that is allowed no key gives zeros.
        dropout_p: The probability of dropping each weight.
        is_causal: Whether query i is allowed only the keys 0 to i, in place of a mask. With
            `key_length` the queries are the newest, and i is allowed 0 to key_length - L + i.
        scale: The factor of the scores; 1 / sqrt(E) by default.
        enable_gqa: Whether key and value may have fewer heads, on axis -3, than query. Each then
            serves a run of the query's.
        key_length: How many of the S keys and values are filled; the rest have no effect. It is an
            integer, or a tensor of them for the first axes, such as (N,) for (N, H, L, E).

    Example:
        >>> alike, values = sw.ones((2, 4)), [[10.0], [20.0]]
        >>> F.scaled_dot_product_attention(alike, alike, values, is_causal=True).tolist()
        [[10.0], [15.0]]
        >>> F.scaled_dot_product_attention(alike, alike, values, key_length=1).tolist()
        [[10.0], [10.0]]
    """
    inputs = present(query, key, value, attn_mask)
    q, k, v = inputs[0].shape, inputs[1].shape, inputs[2].shape
    if min(len(q), len(k), len(v)) < 2 or q[-1] != k[-1] or k[-2] != v[-2]:
        raise ShapeError(
            "attention: query, key and value must be (..., L, E), (..., S, E) and (..., S, V), "
            f"not {q}, {k} and {v}."
        )
    if is_causal and attn_mask is not None:
        raise ArgumentError("attention: give attn_mask or is_causal, not both.")
    if type(dropout_p) is not float or dropout_p:
        check_fraction("attention: dropout_p", dropout_p)
    if scale is None:
        scale = 1 / math.sqrt(max(q[-1], 1))
    elif not isinstance(scale, Real):  # a tensor, such as a learnt temperature
        inputs[0], scale = (widened(inputs[0]) * scale).to(dtype=floating(inputs[0].dtype)), 1.0
    if key_length is not None:
        inputs.append(_as_lengths(key_length, inputs[0], k[-2], max(len(q), len(k), len(v)) - 2))
    group = _group_heads(inputs) if enable_gqa else 1

    has_mask, has_lengths = attn_mask is not None, key_length is not None
    options = Options(float(scale), bool(is_causal), has_mask, has_lengths, group)
    if dropout_p:
        return attend_in_steps(options, inputs, partial(dropout, p=dropout_p))
    return attend(options, inputs)


class _CheckLengths(CheckIndices):
    def _error(self, index: int) -> BoundsError:
        return _out_of_range(index, self.count - 1)


def _out_of_range(length: int, keys: int) -> BoundsError:
    return BoundsError(f"attention: key_length must be from 0 to the {keys} keys, not {length}.")


def _as_lengths(key_length: TensorLike, query: Tensor, keys: int, rank: int) -> Tensor:
    """Return checked lengths, with no axes or with one for each of the batch's."""
    if type(key_length) is int:
        if not 0 <= key_length <= keys:
            raise _out_of_range(key_length, keys)
        return scalar_tensor(key_length, dtypes.int64)  # so that one plan serves every length
    _, lengths = present(query, key_length)
    if lengths.size and lengths.dtype.kind not in "iu":
        raise DTypeError(f"attention: key_length must hold integers, not {lengths._form}.")
    if lengths.ndim > rank:
        raise ShapeError(f"attention: key_length {lengths.shape} has more than {rank} batch axes.")
    lengths = apply(_CheckLengths("key_length", keys + 1, None), lengths)
    return (
        lengths.reshape(lengths.shape + (1,) * (rank - lengths.ndim)) if lengths.ndim else lengths
    )


def _group_heads(inputs: list[Tensor]) -> int:
    """Give key and value one number of heads, and return how many of the query's share each."""
    shapes = [x.shape for x in inputs[:3]]
    heads, *fewer = [shape[-3] if len(shape) > 2 else 0 for shape in shapes]
    common = math.lcm(*fewer)
    if not 0 < common <= heads or heads % common:
        raise ShapeError(
            "attention: with enable_gqa, the heads of key and value, on axis -3, must divide "
            f"those of query, but the shapes are {shapes[0]}, {shapes[1]} and {shapes[2]}."
        )
    for position, count in enumerate(fewer, 1):
        if count != common:
            inputs[position] = repeat(inputs[position], common // count, axis=-3)
    return heads // common
