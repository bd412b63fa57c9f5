"""A sample of every kernel family, large enough for threads, for tests that vary the machine.

Each function takes a generator and yields results, each with a function that checks it.
"""

import math
from functools import partial

import numpy as np

import stridewise as sw
import stridewise.nn.functional as F
from stridewise.tensors.calls import kernels_from
from tests.kernels import attention as attentions
from tests.kernels import oracles
from tests.nn.test_nms import detections, survivors
from tests.support import assert_close, assert_same, dense, random_values, wide


def same(expected):
    return partial(assert_same, expected=expected)


def close(expected, dtype=sw.float32, ulps=4):
    return partial(assert_close, expected=expected, dtype=dtype, ulps=ulps)


def products(formula, *operands):
    dtype = operands[0].dtype
    return lambda result: oracles.assert_sum_of_products(result, dtype, formula, *operands)


def elementwise(rng):
    a, b = random_values(rng, (2, 331, 337))
    yield dense(a) - dense(b, "WH"), same(a - b)
    yield dense(a) < dense(b[0]), same(a < b[0])
    i, j = random_values(rng, (2, 100_003), sw.int8)
    yield dense(i) // dense(j | 1), same((i.astype(int) // (j | 1)).astype(np.int8))


def maths(rng):
    values = np.abs(random_values(rng, 100_003))
    for name in ("exp", "log", "tanh", "sin"):
        yield getattr(sw, name)(dense(values)), close(getattr(np, name)(wide(values)))
    yield sw.erf(dense(values)), close([*map(math.erf, values.tolist())])


def casts(rng):
    values = 100 * random_values(rng, 100_003, sw.float64)
    for dtype in (sw.float16, sw.bfloat16):
        narrow = dense(values).astype(dtype)
        yield narrow, close(values, dtype, ulps=0)
        yield narrow.astype(sw.int8), same(np.nan_to_num(wide(narrow)).clip(-128, 127).astype("i1"))


def relayout(rng):
    for channels, dtype in [(3, sw.uint8), (67, sw.uint8), (67, sw.float32)]:
        values = random_values(rng, (2, channels, 3001 // channels, 67), dtype)
        yield dense(values).to(layout="NHWC"), same(values)
        planes = dense(values, "NHWC").to(dtype=sw.float32, layout="NCHW")
        yield planes, same(values.astype(np.float32))


def reductions(rng):
    values = random_values(rng, (4099, 131))
    for axis in (0, None):
        yield dense(values).var(axis), close(wide(values).var(axis))
        yield dense(values).argmax(axis), same(values.argmax(axis))
    # Only in float64 does the order of the additions show in the result.
    values = rng.random((4099, 131))
    for axis in (0, 1, None):
        yield dense(values).sum(axis), close(values.sum(axis), sw.float64, ulps=100)


def matmul(rng):
    for rows, columns, dtype in [
        (131, 137, sw.float32),
        (3, 521, sw.float32),
        (67, 41, sw.float64),
    ]:
        a, b = random_values(rng, (rows, 401), dtype), random_values(rng, (401, columns), dtype)
        yield dense(a) @ dense(b), products(np.matmul, a, b)
    values = [random_values(rng, shape, sw.float16) for shape in [(67, 131), (41, 131), (41,)]]
    yield F.linear(*map(dense, values)), products(oracles.linear, *values)


def algebra(rng):
    a, b = random_values(rng, (331, 401)), random_values(rng, 401)
    yield dense(a) @ dense(b), products(np.matmul, a, b)
    signals = rng.standard_normal((131, 420), np.float32)
    yield sw.fft.irfft(sw.fft.rfft(dense(signals))), partial(assert_near, expected=signals)
    stack = np.float32(rng.standard_normal((5003, 3, 3)) + 9 * np.eye(3))
    yield sw.linalg.inv(dense(stack)), partial(assert_near, expected=np.linalg.inv(stack))


def assert_near(result, expected):
    np.testing.assert_allclose(result.numpy(), expected, atol=1e-5)


def _convolve(rng, images, weight, **options):
    values = [random_values(rng, shape) for shape in (images, weight, weight[:1])]
    result = F.conv2d(dense(values[0], "NHWC"), *map(dense, values[1:]), **options)
    return result, products(partial(oracles.conv2d, **options), *values)


def conv(rng):
    yield _convolve(rng, (2, 64, 28, 29), (64, 64, 3, 3), padding=1)
    yield _convolve(rng, (2, 40, 17, 19), (72, 40, 3, 3), stride=2, padding=1)
    yield _convolve(rng, (1, 6, 37, 41), (74, 3, 5, 5), stride=2, groups=2)


def depthwise(rng):
    yield _convolve(rng, (2, 67, 19, 23), (67, 1, 3, 3), padding=1, groups=67)
    yield _convolve(rng, (2, 19, 19, 23), (38, 1, 3, 3), stride=2, groups=19)


def sparse(rng):
    a, b = random_values(rng, (331, 1201)), random_values(rng, (1201, 75))
    a[1:] *= rng.random((330, 1201)) < 0.05
    yield sw.sparse.from_dense(a) @ dense(b), products(np.matmul, a, b)


def pooling(rng):
    values = random_values(rng, (3, 83, 19, 23))
    x = dense(values, "NHWC")
    yield F.max_pool2d(x, 3, 2, 1), same(oracles.max_pool2d(values, 3, 2, 1))
    yield F.avg_pool2d(x, 3, 2, 1), products(lambda x: oracles.avg_pool2d(x, 3, 2, 1), values)


def resampling(rng):
    values = random_values(rng, (2, 19, 46, 62))
    means = wide(values).reshape(2, 19, 23, 2, 31, 2).mean((3, 5))
    for x in (dense(values), dense(values, "NHWC")):
        yield F.interpolate(x, scale_factor=2), same(values.repeat(2, 2).repeat(2, 3))
        yield F.interpolate(x, (23, 31), mode="bilinear"), partial(close(means), scale=4)
    frame = random_values(rng, (1, 3, 67, 301), sw.uint8)
    for mode in ("bilinear", "bicubic"):
        shrink = partial(F.interpolate, size=(9, 37), mode=mode, antialias=True)
        with kernels_from(math.inf):
            expected = wide(shrink(frame))
        result = shrink(dense(frame, "NHWC"))
        yield (
            result,
            lambda x, expected=expected: np.testing.assert_allclose(wide(x), expected, 0, 1),
        )


def softmax(rng):
    values = random_values(rng, (331, 347))
    check = partial(oracles.assert_softmax, dtype=sw.float32, x=values)
    yield F.softmax(dense(values), 1), partial(check, axis=1)
    yield F.log_softmax(dense(values), 0), partial(check, axis=0, logarithm=True)


def layer_norm(rng):
    values, weight, bias = (random_values(rng, shape) for shape in [(331, 347), 347, 347])
    standard = (wide(values) - wide(values).mean(1, keepdims=True)) / wide(values).std(1)[:, None]
    result = F.layer_norm(dense(values), 347, dense(weight), dense(bias), eps=0)
    scale = (np.abs(standard) + 1) * np.abs(weight) + np.abs(bias)
    yield result, partial(close(standard * weight + bias), scale=scale)


def batch_norm(rng):
    values = random_values(rng, (3, 83, 19, 23))
    mean, variance = wide(values).mean((0, 2, 3)), wide(values).var((0, 2, 3))
    result = F.batch_norm(dense(values, "NHWC"), None, None, training=True)
    yield result, lambda x: oracles.assert_batch_norm(x, sw.float32, values, mean, variance)


def attention(rng):
    for queries in (2, 100):
        arrays = attentions.operands(rng, queries, 300, 32, 48, batch=(3,))
        grad, tensors = random_values(rng, (3, queries, 48)), [*map(dense, arrays)]
        tensors[1].requires_grad = queries > 2
        result = F.scaled_dot_product_attention(*tensors, is_causal=True, key_length=290)
        mixed, _, of_key, _ = attentions.expected(grad, *arrays, is_causal=True, key_length=290)
        yield result.detach(), partial(attentions.assert_near, wanted=mixed, dtype=sw.float32)
    result.backward(dense(grad))
    yield tensors[1].grad, partial(attentions.assert_near, wanted=of_key, dtype=sw.float32)


def indexing(rng):
    x, values = random_values(rng, (2, 331, 337), sw.float64)
    rows, along = rng.integers(-50, 50, 331), rng.integers(0, 9, x.shape)
    yield dense(x)[rows], same(x[rows])
    yield sw.take_along_axis(dense(x), along, 1), same(np.take_along_axis(x, along, 1))
    for at, key in [(rows, rows), (along, (along, np.arange(337)))]:
        np.add.at(totals := x.copy(), key, values)
        yield sw.scatter_add(dense(x), at, dense(values)), same(totals)


def lines(rng):
    values = random_values(rng, (331, 347))
    for axis in (0, 1):
        check = partial(close(wide(values).cumsum(axis)), scale=np.abs(values).cumsum(axis))
        yield sw.cumulative_sum(dense(values), axis=axis), check
    yield sw.top_k(dense(values), 5).indices, same(np.argsort(-values, stable=True)[:, :5])
    yield dense(values).argmin(1), same(values.argmin(1))


def boxes(rng):
    given = detections(rng, 100)
    yield F.nms(*given, 0.25), same(survivors(*given))


def signals(rng):
    values = random_values(rng, (2, 9, 4001))
    windows = np.lib.stride_tricks.sliding_window_view(values, 3, 2)
    yield F.max_pool1d(dense(values), 3, 2), same(windows[:, :, ::2].max(3))
    certain = values == values.max(2, keepdims=True)
    logits = dense(np.where(certain, values, -np.inf))
    yield sw.random.categorical(logits, (9000, 2, 9))[-1], same(values.argmax(2))


FAMILIES = (
    *(boxes, signals),
    *(indexing, lines),
    attention,
    *(elementwise, maths, casts, relayout, reductions, matmul, algebra),
    *(conv, depthwise, sparse, pooling, resampling, softmax, layer_norm, batch_norm),
)
