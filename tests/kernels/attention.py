"""Checking attention and its gradients against the definition, in float64, a query at a time."""

import numpy as np

import stridewise as sw
import stridewise.nn.functional as F
from tests.support import assert_close, dense, random_values, wide

_ULPS = 64  # of the largest element: an error in a score is a relative one in its weight


def by_definition(grad, q, k, v, attn_mask=None, is_causal=False, key_length=None):
    """Return the result, and the gradients of query, key, value and scores, for one head."""
    length = len(k) if key_length is None else int(key_length)
    mixed, of_q, of_k, of_v = (np.zeros(x.shape) for x in (grad, q, k, v))
    of_scores, scale = np.zeros((len(q), len(k))), q.shape[1] ** -0.5
    for i in range(len(q)):
        last = i if key_length is None else length - len(q) + i
        bias = np.zeros(len(k)) if attn_mask is None else attn_mask[i]
        keys = np.arange(length)
        keys = keys[(bias[keys] != -np.inf) & ((keys <= last) | (not is_causal))]
        if keys.size:
            scores = k[keys] @ q[i] * scale + bias[keys]
            weights = np.exp(scores - scores.max())
            weights /= weights.sum()
            mixed[i] = weights @ v[keys]
            of_scores[i, keys] = slopes = weights * ((v[keys] - mixed[i]) @ grad[i])
            of_q[i] = slopes @ k[keys] * scale
            of_k[keys] += np.outer(slopes, q[i]) * scale
            of_v[keys] += np.outer(weights, grad[i])
    return mixed, of_q, of_k, of_v, of_scores


def expected(grad, q, k, v, mask=None, is_causal=False, key_length=None):
    """Return the same for a batch, with each gradient summed to its operand's shape."""
    batch, operands = grad.shape[:-2], [q, k, v] + [mask] * (mask is not None)
    full = [np.broadcast_to(wide(x), batch + x.shape[-2:]) for x in (grad, q, k, v)]
    if mask is not None:
        bias = np.where(mask, 0, -np.inf) if mask.dtype == bool else wide(mask)
        full.append(np.broadcast_to(bias, (*grad.shape[:-1], k.shape[-2])))
    heads = []
    for at in np.ndindex(batch):
        length = None if key_length is None else np.asarray(key_length)[at[: np.ndim(key_length)]]
        heads.append(by_definition(*(x[at] for x in full), is_causal=is_causal, key_length=length))
    mixed, *gradients = (np.reshape(x, batch + x[0].shape) for x in zip(*heads, strict=True))
    return mixed, *(_summed(g, x.shape) for g, x in zip(gradients, operands, strict=False))


def _summed(gradient, shape):
    padded = (1,) * (gradient.ndim - len(shape)) + shape
    return gradient.sum(tuple(i for i, size in enumerate(padded) if size == 1)).reshape(shape)


def assert_near(actual, wanted, dtype):
    assert_close(actual, wanted, dtype, _ULPS, np.abs(wanted).max(initial=1))


def operands(rng, queries, keys, depth, columns, dtype=sw.float32, batch=(2,)):
    sizes = [(queries, depth), (keys, depth), (keys, columns)]
    return [random_values(rng, batch + size, dtype) for size in sizes]


def check(rng, *arrays, make=dense, gradients=True, **options):
    """Check the result for query, key, value and perhaps a mask, and the gradient of each.

    Each kernel of gradients takes most of a second to compile, so the full sweep has most of them.
    """
    tensors, dtype = [make(x) for x in arrays], arrays[0].dtype
    result = F.scaled_dot_product_attention(*tensors, **options)
    grad = random_values(rng, result.shape, dtype)
    mixed, *wanted = expected(grad, *arrays, **options)
    assert_near(result, mixed, dtype)
    if gradients:
        leaves = [x for x in tensors if x.dtype != sw.bool]
        for leaf in leaves:
            leaf.requires_grad = True
        recorded = F.scaled_dot_product_attention(*tensors, **options)
        assert_near(recorded.detach(), mixed, dtype)
        recorded.backward(make(grad))
        for leaf, gradient in zip(leaves, wanted, strict=False):
            assert_near(leaf.grad, gradient, leaf.dtype)
