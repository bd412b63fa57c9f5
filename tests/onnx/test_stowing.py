"""A model's weights are held only as packed, and come back bit for bit."""

import weakref

import numpy as np
import onnx
import pytest

import stridewise as sw
from stridewise.backends.cpu.device import CPU
from stridewise.plans.maps import plan_copy, plan_zero
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from tests.compiler.support import UNTIL_BOUND
from tests.onnx.support import assert_same, by_runtime, from_text, one_node

LAYERS = {  # with ragged panels and words
    "matrix": ("MatMul", np.float32, (40, 301), (301, 203), {}),
    "transposed": ("Gemm", np.float32, (40, 301), (203, 301), {"transB": 1}),
    "filters": ("Conv", np.float32, (1, 65, 9, 9), (107, 65, 3, 3), {"strides": [2, 2]}),
    "winograd": ("Conv", np.float32, (1, 40, 24, 24), (70, 40, 3, 3), {}),
    "halves": ("MatMul", np.float16, (40, 301), (301, 203), {}),
    "pairs": ("MatMul", sw.bfloat16, (40, 301), (301, 203), {}),
    "words": ("ConvInteger", np.int8, (1, 64, 9, 9), (70, 64, 1, 1), {}),
    "codes": ("MatMulInteger", np.int8, (40, 601), (601, 403), {}),
}


def layer(name, weight=None):
    operator, dtype, x_shape, weight_shape, options = LAYERS[name]
    draw = np.random.default_rng(0).integers
    x, drawn = (draw(-9, 9, shape).astype(dtype) for shape in (x_shape, weight_shape))
    return one_node(operator, [x, drawn if weight is None else weight], stored=[1], **options)


@pytest.mark.parametrize("name", LAYERS)
def test_running_frees_the_stored_weight_and_reading_restores_every_bit(name):
    _, dtype, _, shape, _ = LAYERS[name]
    nbytes = np.prod(shape) * np.dtype(dtype).itemsize
    bits = np.random.default_rng(1).bytes(nbytes)  # with signalling NaNs and subnormals
    proto, feed = layer(name, np.frombuffer(bits, dtype).reshape(shape))
    model = sw.onnx.load(proto)
    stored = weakref.ref(model.state_dict()["x1"]._buffer.borrowed().memory)
    assert stored() is not None
    for _ in range(1 + UNTIL_BOUND):
        model.run(feed)
        assert stored() is None
        assert "memory" not in vars(model.state_dict()["x1"]._buffer)
    assert np.asarray(model.state_dict()["x1"]).tobytes() == bits


def test_a_stowed_weight_is_packed_anew_then_written_and_its_file_does_not_matter(tmp_path):
    proto, feed = layer("matrix")
    weight = onnx.numpy_helper.to_array(proto.graph.initializer[0])
    (expected,) = by_runtime(proto, feed)
    onnx.save(proto, path := tmp_path / "model.onnx")
    model = sw.onnx.load(path)
    path.write_bytes(b"")
    assert_same(np.asarray(model(**feed)), expected)

    x = sw.nn.Parameter(feed["x0"])
    model(x).sum().backward()  # which packs it the other way round
    assert_same(np.asarray(x.grad), np.ones_like(expected) @ weight.T)

    model.state_dict()["x1"][0] += 1
    for _ in range(1 + UNTIL_BOUND):
        assert_same(np.asarray(model(**feed)), expected + feed["x0"][:, :1])


def test_a_first_call_does_not_cache_the_memory_of_every_layer():
    joins = " ".join(f"x{at + 1} = Concat<axis = 0>(x{at}, x0)" for at in range(12))
    model = sw.onnx.load(from_text(f"g (float[N] x0) => (float[?] x12) {{ {joins} }}"))
    x = np.ones(1 << 18, np.float32)
    y = model(x)
    assert CPU.pool.cached < 13 * x.nbytes == y.nbytes


def whole(plan, out, source):
    plan_copy(plan, out, source)


def partial(plan, out, source):
    plan_copy(plan, out.at(0), source.at(0))


def overwritten(plan, out, source):
    plan_copy(plan, out, source)
    plan_zero(plan, out.at(1))


@pytest.mark.parametrize(
    ("fill", "dtype", "strides", "can_be_undone"),
    [
        (whole, sw.float32, (1, 4), True),
        (whole, sw.float16, (1, 4), False),
        (whole, sw.float32, (1, 1), False),
        (partial, sw.float32, (1, 4), False),
        (overwritten, sw.float32, (1, 4), False),
    ],
)
def test_only_a_packing_that_keeps_each_element_can_be_undone(fill, dtype, strides, can_be_undone):
    plan = Plan(CPU.target, argument_count=1)
    plan.derived(dtype, (4, 4), fill, Operand(0, sw.float32, (4, 4), strides))
    assert bool(plan.memory[0].copies) is can_be_undone
