"""Files, an ONNX model and the commands."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import stridewise as sw
from tests.cli.conftest import run  # noqa: F401
from tests.kernels import oracles
from tests.support import random_values

NETWORK = """
    <ir_version: 10, opset_import: ["": 20]>
    net (float[1, 3, 12, 12] x) => (float[1, 8, 12, 12] y) {
        sums = Conv<pads = [1, 1, 1, 1]>(x, weight)
        y = Relu(sums)
    }
"""

pytestmark = pytest.mark.usefixtures("run")  # for its empty folder


@pytest.mark.parametrize("suffix", ["npy", "npz", "safetensors", "txt"])
def test_a_mapped_tensor_outlives_its_file_and_leaves_nothing_behind(rng, suffix):
    path, values = Path(f"größe 张量.{suffix}"), random_values(rng, (50, 70))
    sw.save(path, sw.asarray(values))
    mapped = sw.load(path, mmap=True)
    sw.save(path, mapped[::-1])
    np.testing.assert_array_equal(mapped.numpy(), values)
    np.testing.assert_array_equal(sw.load(path).numpy(), values[::-1])
    del mapped
    assert list(Path().iterdir()) == [path]


def test_mapping_one_member_does_not_disturb_reading_the_next(rng):
    arrays = dict(zip("abc", random_values(rng, (3, 5000)), strict=True))
    np.savez("x.npz", **arrays)
    for name, x in sw.load_all("x.npz", mmap=True).items():
        np.testing.assert_array_equal(x.numpy(), arrays[name])


def test_convert_sees_an_int64_being_rounded(run):  # noqa: F811
    np.save("x.npy", [2**53, 2**53 + 1])
    assert "rounded 1 value of 'x', by at most 1." in run("convert x.npy x.npy --dtype f8").stderr


@pytest.mark.skipif(sys.platform != "win32", reason="other systems' shells expand patterns")
def test_ls_expands_a_pattern(run):  # noqa: F811
    for name in ("one.npy", "two.npy"):
        np.save(name, [1])
    assert {"one.npy", "two.npy"} <= set(run("ls *.npy").stdout.split())


def test_a_model_with_external_data_runs_and_diff_finds_a_fault_in_its_port(run, rng):  # noqa: F811
    x, weight = random_values(rng, (1, 3, 12, 12)), random_values(rng, (8, 3, 3, 3))
    proto = onnx.parser.parse_model(NETWORK)
    proto.graph.initializer.append(onnx.numpy_helper.from_array(weight, "weight"))
    Path("model").mkdir()
    onnx.save(proto, "model/net.onnx", save_as_external_data=True, location="w", size_threshold=0)
    sums = oracles.conv2d(x, weight, padding=1).astype(np.float32)
    model = sw.onnx.load("model/net.onnx")
    for _ in ("eager", "compiled"):
        np.testing.assert_allclose(model(sw.asarray(x)).numpy(), sums.clip(0), 1e-4, 1e-4)

    np.save("x.npy", x)
    np.savez("right.npz", sums=sums, y=sums.clip(0))
    np.savez("wrong.npz", sums=sums, y=sums.clip(0, 6))
    run("diff model/net.onnx right.npz --input x.npy")
    assert "FIRST BAD  y" in run("diff model/net.onnx wrong.npz --input x.npy", status=1).stdout


def test_the_readmes_diff_writes_to_a_pipe_and_a_page(rng):
    frames = rng.random((2, 24, 24, 3), np.float32)
    sw.save("reference.npz", {"输入": sw.from_physical(frames, "NHWC")})
    frames[..., ::-1].astype(np.float16).tofile("device.raw")
    arguments = ["diff", "reference.npz", "device.raw", "--html", "report.html"]
    child = subprocess.run(
        [sys.executable, "-m", "stridewise.cli", *arguments], capture_output=True
    )
    assert (child.returncode, child.stderr) == (1, b"")
    assert b"red and blue are exchanged" in child.stdout
    assert "输入" in Path("report.html").read_text("utf-8")
