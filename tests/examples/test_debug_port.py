"""Faults planted in a simulated port of ResNet-18 are found at their layers, with their causes."""

import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from stridewise.cli import app

CAUSES = {
    "bgr": "channel_order",
    "padding": "shift",
    "border": "border",
    "scale": "scale",
    "overflow": "nonfinite",
}


@pytest.fixture(scope="module")
def model(resnet, published_weights):
    return resnet.read_network(published_weights).eval()


@pytest.mark.parametrize("fault", [None, *CAUSES])
@pytest.mark.parametrize("dtype", ["float16", "uint8"])
def test_the_first_bad_layer_is_the_faulty_one(debug_port, model, album, tmp_path, dtype, fault):
    pixels = debug_port.read_pixels(album / "astronaut.png")
    # Half the size keeps the test quick; the command below runs the whole.
    debug_port.write_dumps(model, pixels[None, ::2, ::2], tmp_path, dtype, fault)
    dumps = [str(tmp_path / name) for name in ("reference.safetensors", "device")]
    result = CliRunner().invoke(app, ["diff", *dumps, "--json"])
    document = json.loads(result.stdout)
    causes = {tensor["name"]: tensor["causes"] for tensor in document["tensors"]}
    assert (result.exit_code, document["first_bad"]) == (bool(fault), debug_port.FAULTS.get(fault))
    assert len(causes) == 32 and not document["unpaired"]
    assert fault is None or causes[document["first_bad"]] == [CAUSES[fault]]


@pytest.mark.usefixtures("published_weights")
def test_the_command_tells_the_story(debug_port, album, tmp_path):
    command = [sys.executable, debug_port.__file__, album / "chelsea.png", "--fault", "padding"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    lines = run.stdout.splitlines()
    assert run.returncode == 1, run.stderr
    assert lines[1:3] == [
        "32 of 32 paired by value; device files read as float16 NHWC",
        "16 within float16 noise",
    ]
    assert lines[3].startswith("FIRST BAD  layer3.0.conv1 <- op_22_out.raw   1.9 dB")
    assert lines[4].strip() == (
        "shifted by half a pixel in H and W: check the padding of a stride-2 convolution"
    )
