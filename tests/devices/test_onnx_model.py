"""An exported model on the device, against ONNX Runtime."""

import numpy as np
import onnx
import pytest

import stridewise as sw
from tests.cli.conftest import run  # noqa: F401 (a fixture)
from tests.onnx.support import by_runtime, from_text, one_node
from tests.onnx.test_control import GROWING
from tests.onnx.test_models import assert_close, exported


def test_a_model_runs_eagerly_compiled_and_node_by_node(device, torch, rng, run):  # noqa: F811
    model = sw.onnx.load(exported(torch, "model.onnx", dynamo=False), device)
    np.save("x.npy", x := rng.standard_normal((2, 3, 16, 16), np.float32))
    for _ in range(2):
        y = model(x)
        assert y.device == device
        assert_close(y, *by_runtime(onnx.load("model.onnx"), {"x": x}))
    run(f"run model.onnx --input x.npy --dump ours.npz --device {device}")
    run("run model.onnx --input x.npy --dump theirs.npz --runtime onnxruntime")
    run("diff theirs.npz ours.npz")


def test_a_loop_that_shapes_decide_can_be_compiled(device):
    proto, x = from_text(GROWING), sw.ones((2, 2))
    y = sw.compile(sw.onnx.load(proto, device))(x.to(device))
    assert y.tolist() == by_runtime(proto, {"x": np.asarray(x)})[0].tolist()


def test_a_node_with_no_kernel_there_runs_on_the_cpu(device):
    model, feed = one_node("Det", [np.float32([[[2, 1], [0, 4]]])])
    loaded = sw.onnx.load(model, device)
    for _ in range(3):  # eager, traced and compiled
        found = loaded(**feed)
        assert (found.tolist(), found.device) == (pytest.approx([8]), device)


def test_an_empty_cache_is_joined_in_a_compiled_call(device):
    new = np.float32([[1, 2], [3, 4]])
    model, feed = one_node("Concat", [new[:, :0], new], axis=1)
    loaded = sw.onnx.load(model, device)
    for _ in range(3):  # to run eagerly after all would be a warning
        assert loaded(**feed).tolist() == new.tolist()
