"""The fine-tuning example, on a few crops of two photos."""

import shutil

import pytest
from PIL import Image

import stridewise as sw


@pytest.fixture
def folder(tmp_path, album):
    for label, name in [("cat", "chelsea.png"), ("cup", "coffee.png")]:
        inner = tmp_path / "photos" / label
        inner.mkdir(parents=True)
        with Image.open(album / name) as image:
            for left in (50, 90, 130):
                image.crop((left, 0, left + 300, 300)).save(inner / f"{left}.JPG")
        (inner / "notes.txt").touch()
        (inner / ".hidden.png").touch()
    return tmp_path / "photos"


@pytest.mark.parametrize("freeze", [False, True])
def test_the_result_classifies_photos(
    finetune, classify, command, folder, album, published_weights, freeze
):
    options = ["--epochs", 3, "--weights", published_weights, *["--freeze"] * freeze]
    status, out, _ = command(finetune, folder, *options)
    assert (status, out[0]) == (0, "2 classes: 4 photos to train on, 2 held out")
    assert out[1] == "Held-out accuracy: 100.0% (2 of 2)"
    before, after = sw.load_all(published_weights), sw.load_all("finetuned.safetensors")
    for name in ("conv1.weight", "layer4.1.bn2.running_mean"):
        assert bool((before[name] == after[name]).all()) == freeze
    suggested = out[2].split()[3:-1]
    _, ranking, _ = command(classify, *suggested, album / "coffee.png")
    assert [line.split()[-1] for line in ranking[1:]] == ["cup", "cat"]


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (shutil.rmtree, "cannot list"),
        (lambda folder: shutil.rmtree(folder / "cat"), "2 class folders or more, but has 1"),
        (lambda folder: (folder / "dog").mkdir(), "'dog' needs 2 photos or more, but has 0"),
        (lambda folder: (folder / "cat" / "empty.png").touch(), "empty.png"),
    ],
)
def test_bad_folders_get_one_line(finetune, command, folder, spoil, words):
    spoil(folder)
    status, out, (error,) = command(finetune, folder)
    assert (status, out) == (1, [])
    assert words in error
