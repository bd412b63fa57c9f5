"""The steps of random programs.

Each maker gets a generator and a tensor, and returns a function of that tensor and of any others,
which the program chooses. A step that eager execution refuses is dropped, so makers may guess.
"""

import math

import numpy as np

import stridewise as sw
import stridewise.nn.functional as F
from tests.support import pick, random_layout

DTYPES = (sw.float32,) * 4 + (sw.float64, sw.float16, sw.bfloat16, sw.int32, sw.uint8, sw.int64)


def _key(rng, shape):
    def part(size):
        start = int(rng.integers(size))
        cuts = (slice(start, None), slice(start + 1), slice(None, None, pick(rng, (-1, 2, -2))))
        return pick(rng, (slice(None),) * 4 + cuts + (start,))

    return (*map(part, shape), ...)


def _axes(rng, x):
    return tuple(axis for axis in range(x.ndim) if rng.random() < 0.4) or None


def _small(rng, shape, dtype):
    return rng.integers(-2, 3, shape).astype(dtype)


def fitted(y, shape):
    """Return a view of `y` that broadcasts to `shape`."""
    y = y[(0,) * max(y.ndim - len(shape), 0)]
    wanted = shape[len(shape) - y.ndim :]
    return y[(*(slice(n if n <= m else 1) for n, m in zip(wanted, y.shape, strict=True)), ...)]


def _filled(y, shape):
    return sw.broadcast_to(fitted(y, shape), shape)


def view(rng, x):
    key, order = _key(rng, x.shape), rng.permutation(x.ndim).tolist()
    factor = pick(rng, [n for n in range(1, 9) if x.size % n == 0])
    return pick(
        rng,
        [
            lambda x: x[key],
            lambda x: x[key],
            lambda x: x.permute(order),
            lambda x: x.reshape(factor, -1),
            lambda x: x.reshape([x.shape[axis] for axis in order]),
            lambda x: sw.broadcast_to(x, (2, *x.shape)),
            lambda x: x.physical(),
            lambda x: x.detach(),
        ],
    )


def binary(rng, x):
    function = pick(rng, (sw.add, sw.add, sw.subtract, sw.multiply, sw.maximum))
    if rng.random() < 0.3:
        return lambda x, y: function(fitted(y, x.shape), x)
    return lambda x, y: function(x, fitted(y, x.shape))


def unary(rng, x):
    return pick(rng, (sw.negative, sw.abs, F.relu, lambda x: x * 2, lambda x: 1 - x))


def constant(rng, x):
    values, layout = _small(rng, x.shape, np.float32), random_layout(rng, x.ndim)
    return pick(
        rng,
        [
            lambda x: sw.asarray(values.tolist()),
            lambda x: sw.ones_like(x, layout=layout),
            lambda x: sw.empty_like(x, layout=layout).copy_from(x),
            lambda x: x + sw.arange(x.shape[-1]) % 3,
            lambda x: x * sw.random.integers(3, size=x.shape, dtype=sw.uint8, layout=layout),
        ],
    )


def relayout(rng, x):
    layout = random_layout(rng, x.ndim)
    return lambda x: x.to(layout=layout)


def write(rng, x):
    key = ... if rng.random() < 0.4 else _key(rng, x.shape)

    def assign(x, y):
        x[key] = fitted(y, x[key].shape)
        return x

    def add(x, y):
        x[key] += fitted(y, x[key].shape)
        return x

    def into(x, y, z):
        out = x[key]
        return sw.subtract(_filled(y, out.shape), fitted(z, out.shape), out=out)

    return pick(rng, (assign, add, add, into, lambda x: x.copy_from(sw.flip(x))))


def total(rng, x):
    axes, keepdims = _axes(rng, x), rng.random() < 0.5
    return lambda x: x.sum(axes, keepdims=keepdims)


def _then(rng, product):
    """Follow a product with what an epilogue could take in, or nearly could."""
    return pick(
        rng,
        [
            lambda x, y, z: product(x, y),
            lambda x, y, z: F.relu((out := product(x, y)) + fitted(z, out.shape)),
            lambda x, y, z: (out := product(x, y)).mT * fitted(z, out.mT.shape),
            lambda x, y, z: (out := product(x, y)) * sw.random.integers(2, size=out.shape),
            lambda x, y, z: sw.add(z, fitted(product(x, y), z.shape), out=z),
            lambda x, y, z: sw.add(x, product(x, y), out=x),
        ],
    )


def matmul(rng, x):
    columns = pick(rng, (1, 3, 17, *x.shape[-1:] * 2))
    weight = _small(rng, (*x.shape[-1:], columns), np.float32)
    products = [
        lambda x, y: x @ _filled(y, weight.shape),
        lambda x, y: x @ x.mT,
        lambda x, y: F.linear(x, sw.asarray(weight.T.tolist()), _filled(y, (columns,))),
    ]
    return _then(rng, pick(rng, products))


def conv(rng, x):
    channels, size = x.shape[1], pick(rng, (1, 3))
    groups = pick(rng, (1, 1, channels))
    outputs = channels if groups > 1 else pick(rng, (channels, channels, 5, 32))
    weight = _small(rng, (outputs, channels // groups, size, size), np.float32).tolist()
    options = {"stride": pick(rng, (1, 1, 2)), "padding": size // 2, "groups": groups}
    products = [
        lambda x, y: F.conv2d(x, sw.asarray(weight), _filled(y, (outputs,)), **options),
        lambda x, y: F.conv2d(x, sw.asarray(weight) + fitted(y, np.shape(weight)), **options),
    ]
    return _then(rng, pick(rng, products))


def pool(rng, x):
    return pick(rng, [lambda x: F.avg_pool2d(x, 2), lambda x: F.pad(x, (1, 0, 2, 1))])


def join(rng, x):
    axis = int(rng.integers(x.ndim))
    return lambda x, y: sw.concat([x, _filled(y, x.shape)], axis=axis)


def gather(rng, x):
    axis = int(rng.integers(x.ndim))
    rows = rng.integers(x.shape[axis], size=3).tolist()

    def scatter(x, y):
        key = (*(slice(None),) * axis, rows)
        x[key] = fitted(y, x[key].shape)
        return x

    return pick(rng, (lambda x: sw.take(x, rows, axis=axis), scatter))


def cast(rng, x):
    dtype = pick(rng, (*DTYPES, sw.bool))
    return lambda x: x.to(dtype=dtype)


def abrupt(rng, x):
    """Steps that would magnify a difference in rounding."""
    axis, axes = int(rng.integers(x.ndim)), _axes(rng, x)
    return pick(
        rng,
        [
            lambda x, y: sw.where(x > fitted(y, x.shape), x, 1),
            lambda x: x.argmax(axis),
            lambda x: x.detach().max(axes),
            lambda x: sw.sort(x, axis=axis),
            lambda x, y: sw.take_along_axis(x, sw.argsort(_filled(y, x.shape), axis=axis), axis),
            lambda x: F.max_pool2d(x, 3, stride=2, padding=1),
        ],
    )


def rounding(rng, x):
    """Smooth steps whose results are not exact."""
    axis, axes = int(rng.integers(x.ndim)), _axes(rng, x)
    return pick(
        rng,
        [
            sw.tanh,
            F.gelu,
            lambda x: x / math.pi,
            lambda x: F.softmax(x, axis),
            lambda x: x.mean(axes),
            lambda x: x.var(axes, keepdims=True),
            lambda x: F.layer_norm(x, x.shape[-1:], eps=1.0),
            lambda x: F.batch_norm(x, None, None, training=True, eps=1.0),
            lambda x, y: F.batch_norm(x, v := _filled(y, x.shape[1:2]), v * v + 1, v),
            lambda x: F.dropout(x, 0.25),
            lambda x: F.adaptive_avg_pool2d(x, 1),
        ],
    )


_ANY = (view, view, view, binary, binary, binary, unary, constant, relayout, write, write, write)
_ANY += (total, matmul, conv, pool, join, gather)
EXACT = (*_ANY, cast, cast, abrupt, abrupt)
SMOOTH = (*_ANY, rounding, rounding, rounding, rounding)
