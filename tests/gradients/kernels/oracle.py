"""Running a function of `F` forwards and backwards, here and in PyTorch."""

import ml_dtypes
import numpy as np

import stridewise as sw
import stridewise.nn.functional as F
from tests.support import assert_close, dense, random_values, wide

DTYPES = (sw.float32, sw.float16, sw.bfloat16)


def stored(layout=None):
    """Return a way to store arrays: densely, and in `layout` if they have its rank."""
    return lambda values: dense(values, layout if layout and values.ndim == len(layout) else None)


def ours(rng, call, arrays, store):
    """Return a random gradient for `call(F, *tensors)`, then its result and each gradient."""
    leaves = [store(x) for x in arrays]
    for x in leaves:
        x.requires_grad = True
    result = call(F, *leaves)
    seed = random_values(rng, result.shape, result.dtype)
    result.backward(store(seed))
    assert [x.grad.layout for x in leaves] == [x.layout for x in leaves]
    return seed, [result.detach(), *(x.grad for x in leaves)]


def pytorchs(torch, call, arrays, seed):
    """Return the result and each gradient, in float64."""
    leaves = [torch.tensor(np.ascontiguousarray(wide(x)), requires_grad=True) for x in arrays]
    result = call(torch.nn.functional, *leaves)
    result.backward(torch.tensor(wide(seed)))
    return [result.detach().numpy(), *(x.grad.numpy() for x in leaves)]


def check_sums(rng, torch, call, arrays, store):
    """Check a function that sums products. Each sum is rounded once, from float32."""
    seed, found = ours(rng, call, arrays, store)
    expected = pytorchs(torch, call, arrays, seed)
    sizes = pytorchs(torch, call, [np.abs(x) for x in arrays], np.abs(seed))
    for actual, wanted, size in zip(found, expected, sizes, strict=True):
        assert_close(actual, wanted, arrays[0].dtype, ulps=16, scale=size)


def check_function(rng, torch, call, arrays, store, ulps=16, roundings=0):
    """Check any function, to `ulps` of float32 at the size of the largest value in each result.

    A gradient that starts from rounded results may be off by so many `roundings` of their dtype.
    """
    seed, found = ours(rng, call, arrays, store)
    expected = pytorchs(torch, call, arrays, seed)
    dtypes = [x.dtype for x in (arrays[0], *arrays)]
    extra = roundings * float(ml_dtypes.finfo(dtypes[0]).eps) / np.finfo(np.float32).eps
    for i, (actual, wanted, dtype) in enumerate(zip(found, expected, dtypes, strict=True)):
        size = np.abs(wanted).max(initial=1, where=np.isfinite(wanted))
        assert_close(actual, wanted, dtype, ulps=ulps + extra * (i > 0), scale=size)
