"""Tiny, seeded programs that between them reach every generator of GPU kernels.

Each takes a device, which may be the CPU, and returns a tuple of tensors on it.
"""

from functools import partial

import numpy as np

import stridewise as sw
import stridewise.nn.functional as F


def operands(device, *shapes, dtype=sw.float32, layout=None):
    """Return normal deviates, the same for the same shapes. Only a transfer touches the device."""
    rng = np.random.default_rng(0)
    made = (sw.asarray(rng.standard_normal(shape)) for shape in shapes)
    return [x.to(dtype=dtype, layout=layout).to(device) for x in made]


def with_gradients(function, *inputs):
    """Return a function's result, and its gradients for a fixed gradient of that result."""
    for x in inputs:
        x.requires_grad = True
    result = function(*inputs)
    result.backward(*operands(result.device, result.shape, dtype=result.dtype))
    return result.detach(), *(x.grad for x in inputs)


def map_rows(device):
    a, b = operands(device, (5, 19), (19,))
    return a - b, sw.exp(a[::-1, ::-2]), a.astype(sw.float16), a.astype(sw.bfloat16)


def map_tiles(device):
    (x,) = operands(device, (2, 35, 3, 11))
    return (x.to(layout="NHWC"),)


def reduce_by_group(device):
    short, long = operands(device, (3, 301), (8300,))
    return short.sum(1), long.sum(), short.argmax(1)


def reduce_by_item(device):
    short, long = operands(device, (7, 67), (71, 67))
    return short.sum(0), long.sum(0), long.var(0)


def contraction(device):
    a, b = operands(device, (9, 19), (19, 67))
    return (a @ b,)


def thin_contraction(device):
    a, b = operands(device, (2, 299), (299, 3))
    return (a @ b,)


def contraction_with_epilogue(device):
    return (F.linear(*operands(device, (5, 11), (7, 11), (7,), dtype=sw.float16)),)


def masked_contraction(device):
    return (F.conv2d(*operands(device, (1, 32, 3, 4), (9, 32, 2, 2), layout="NHWC"), padding=1),)


def conv_backward(device):
    convolve = partial(F.conv2d, stride=2, padding=1)
    return with_gradients(convolve, *operands(device, (1, 3, 5, 6), (4, 3, 3, 3), layout="NHWC"))


def depthwise(device):
    convolve = partial(F.conv2d, padding=1, groups=3)
    return with_gradients(convolve, *operands(device, (2, 3, 5, 6), (3, 1, 3, 3), layout="NHWC"))


def pool(device):
    (x,) = operands(device, (2, 3, 5, 6), layout="NHWC")
    return F.max_pool2d(x, 3, 2, 1), F.avg_pool2d(x, 3, 2, 1)


def unpool(device):
    pools = (F.max_pool2d, F.avg_pool2d)
    return tuple(
        with_gradients(
            partial(each, kernel_size=3, stride=2, padding=1),
            *operands(device, (2, 3, 5, 6), layout="NHWC"),
        )[1]
        for each in pools
    )


def resample(device):
    resize = partial(F.interpolate, size=(3, 8), mode="bicubic", antialias=True)
    images, grid = operands(device, (2, 3, 5, 6), (2, 3, 4, 2))
    resized = with_gradients(resize, *operands(device, (2, 3, 5, 6), layout="NHWC"))
    return *resized, *with_gradients(F.grid_sample, images, grid)


def softmax(device):
    (x,) = operands(device, (3, 37))
    return F.softmax(x, 1), F.log_softmax(x, 1)


def scan(device):
    across, along = operands(device, (3, 37, 5), (2, 135))
    return sw.cumulative_sum(across, axis=1), sw.cumulative_sum(along, axis=1)


def scan_in_order(device):
    return (sw.cumulative_prod(*operands(device, 7)),)


def selection(device):
    return (sw.argsort(*operands(device, 261)),)


def attention(device):
    short, long = (operands(device, (3, 5), (keys, 5), (keys, 3), (3, keys)) for keys in (7, 65))
    attend = F.scaled_dot_product_attention
    return attend(*long), *with_gradients(attend, *short)


def gather(device):
    (x,) = operands(device, (5, 7))
    return (x[[4, -1, 0]],)


def scatter(device):
    x, values = operands(device, (5, 7), (3, 7))
    x[[4, 0, -1]] = values
    return (x,)


def scatter_add(device):
    x, values = operands(device, (5, 7), (3, 7))
    return (sw.scatter_add(x, [4, 0, 4], values),)


def sparse_matmul(device):
    matrix = sw.sparse.from_dense(sw.tril(sw.ones((5, 7)))).to(device)
    inputs = operands(device, (matrix.nnz,), (7, 3))
    return with_gradients(lambda values, dense: matrix.with_values(values) @ dense, *inputs)


def random(device):
    generator = sw.random.Generator(0)
    return generator.uniform(size=(5, 7), device=device), generator.normal(size=9, device=device)


def two_steps_of_adamw(*tensors):
    for x in tensors:
        x.requires_grad, x.grad = True, x.detach().copy()
    optimizer = sw.optim.AdamW(tensors, lr=0.1)
    optimizer.step(), optimizer.step()
    return tuple(x.detach() for x in tensors)


def update(device):
    return two_steps_of_adamw(*operands(device, (5, 7), (3,), (9,)))


@sw.kernel
def _blur(k, x):
    h, w = k.coordinates
    return sum(x.clamped[h + i, w] + x[h, w + i] for i in (-1, 0, 1)) / 6


def user_kernel(device):
    return (_blur(*operands(device, (5, 7))),)


FAMILIES = {
    family.__name__: family
    for family in (
        *(map_rows, map_tiles, reduce_by_group, reduce_by_item, contraction, thin_contraction),
        *(contraction_with_epilogue, masked_contraction, conv_backward, depthwise, pool, unpool),
        *(resample, softmax, scan, scan_in_order, selection, attention, gather, scatter),
        *(scatter_add, sparse_matmul, random, update, user_kernel),
    )
}
