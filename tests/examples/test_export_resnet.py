"""What `make classify` does, with the smaller network."""

import re

from tests.cli.conftest import run  # noqa: F401 (a fixture)


def test_the_command_knows_a_cat_and_a_coffee(
    export_resnet,
    published_weights,
    published_labels,
    album,
    run,  # noqa: F811
):
    assert export_resnet.main(["build/resnet.onnx", "--depth", "18"]) == 0
    photos = f"-i '{album / 'chelsea.png'}' -i '{album / 'coffee.png'}'"
    options = "--mean 0.485,0.456,0.406 --std 0.229,0.224,0.225 --top 1"
    printed = run(f"run build/resnet.onnx {photos} {options}").stdout
    assert re.findall(r"(?m)^  (?:0\.[89]|1\.0)\d+  \d+  (.*)", printed) == [
        "Egyptian cat",
        "espresso",
    ]
