"""The definitions of the larger operations in float64 NumPy, and checks against them."""

import itertools
import math

import numpy as np

from tests.support import assert_close, wide


def pair(option):
    return option if isinstance(option, tuple) else (option, option)


def assert_sum_of_products(actual, dtype, formula, *operands):
    """Check `formula(*operands)`, allowing an error that the terms' sizes set, not the sum's."""
    operands = [wide(x) for x in operands]
    scale = formula(*map(np.abs, operands))
    assert_close(actual, formula(*operands), dtype, ulps=16, scale=scale)


def linear(x, weight, bias=0.0):
    return x @ weight.T + bias


def conv2d(x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    (down, across), (tall, broad) = pair(stride), pair(dilation)
    x = np.pad(x, [(0, 0), (0, 0), *((amount, amount) for amount in pair(padding))])
    outputs, inputs, rows, columns = weight.shape
    height = (x.shape[2] - (rows - 1) * tall - 1) // down + 1
    width = (x.shape[3] - (columns - 1) * broad - 1) // across + 1
    total = np.zeros((len(x), groups, outputs // groups, height * width))
    for i, j in np.ndindex(rows, columns):
        under = x[:, :, i * tall :: down, j * broad :: across][:, :, :height, :width]
        taps = weight[:, :, i, j].reshape(groups, outputs // groups, inputs)
        total += taps @ under.reshape(len(x), groups, inputs, height * width)
    total = total.reshape(len(x), outputs, height, width)
    return total if bias is None else total + bias[:, None, None]


def conv2d_gradients(grad, x, weight, stride=1, padding=0, dilation=1, groups=1):
    """Return the gradients of a convolution's input and weight."""
    padded = np.pad(x, [(0, 0), (0, 0), *[(padding, padding)] * 2])
    of_input, of_weight = np.zeros_like(padded), np.zeros_like(weight)
    by_group = grad.reshape(len(x), groups, len(weight) // groups, -1)
    for tap in np.ndindex(weight.shape[2:]):
        ends = zip(tap, grad.shape[2:], strict=True)
        under = (..., *(slice(t * dilation, t * dilation + n * stride, stride) for t, n in ends))
        pixels = padded[under].reshape(len(x), groups, weight.shape[1], -1)
        factors = weight[(..., *tap)].reshape(groups, -1, weight.shape[1])
        of_input[under] += (factors.mT @ by_group).reshape(padded[under].shape)
        of_weight[(..., *tap)] = (by_group @ pixels.mT).sum(0).reshape(weight.shape[:2])
    height, width = x.shape[2:]
    return of_input[..., padding : padding + height, padding : padding + width], of_weight


def _windows(length, size, stride, padding, dilation, ceil_mode):
    """Return the positions under each window, those in the padding included."""
    steps = (length + 2 * padding - (size - 1) * dilation - 1) / stride
    last = math.ceil(steps) if ceil_mode else math.floor(steps)
    starts = [i * stride - padding for i in range(last + 1) if i * stride - padding < length]
    taps = [start + dilation * np.arange(size) for start in starts]
    return [positions[positions < length + padding] for positions in taps]


def _pool(x, rows, columns, reduce):
    """Call `reduce(elements, area)` for each window; only the area counts the padding."""
    height, width = x.shape[2:]
    results = []
    for i, j in itertools.product(rows, columns):
        inside = x[:, :, i[(i >= 0) & (i < height), None], j[(j >= 0) & (j < width)]]
        results.append(reduce(inside, len(i) * len(j)))
    return np.stack(results, -1).reshape(*x.shape[:2], len(rows), len(columns))


def max_pool2d(x, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False):
    options = map(pair, (kernel_size, stride or kernel_size, padding, dilation, ceil_mode))
    rows, columns = map(_windows, x.shape[2:], *options)
    return _pool(x, rows, columns, lambda inside, area: inside.max((2, 3)))


def avg_pool2d(
    x,
    kernel_size,
    stride=None,
    padding=0,
    ceil_mode=False,
    count_include_pad=True,
    divisor_override=None,
):
    def average(inside, area):
        count = area if count_include_pad else math.prod(inside.shape[2:])
        return inside.sum((2, 3)) / (divisor_override or count)

    options = map(pair, (kernel_size, stride or kernel_size, padding, 1, ceil_mode))
    return _pool(x, *map(_windows, x.shape[2:], *options), average)


def adaptive_avg_pool2d(x, output_size):
    rows, columns = (
        [np.arange(i * length // count, math.ceil((i + 1) * length / count)) for i in range(count)]
        for length, count in zip(x.shape[2:], pair(output_size), strict=True)
    )
    return _pool(x, rows, columns, lambda inside, area: inside.mean((2, 3)))


def assert_softmax(actual, dtype, x, axis, logarithm=False):
    with np.errstate(all="ignore"):
        shifted = wide(x) - wide(x).max(axis, keepdims=True)
        weights = np.exp(shifted)
        # NumPy sums pairwise only along contiguous memory.
        total = np.expand_dims(np.moveaxis(weights, axis, -1).copy().sum(-1), axis)
        expected = shifted - np.log(total) if logarithm else weights / total
        # Rounding the shifted score is an absolute error in the logarithm.
        scale = 1 + np.abs(expected) if logarithm else expected * (1 + np.abs(shifted))
    assert_close(actual, expected, dtype, ulps=16, scale=np.nan_to_num(scale, posinf=0))


def assert_batch_norm(actual, dtype, x, mean, variance, weight=1.0, bias=0.0, eps=1e-5):
    x = wide(x)
    mean, variance, weight, bias = (
        wide(v).reshape(-1, *(1,) * (x.ndim - 2)) for v in (mean, variance, weight, bias)
    )
    factor = weight / np.sqrt(variance + eps)
    scale = (np.abs(x) + np.abs(mean)) * np.abs(factor) + np.abs(bias)
    assert_close(actual, (x - mean) * factor + bias, dtype, ulps=8, scale=scale)
