"""NHWC stays NHWC through the backward pass, between operations as well as at the leaves."""

import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F
from tests.gradients.cases import added_at, assigned, train_batch_norm
from tests.gradients.support import leaf

OPERATIONS = {
    "arithmetic": lambda x: (1 - x) * x / 2,
    "with an NCHW operand": lambda x: x * sw.ones(x.shape),
    "pow": lambda x: x**3,
    "tanh": sw.tanh,
    "maximum": lambda x: sw.maximum(x, 0),
    "clip": lambda x: sw.clip(x, 0, 1),
    "where": lambda x: sw.where(x > 0, x, 0),
    "cast": lambda x: x.astype(sw.float64),
    "tril": sw.tril,
    "relu": F.relu,
    "gelu": F.gelu,
    "hardtanh": F.hardtanh,
    "softmax": lambda x: F.softmax(x, 1),
    "log_softmax": lambda x: F.log_softmax(x, 3),
    "sum": lambda x: x.sum(1, keepdims=True),
    "mean of each image": lambda x: x.mean((2, 3)),
    "prod": lambda x: x.prod(0),
    "std": lambda x: x.std((0, 2, 3)),
    "max": lambda x: x.max((2, 3)),
    "slice": lambda x: x[:, 1:, ::-1],
    "index array": lambda x: x[:, [0, 0, 0]],
    "take": lambda x: sw.take(x, [0, 0], axis=2),
    "concat": lambda x: sw.concat([x, x], axis=1),
    "repeat": lambda x: sw.repeat(x, 2, axis=3),
    "tile": lambda x: sw.tile(x, (2, 1)),
    "sort": lambda x: sw.sort(x, axis=1),
    "x[i] = y": lambda x: assigned(0)(x, 1),
    "x[indices] += y": lambda x: added_at(np.s_[:, [0]])(x, 1),
    "conv2d": lambda x: F.conv2d(x, sw.ones((4, x.channels, 3, 3)), padding=1),
    "conv_transpose2d": lambda x: F.conv_transpose2d(x, sw.ones((x.channels, 4, 2, 2)), stride=2),
    "max_pool2d": lambda x: F.max_pool2d(x, 3, 2, 1),
    "avg_pool2d": lambda x: F.avg_pool2d(x, 3, 2, 1),
    "adaptive_avg_pool2d": lambda x: F.adaptive_avg_pool2d(x, 1),
    "batch_norm": lambda x: F.batch_norm(x, sw.zeros(x.channels), sw.ones(x.channels)),
    "batch_norm in training": train_batch_norm,
    "layer_norm": lambda x: F.layer_norm(x, x.shape[1:]),
    "group_norm": lambda x: F.group_norm(x, min(x.channels, 2)),
}


@pytest.mark.parametrize("shape", [(2, 6, 5, 7), (2, 1, 4, 4), (2, 8, 1, 1)], ids=str)
@pytest.mark.parametrize("name", OPERATIONS)
def test_an_nhwc_tensor_has_an_nhwc_gradient(rng, name, shape):
    passed_on = []

    @sw.custom_gradient(lambda grad, out, x: passed_on.append(grad.layout) or grad)
    def probe(x):
        return x.copy()

    x = leaf(rng.normal(size=shape), sw.float32, "NHWC")
    result = OPERATIONS[name](probe(x))
    result.backward(sw.ones_like(result))
    assert result.ndim != 4 or result.layout == "NHWC"
    assert [x.grad.layout, *passed_on] == ["NHWC", "NHWC"]


def test_a_gradient_has_its_tensors_layout_whatever_came_after():
    x = leaf(np.ones((2, 3, 4, 5)), layout="NHWC")
    weight = leaf(np.ones((6, 3, 1, 2)), layout="HWIO")

    def loss(x, weight):
        return F.conv2d(x.to(layout="CHWN"), weight).reshape(-1).sum()

    loss(x, weight).backward()
    for gradients in ([x.grad, weight.grad], sw.grad(loss, (0, 1))(x, weight)):
        assert [str(gradient.layout) for gradient in gradients] == ["NHWC", "HWIO"]
