"""The functions whose gradients are checked, and the primitives that have none.

A case is one line: a function of tensors, then a shape for each of its arguments. Arguments are
normal deviates, unless their shape is `Positive`.
"""

# ruff: noqa: E501

from functools import partial

import numpy as np

import stridewise as sw
import stridewise.nn.functional as F
from stridewise import linalg as la
from stridewise.tensors.dispatch import apply
from stridewise.tensors.primitives.arithmetic import multiply_add
from stridewise.tensors.primitives.integer_products import MatMulByCodes


class Positive(tuple):
    """A shape whose elements lie from 0.5 to 1.25."""


def arguments(rng, shapes):
    """Return a float64 array for each of a case's shapes."""
    return [
        rng.uniform(0.5, 1.25, shape) if isinstance(shape, Positive) else rng.normal(size=shape)
        for shape in shapes
    ]


def assigned(key):
    def assign(x, y):
        h = x * 1
        h[key] = y
        return h

    return assign


def added_at(key):
    def add(x, y):
        h = x * 1
        h[key] += y
        return h

    return add


def in_place(function, key=...):
    """Return a case that writes `function` of a part of `x`, and of the others, over that part."""

    def write(x, *others):
        h = x * 1
        part = h if key is ... else h[key]
        function(part, *others, out=part)
        return h

    return write


def times_codes(x):
    codes = sw.asarray(np.int8([[-3, 1], [0, 2], [4, -1], [1, 1]]), device=x.device)
    return apply(MatMulByCodes(), x, codes) * apply(MatMulByCodes(), x, codes, codes[1])


def put(x, y):
    h = x * 1
    sw.put_along_axis(h, ALONG, y, axis=1)
    return h


def view_from_before_a_write(view):
    def read(x, y):
        h = x * 1
        early = view(h)
        h[1] = y
        return early

    return read


def train_batch_norm(x, *parameters):
    return F.batch_norm(x, None, None, *parameters, training=True)


def definite(x):
    return x @ x.mT + sw.eye(x.shape[-1])


def flat(factors, function=sw.positive):
    return sw.concat([function(factor) for factor in factors], axis=None)


def parts(z):
    return sw.stack([sw.real(z), sw.imag(z)])


STACK = (2, 3, 3)
M, ROW, COLUMN, CUBE, IMAGES = (3, 4), (4,), (3, 1), (2, 3, 4), (2, 4, 5, 6)
P = Positive(M)
MASK = np.arange(12).reshape(M) % 3 == 0
ALONG = np.array([[0, 0], [3, 1], [-1, 2]])

# fmt: off
CASES = {
    # Elementwise
    "add": (sw.add, M, ROW),
    "subtract": (sw.subtract, COLUMN, ROW),
    "multiply": (sw.multiply, M, ()),
    "multiply_add": (partial(apply, multiply_add), M, ROW, M),
    "multiply by itself": (lambda x: x * x, M),
    "divide": (sw.divide, ROW, P),
    "floor_divide": (sw.floor_divide, M, P),
    "remainder": (sw.remainder, M, P),
    "pow": (sw.pow, P, M),
    "pow of negative numbers": (lambda x: x**3, M),
    "pow of a number": (lambda x: 2**x, M),
    "pow by integers": (lambda x: x ** sw.asarray([0, 1, 2, -1]), P),
    "negative": (sw.negative, M),
    "positive": (sw.positive, M),
    "abs": (sw.abs, M),
    "sign": (sw.sign, M),
    "square": (sw.square, M),
    "sqrt": (sw.sqrt, P),
    "reciprocal": (sw.reciprocal, P),
    "maximum": (sw.maximum, M, ROW),
    "minimum": (sw.minimum, M, ROW),
    "clip": (lambda x, low, high: sw.clip(x, -low, high), M, P, P),
    "clip with crossed limits": (sw.clip, M, M, M),
    "floor": (sw.floor, M),
    "ceil": (sw.ceil, M),
    "trunc": (sw.trunc, M),
    "round": (sw.round, M),
    "exp": (sw.exp, M),
    "log": (sw.log, P),
    "tanh": (sw.tanh, M),
    "erf": (sw.erf, M),
    "sin": (sw.sin, M),
    "cos": (sw.cos, M),
    "tan": (sw.tan, P),
    "log1p, log2 and log10": (lambda x: sw.log1p(x) + sw.log2(x) * sw.log10(x), P),
    "expm1": (sw.expm1, M),
    "logaddexp": (sw.logaddexp, M, ROW),
    "inverse trigonometry": (lambda x: sw.asin(x / 2) * sw.acos(x / 2) + sw.atan(x), P),
    "sinh and cosh": (lambda x: sw.sinh(x) + 2 * sw.cosh(x), M),
    "inverse hyperbolas": (lambda x: sw.asinh(x) * sw.acosh(x + 1) + sw.atanh(x / 2), P),
    "atan2": (sw.atan2, M, P),
    "hypot": (sw.hypot, M, ROW),
    "copysign": (sw.copysign, M, ROW),
    "nextafter": (sw.nextafter, M, ROW),
    "parts of a real number": (lambda x: sw.real(x) + sw.imag(x) + sw.conj(x), M),
    "where": (partial(sw.where, MASK), M, ROW),
    "where by a float condition": (lambda x, y: sw.where(F.relu(x), x, y), M, M),
    "triangles": (lambda x, y: sw.tril(x, 1) + sw.triu(y), M, M),
    # Activations
    "relu": (F.relu, M),
    "sigmoid": (F.sigmoid, M),
    "silu": (F.silu, M),
    "gelu": (F.gelu, M),
    "gelu by tanh": (partial(F.gelu, approximate="tanh"), M),
    "hardtanh": (F.hardtanh, M),
    "hardsigmoid": (lambda x: F.hardsigmoid(3 * x), M),
    "hardswish": (lambda x: F.hardswish(3 * x), M),
    "prelu": (F.prelu, M, ROW),
    "elu": (partial(F.elu, alpha=0.7), M),
    "softplus": (partial(F.softplus, beta=2, threshold=1.5), M),
    "mish": (F.mish, M),
    "smooth_l1_loss": (F.smooth_l1_loss, M, M),
    "binary cross-entropy": (lambda x, y, z: F.binary_cross_entropy_with_logits(x, y, pos_weight=z), M, M, ROW),
    "softmax": (partial(F.softmax, dim=1), M),
    "log_softmax": (partial(F.log_softmax, dim=0), M),
    "cross_entropy": (lambda x: F.cross_entropy(x, [2, 0, 1], ignore_index=1), M),
    "nll_loss": (lambda x: F.nll_loss(x, [2, -100, 1], reduction="sum"), M),
    # Reductions
    "sum": (partial(sw.sum, axis=(0, 2)), CUBE),
    "sum of no axes": (partial(sw.sum, axis=()), M),
    "prod": (partial(sw.prod, axis=1), M),
    "mean": (partial(sw.mean, axis=0, keepdims=True), M),
    "var": (partial(sw.var, axis=1, correction=1), M),
    "std": (partial(sw.std, axis=1, keepdims=True), M),
    "max": (partial(sw.max, axis=1), M),
    "min": (sw.min, M),
    "logsumexp": (partial(sw.logsumexp, axis=1), M),
    "nan_to_num": (sw.nan_to_num, M),
    "cumulative_sum": (partial(sw.cumulative_sum, axis=1, include_initial=True), M),
    "cumulative_prod": (partial(sw.cumulative_prod, axis=0), M),
    "diff": (lambda x, y: sw.diff(x, n=2, prepend=y), M, COLUMN),
    "vector_norm": (lambda x: sum(la.vector_norm(x, axis=1, ord=p) for p in (1, 2, 3, -1, np.inf)), M),
    # Views and copies
    "diagonal": (partial(la.diagonal, offset=1), CUBE),
    "roll": (partial(sw.roll, shift=(1, -2), axis=(0, 1)), M),
    "slice": (lambda x: x[1:, None, ::-2], M),
    "slice of one element": (lambda x: x[1, -1], M),
    "slice of nothing": (lambda x: x[:0], M),
    "flip": (sw.flip, M),
    "permute_dims": (lambda x: x.permute(2, 0, 1), CUBE),
    "reshape": (lambda x: x.reshape(4, 3), M),
    "reshape that copies": (lambda x: x.T.reshape(2, 6), M),
    "broadcast_to": (partial(sw.broadcast_to, shape=CUBE), COLUMN),
    "as_strided": (lambda x: sw.as_strided(x.to(layout="HW", copy=True), (2, 2), (48, 16)), M),
    "as_strided that overlaps": (lambda x: sw.as_strided(x.copy(), (3, 2), (8, 8)), ROW),
    "from_physical": (lambda x: sw.from_physical(x, "HWC"), CUBE),
    "change of layout": (lambda x: x.to(layout="WH"), M),
    "packing into blocks": (lambda x: x.physical("NCHW4"), (1, 3, 2, 2)),
    "unpacking blocks": (lambda x: sw.from_physical(x, "NCHW4", channels=3), (1, 1, 2, 2, 4)),
    # Gathering, joining and sorting
    "index arrays": (lambda x: x[[0, 1, 0], :, [1, 3, 1]], CUBE),
    "mask": (lambda x: x[MASK], M),
    "flat": (lambda x: x.T.flat[[1, 7, 7]], M),
    "take": (lambda x: sw.take(x, ALONG, axis=1), M),
    "take_along_axis": (lambda x: sw.take_along_axis(x, ALONG, axis=1), M),
    "put_along_axis": (put, M, (3, 2)),
    "scatter_add": (lambda x, y: sw.scatter_add(x, ALONG, y, axis=1), M, (3, 2)),
    "scatter_add of rows": (lambda x, y: sw.scatter_add(x, [2, 0, 2], y), M, ROW),
    "concat": (lambda x, y: sw.concat([x, y, x], axis=1), M, COLUMN),
    "stack": (lambda x, y: sw.stack([x, y], axis=-1), M, M),
    "split and unstack": (lambda x: sw.split(x, 2, axis=1)[1] * sw.unstack(x)[0][:2], M),
    "repeat": (lambda x: sw.repeat(x, [2, 0, 1], axis=0), M),
    "pad": (lambda x: sw.pad(x, [(1, 0), (2, 1)], constant_values=3), M),
    "pad with its edge": (lambda x: sw.pad(x, [(1, 2), (2, 0)], "edge"), M),
    "pad with a mirror": (lambda x: sw.pad(x, [(2, 1), (3, 2)], "reflect"), M),
    "pad with a circle": (lambda x: sw.pad(x, [(3, 1), (5, 2)], "wrap"), M),
    "tile": (lambda x: sw.tile(x, (2, 1)), M),
    # Writes
    "x[i] = y": (assigned(np.s_[1:, ::-1]), M, ROW),
    "x[indices] = y, with repeats": (assigned([2, 0, 2]), M, M),
    "x[mask] = y": (assigned(MASK), M, ()),
    "x[i] += y": (added_at(1), M, ROW),
    "x[indices] += y, with repeats": (added_at([2, 0, 2]), M, M),
    "x += y": (in_place(sw.add), M, ROW),
    "x *= y": (in_place(sw.multiply), M, M),
    "x *= x": (in_place(lambda x, out: sw.multiply(x, x, out=out)), M),
    "x /= y in a view": (in_place(sw.divide, 1), M, Positive(ROW)),
    "exp in place in a view": (in_place(sw.exp, 1), M),
    "silu in place": (lambda x: F.silu(x * 1, inplace=True), M),
    "relu in place": (lambda x: F.relu(x * 1, inplace=True), M),
    "out= a constant": (lambda x, y: sw.matmul(x, y.T, out=sw.empty((3, 3), dtype=x.dtype)), M, M),
    "a view from before a write": (view_from_before_a_write(lambda x: x.T[::-1]), M, ROW),
    "a broadcast from before a write": (view_from_before_a_write(partial(sw.broadcast_to, shape=CUBE)), M, ROW),
    # Products
    "matmul": (sw.matmul, CUBE, (4, 3)),
    "matmul of stacks that broadcast": (sw.matmul, (2, 1, 3, 4), (3, 4, 2)),
    "matmul of vectors": (lambda x, y: y @ (y @ x), (4, 4), ROW),
    "matmul by codes": (times_codes, CUBE),
    "linear": (F.linear, CUBE, (5, 4), (5,)),
    "sparse @ dense": (lambda v, y: sw.sparse.from_keys([0, 2, 5, 11], v, (4, 3)) @ y, ROW, M),
    "einsum": (partial(sw.einsum, "bij,jj,ik->kb"), CUBE, (4, 4), M),
    "tensordot and vecdot": (lambda x, y: sw.vecdot(sw.tensordot(x, y, axes=1), y[0]), CUBE, (4, 3)),
    "cross and outer": (lambda x, y: la.outer(la.cross(x, y), y), (3,), (3,)),
    "sort": (partial(sw.sort, descending=True), M),
    "top_k": (lambda x: sw.top_k(x, 2, axis=0).values, M),
    "attention": (partial(F.scaled_dot_product_attention, is_causal=True, key_length=2), CUBE, M, (3, 2)),
    "attention in groups": (partial(F.scaled_dot_product_attention, enable_gqa=True), (4, 2, 3), (2, 2, 3), (2, 2, 1)),
    "attention with a mask": (F.scaled_dot_product_attention, CUBE, M, (3, 2), (3, 3)),
    # Convolution and pooling
    "conv2d": (partial(F.conv2d, stride=(2, 1), padding=(1, 2), dilation=(1, 2)), IMAGES, (3, 4, 2, 3), (3,)),
    "conv2d in groups": (partial(F.conv2d, padding="same", groups=2), IMAGES, (6, 2, 2, 3)),
    "conv2d depthwise": (partial(F.conv2d, stride=2, groups=4), IMAGES, (4, 1, 3, 3)),
    "conv1d": (partial(F.conv1d, stride=2, padding=1), CUBE, (2, 3, 3), (2,)),
    "conv_transpose2d": (partial(F.conv_transpose2d, stride=2, padding=1, output_padding=1), IMAGES, (4, 3, 3, 2), (3,)),
    "conv_transpose2d padded beyond its stride": (partial(F.conv_transpose2d, output_padding=1, dilation=2), IMAGES, (4, 3, 3, 2)),
    "max_pool2d": (lambda x: F.max_pool2d(x, 3, 2, 1, ceil_mode=True), IMAGES),
    "max_pool2d dilated": (lambda x: F.max_pool2d(x, 2, 1, 1, 2), IMAGES),
    "avg_pool2d": (lambda x: F.avg_pool2d(x, 3, 2, 1, count_include_pad=False), IMAGES),
    "interpolate": (lambda x: F.interpolate(x, (4, 9), mode="bicubic", antialias=True), IMAGES),
    "interpolate nearest": (lambda x: F.interpolate(x, (11, 3)), IMAGES),
    "grid_sample": (
        lambda x, theta: F.grid_sample(x, F.affine_grid(theta, (2, 1, 3, 4)), "bicubic"),
        (2, 3, 4, 5),
        (2, 2, 3),
    ),
    "the gradient of grid_sample": (
        lambda y, grid: sw.grad(lambda x: (F.grid_sample(x, grid) * y).sum())(y * 0),
        (2, 2, 3, 2),
        (2, 3, 2, 2),
    ),
    "adaptive_avg_pool2d": (lambda x: F.adaptive_avg_pool2d(x, (3, 4)), IMAGES),
    "unfold": (lambda x: F.unfold(x, 2, stride=(2, 1)), CUBE),
    "unfold without overlap": (lambda x: F.unfold(x, 2, stride=(2, 3)), IMAGES),
    "pixel_shuffle": (lambda x: F.pixel_shuffle(x, 2), IMAGES),
    # Normalisation
    "rms_norm": (lambda x, weight: F.rms_norm(x, 4, weight), M, ROW),
    "batch_norm": (F.batch_norm, M, ROW, Positive(ROW), ROW, ROW),
    "batch_norm without parameters": (F.batch_norm, CUBE, (3,), Positive((3,))),
    "batch_norm in training": (train_batch_norm, M, ROW, ROW),
    "batch_norm in training, of one channel": (train_batch_norm, COLUMN, (1,)),
    "layer_norm": (lambda x, *parameters: F.layer_norm(x, 4, *parameters), M, ROW, ROW),
    "layer_norm of everything": (lambda x: F.layer_norm(x, M), M),
    "group_norm": (lambda x, *parameters: F.group_norm(x, 2, *parameters), (2, 4, 3), ROW, ROW),
    # Random numbers
    "normal": (lambda loc, scale: sw.random.Generator(0).normal(loc, scale, dtype=loc.dtype), M, P),
}

# These need LAPACK, NumPy's transforms, sorting or complex numbers, which no GPU has.
ON_THE_HOST = {
    "median": (lambda x: sw.median(x, 0)[:3] + sw.median(x, 1), M),
    "unique_values": (sw.unique_values, M),
    "inv": (lambda x: la.inv(definite(x)), STACK),
    "solve": (lambda x, y: la.solve(x + 4 * sw.eye(3), y), STACK, M),
    "solve for a vector": (lambda x, y: la.solve(x + 4 * sw.eye(3), y), STACK, (3,)),
    "det": (la.det, STACK),
    "slogdet": (lambda x: sw.multiply(*la.slogdet(x + 4 * sw.eye(3))), STACK),
    "pinv": (lambda x: la.pinv(x) + la.pinv(x.T).T, (2, 5)),
    "matrix_power": (lambda x: la.matrix_power(definite(x), -3), STACK),
    "cholesky": (lambda x: la.cholesky(definite(x), upper=True), STACK),
    "qr of tall matrices": (lambda x: flat(la.qr(x)), (2, 5, 2)),
    "qr of wide matrices": (lambda x: flat(la.qr(x)), (2, 5)),
    "svd of tall matrices": (lambda x: flat(la.svd(x, full_matrices=False), sw.square), (2, 5, 2)),
    "svd of wide matrices": (lambda x: flat(la.svd(x, full_matrices=False), sw.square), (2, 5)),
    "eigh": (lambda x: flat(la.eigh(x + x.mT), sw.square), STACK),
    "eigvalsh": (lambda x: la.eigvalsh(x + x.mT), STACK),
    "matrix_norm": (lambda x: sum(la.matrix_norm(x, ord=p) for p in ("fro", "nuc", 2, -2, 1)), CUBE),
    "complex arithmetic": (lambda x, y: parts(sw.exp(x + 1j * y) * sw.conj(x - 2j) / (y + 1j)), M, ROW),
    "complex magnitudes": (lambda x, y: parts(sw.sign(x + 1j * y) * abs(x - 1j * y) + sw.var(x * 1j + y)), M, M),
    "complex matrices": (lambda x, y: parts(la.inv(x + 1j * y + 4 * sw.eye(3)) @ x * la.det(x + 1j * y)[0]), STACK, STACK),
    "fft and ifft": (lambda x: parts(sw.fft.fft(x, n=6) + sw.fft.ifft(x * 1j, n=6, norm="ortho")), M),
    "rfft": (lambda x: parts(sw.fft.rfftn(x, s=(2, 5), axes=(0, 1))), M),
    "irfft": (lambda x, y: flat([sw.fft.irfft(x + 1j * y, n=n, axis=0) for n in (2, 4, 5, 8)]), M, M),
}
CASES |= ON_THE_HOST

# By the name of the class, or of the variable that holds the instance.
WITHOUT_GRADIENT = {
    "it is made from Python's numbers": ["Ramp"],
    "the result is boolean": [
        "AllTrue", "AnyTrue", "equal", "greater", "greater_equal", "isfinite", "isinf", "isnan",
        "less", "less_equal", "logical_and", "logical_not", "logical_or", "logical_xor",
        "not_equal", "signbit", "IsIn",
    ],
    "the operands are integers": [
        "CheckDivisors", "Draw", "bitwise_and", "bitwise_invert", "bitwise_or",
        "bitwise_xor", "shift_left", "shift_right", "IntegerConv2d", "IntegerMatMul",
    ],
    "the result is positions": [
        "ArgMax", "ArgMin", "ArgSort", "MaxPoolPositions", "SearchSorted", "Shuffle",
    ],
    "it is never recorded": ["Attention", "AttentionGradient", "Reinterpret", "UpdateParameters"],
    "asking for one is an error": ["Eig", "EigValues"],
    "it needs a device, and tests/devices checks its gradient": ["Transfer"],
}
# fmt: on
