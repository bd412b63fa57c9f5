"""The operator cases of the `onnx` package, wherever PyTorch's signatures can express them."""

import importlib
import math
from collections import Counter

import numpy as np
import pytest
from onnx.backend.test.case import node
from onnx.helper import get_attribute_value

import stridewise as sw
import stridewise.nn.functional as F

# Importing a module generates its cases. Only these are imported, which keeps it quick.
MODULES = """
    averagepool batch_normalization conv convtranspose globalaveragepool globalmaxpool
    groupnormalization instance_normalization layernormalization logsoftmax maxpool softmax
    depthtospace elu hardsigmoid hardswish leakyrelu mish prelu rmsnormalization softplus
    nonmaxsuppression reduce_log_sum_exp
"""
for module in MODULES.split():
    with np.errstate(divide="ignore"):  # one case takes the logarithm of an empty sum
        importlib.import_module(f"{node.__name__}.{module}")


class Inexpressible(Exception):
    """PyTorch's signature has no way to ask for this."""


def require(condition, what):
    if not condition:
        raise Inexpressible(what)


def geometry(x, sizes, options):
    """Return the stride, dilation and extent of each axis, and its padding before and after."""
    rank = x.ndim - 2
    stride, dilation = (np.array(options.get(key, [1] * rank)) for key in ("strides", "dilations"))
    before, after = np.reshape(options.get("pads", [0, 0] * rank), (2, rank))
    return stride, dilation, (np.array(sizes) - 1) * dilation + 1, before, after


def halves(total, options):
    smaller, larger = total // 2, total - total // 2
    return (smaller, larger) if options.get("auto_pad") == b"SAME_UPPER" else (larger, smaller)


def window(x, sizes, options):
    """Return PyTorch's stride, padding and dilation."""
    stride, dilation, extent, before, after = geometry(x, sizes, options)
    if options.get("auto_pad", b"").startswith(b"SAME"):
        total = (np.array(x.shape[2:]) - 1) // stride * stride + extent - x.shape[2:]
        before, after = halves(total.clip(0), options)
    require((before == after).all(), "padding that differs between the ends")
    return stride.tolist(), before.tolist(), dilation.tolist()


def of_rank(name, x):
    return getattr(F, f"{name}{x.ndim - 2}d")


def conv(x, weight, bias=None, *, group=1, **options):
    return of_rank("conv", x)(x, weight, bias, *window(x, weight.shape[2:], options), group)


def conv_transpose(x, weight, bias=None, *, group=1, output_padding=0, **options):
    stride, dilation, extent, before, after = geometry(x, weight.shape[2:], options)
    uncut = (np.array(x.shape[2:]) - 1) * stride + extent + output_padding
    if "output_shape" in options or options.get("auto_pad", b"").startswith(b"SAME"):
        total = uncut - options.get("output_shape", x.shape[2:] * stride)
        before = halves(total.clip(0), options)[0]
        after = total - before
    extra = before - after + output_padding
    require((extra >= 0).all(), "padding that differs between the ends")
    numbers = stride.tolist(), before.tolist(), extra.tolist(), group, dilation.tolist()
    return of_rank("conv_transpose", x)(x, weight, bias, *numbers)


def pool_window(x, sizes, options):
    stride, padding, dilation = window(x, sizes, options)
    require((2 * np.array(padding) <= sizes).all(), "padding beyond half of the window")
    return sizes, stride, padding, dilation


def max_pool(x, *, kernel_shape, ceil_mode=0, **options):
    return of_rank("max_pool", x)(x, *pool_window(x, kernel_shape, options), ceil_mode)


def average_pool(x, *, kernel_shape, ceil_mode=0, count_include_pad=0, **options):
    *numbers, dilation = pool_window(x, kernel_shape, options)
    require(max(dilation) == 1, "a dilated average")
    return of_rank("avg_pool", x)(x, *numbers, ceil_mode, count_include_pad)


def batch_norm(x, scale, bias, mean, variance, *, epsilon=1e-5, momentum=0.9, training_mode=0):
    old, mean, variance = variance, mean.copy(), variance.copy()
    result = F.batch_norm(x, mean, variance, scale, bias, training_mode, 1 - momentum, epsilon)
    if not training_mode:
        return result
    # ONNX averages the biased variance, and PyTorch the unbiased one.
    count = math.prod(x.shape) // len(mean)
    return result, mean, old * momentum + (variance - old * momentum) * ((count - 1) / count)


def layer_norm(x, scale, bias=None, *, axis=-1, epsilon=1e-5):
    return F.layer_norm(x, x.shape[axis:], scale, bias, epsilon)


def group_norm(x, scale, bias, *, num_groups, epsilon=1e-5):
    return F.group_norm(x, num_groups, scale, bias, epsilon)


def instance_norm(x, scale, bias, *, epsilon=1e-5):
    return F.instance_norm(x, weight=scale, bias=bias, eps=epsilon)


def rms_norm(x, scale, *, axis=-1, epsilon=1e-5):
    return F.rms_norm(x, x.shape[axis:], scale, epsilon)


def depth_to_space(x, *, blocksize, mode=b"DCR"):
    require(mode == b"CRD", "channels that vary fastest")
    return F.pixel_shuffle(x, blocksize)


def prelu(x, slope):
    return F.prelu(x.reshape(-1, slope.size), slope.ravel()).reshape(x.shape)


def log_sum_exp(x, axes=None, *, keepdims=1):
    return sw.logsumexp(x, None if axes is None else axes.tolist() or None, keepdims=keepdims)


def suppression(boxes, scores, most, overlap, least_score, *, center_point_box=0):
    a, b = boxes[..., :2], boxes[..., 2:]
    ends = (a - b / 2, a + b / 2) if center_point_box else (sw.minimum(a, b), sw.maximum(a, b))
    corners, rows = sw.concat(ends, -1), []
    for n, c in np.ndindex(scores.shape[:2]):
        kept = F.nms(corners[n], scores[n, c], overlap.item())[: most.item()].tolist()
        rows += [[n, c, i] for i in kept if scores[n, c, i] > least_score]
    return sw.asarray(rows)


# Each operator, and how many of its cases in onnx 1.24 it can express.
OPERATORS = {
    "Conv": (conv, 6),
    "ConvTranspose": (conv_transpose, 10),
    "MaxPool": (max_pool, 16),
    "AveragePool": (average_pool, 10),
    "GlobalAveragePool": (lambda x: of_rank("adaptive_avg_pool", x)(x, 1), 2),
    "GlobalMaxPool": (lambda x: of_rank("adaptive_max_pool", x)(x, 1), 3),
    "BatchNormalization": (batch_norm, 4),
    "LayerNormalization": (layer_norm, 19),
    "GroupNormalization": (group_norm, 2),
    "InstanceNormalization": (instance_norm, 3),
    "RMSNormalization": (rms_norm, 19),
    "DepthToSpace": (depth_to_space, 1),
    "Elu": (F.elu, 3),
    "HardSigmoid": (lambda x, alpha=0.2, beta=0.5: F.hardsigmoid(6 * (alpha * x + beta) - 3), 3),
    "HardSwish": (F.hardswish, 1),
    "LeakyRelu": (lambda x, alpha=0.01: F.leaky_relu(x, alpha), 3),
    "NonMaxSuppression": (suppression, 11),
    "ReduceLogSumExp": (log_sum_exp, 10),
    "Mish": (F.mish, 1),
    "PRelu": (prelu, 2),
    "Softplus": (F.softplus, 2),
    "Softmax": (lambda x, axis=-1: F.softmax(x, axis), 7),
    "LogSoftmax": (lambda x, axis=-1: F.log_softmax(x, axis), 20),
}


def run(case, layout=None):
    """Return a case's results. Optional ones, such as the positions of maxima, are left out."""
    (operation,), ((inputs, _),) = case.model.graph.node, case.data_sets
    options = {option.name: get_attribute_value(option) for option in operation.attribute}
    tensors = [sw.asarray(x, layout=layout if x.ndim == 4 else None) for x in inputs]
    results = OPERATORS[operation.op_type][0](*tensors, **options)
    return results if isinstance(results, tuple) else (results,)


def can_express(case):
    try:
        run(case)
    except Exception as error:  # any other is for the case's own test to report
        return not isinstance(error, Inexpressible)
    return True


CASES = [case for case in node._NodeTestCases if "_expanded" not in case.name]
EXPRESSIBLE = [case for case in CASES if can_express(case)]


def test_no_case_drops_out_unnoticed():
    counts = Counter(case.model.graph.node[0].op_type for case in EXPRESSIBLE)
    # A later release of onnx may add cases.
    assert not Counter({name: count for name, (_, count) in OPERATORS.items()}) - counts


@pytest.mark.parametrize("case", EXPRESSIBLE, ids=lambda case: case.name)
def test_the_results_are_within_the_cases_own_tolerance(engine, case):
    for layout in ("NCHW", "NHWC"):
        for result, expected in zip(run(case, layout), case.data_sets[0][1], strict=False):
            np.testing.assert_allclose(result, expected, case.rtol, case.atol, strict=True)
