"""The command, as a user runs it."""

import json
import shutil
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

import stridewise as sw


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
@pytest.mark.usefixtures("published_weights", "published_labels")
def test_the_published_network_knows_a_cat_and_a_coffee(classify, album, layout):
    cat, coffee = album / "chelsea.png", album / "coffee.png"
    # With -X importtime, stderr names every module that is loaded.
    command = [sys.executable, "-X", "importtime", classify.__file__, "--layout", layout]
    run = subprocess.run([*command, "--top", "1", cat, coffee], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    expected = [str(cat), "  0.961  285  Egyptian cat", str(coffee), "  0.999  967  espresso"]
    assert run.stdout.splitlines() == expected
    assert "torch" not in run.stderr.split()


@pytest.fixture(scope="module")
def checkpoints(resnet, tmp_path_factory):
    """A folder with a ResNet-18 whose bias alone gives the chances 0.2, 0.7 and 0.1, and worse."""
    folder = tmp_path_factory.mktemp("checkpoints")
    weights = resnet.ResNet18(classes=3).to(dtype=sw.float16).state_dict()
    weights |= {"fc.weight": np.zeros((3, 512)), "fc.bias": np.log([0.2, 0.7, 0.1])}
    sw.save(folder / "weights.npz", weights)
    sw.save(folder / "other.npz", {"x": [1.0]})
    sw.save(folder / "headless.npz", {"fc.weight": np.zeros((3, 512))})
    sw.save(folder / "misshapen.npz", weights | {"fc.weight": np.zeros((3, 2))})
    sw.save(folder / "nan.npz", weights | {"fc.bias": np.full(3, np.nan)})
    return folder


@pytest.fixture
def run(classify, command, album, checkpoints, tmp_path):
    """Run the command in a folder that has cat.png, weights.npz and labels.txt."""
    shutil.copy(album / "chelsea.png", "cat.png")
    for checkpoint in checkpoints.iterdir():
        (tmp_path / checkpoint.name).symlink_to(checkpoint)
    (tmp_path / "labels.txt").write_bytes(b"\xef\xbb\xbfant\r\nbee\r\ncow\r\n\r\n")
    return partial(command, classify, "--weights", "weights.npz", "--labels", "labels.txt")


def test_a_users_own_weights_and_labels(run):
    ranking = ["cat.png", "  0.700    1  bee", "  0.200    0  ant", "  0.100    2  cow"]
    assert run("cat.png", "--top", "9") == (0, ranking, [])
    assert run("cat.png", "--top", "1", "--layout", "nchw") == (0, ranking[:2], [])


def test_names_and_labels_cannot_steer_the_terminal(run, tmp_path):
    shutil.copy("cat.png", "猫\x1b[2J.png")
    labels = {"id2label": {"0": "a", "1": "b\n\x9b\u202e", "2": "c"}}
    (tmp_path / "labels.json").write_text(json.dumps(labels))
    _, out, err = run("猫\x1b[2J.png", "gone\x07.png", "--labels", "labels.json", "--top", "1")
    assert out == [r"猫\x1b[2J.png", r"  0.700    1  b\n\x9b\u202e"]
    assert r"gone\x07.png" in err[0]


@pytest.mark.parametrize("bad", ["absent.png", "labels.txt", "half.png", "."])
def test_a_bad_photo_is_reported_and_the_rest_are_classified(run, tmp_path, bad):
    (tmp_path / "half.png").write_bytes((tmp_path / "cat.png").read_bytes()[:50_000])
    status, out, (error,) = run(bad, "cat.png")
    assert (status, out[0]) == (1, "cat.png")
    assert f"cannot read the photo {bad!r}" in error


@pytest.mark.parametrize(
    ("option", "file", "words"),
    [
        ("--weights", "absent.npz", "No such file"),
        ("--weights", "cat.png", "'fc.weight' is missing"),
        ("--weights", "other.npz", "'fc.weight' is missing"),
        ("--weights", "headless.npz", "missing: conv1.weight, bn1.weight"),
        ("--weights", "misshapen.npz", "fc.weight has shape (3, 2)"),
        ("--weights", "nan.npz", "not finite"),
        ("--labels", "absent.txt", "No such file"),
        ("--labels", "cat.png", "cannot read the labels"),
        ("--labels", "other.json", "'id2label' is missing"),
        ("--labels", "few.txt", "3 classes, but there are 2 labels"),
    ],
)
def test_bad_files_get_one_line(run, tmp_path, option, file, words):
    (tmp_path / "other.json").write_text("{}")
    (tmp_path / "few.txt").write_text("ant\nbee\n")
    status, out, (error,) = run("cat.png", option, file)
    assert (status, out) == (1, [])
    assert words in error


def test_a_failed_download_names_the_way_out(classify, resnet, monkeypatch, capsys):
    def unreachable():
        raise ConnectionError("no route\nand much more")

    monkeypatch.setattr(resnet, "download_weights", unreachable)
    assert classify.main(["cat.png"]) == 1
    assert capsys.readouterr().err.endswith("name a file with --weights: no route\n")


def test_top_must_be_positive(run, capsys):
    with pytest.raises(SystemExit, match="2"):
        run("cat.png", "--top", "0")
    assert "--top must be at least 1" in capsys.readouterr().err
