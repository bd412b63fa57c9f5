"""The Fashion-MNIST example, on tiny idx files."""

import gzip

import numpy as np
import pytest

import stridewise as sw


def idx(array):
    header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
    return header + array.astype(np.uint8).tobytes()


@pytest.fixture
def folder(tmp_path, rng):
    """Each class is a bright band on noise. The training files are gzipped, the others not."""
    for split, count, pack, end in [("train", 128, gzip.compress, ".gz"), ("t10k", 20, bytes, "")]:
        labels, images = np.arange(count) % 10, rng.integers(50, size=(count, 28, 28))
        images[np.arange(28) // 3 == labels[:, None]] = 255
        (tmp_path / f"{split}-images-idx3-ubyte{end}").write_bytes(pack(idx(images)))
        (tmp_path / f"{split}-labels-idx1-ubyte{end}").write_bytes(pack(idx(labels)))
    return tmp_path


def test_it_learns_and_saves(fashion_mnist, command, folder):
    status, out, _ = command(fashion_mnist, folder, "--epochs", 20, "--output", "net.safetensors")
    assert (status, out) == (0, ["Test accuracy: 100.0% (20 of 20)"])
    assert sw.load("net.safetensors", name="0.1.num_batches_tracked").item() == 40


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("t10k-labels-idx1-ubyte", None, "No such file"),
        ("t10k-labels-idx1-ubyte", b"text", "not an idx file"),
        ("t10k-labels-idx1-ubyte", idx(np.zeros(20))[:-1], "19 bytes do not fill shape (20,)"),
        ("t10k-labels-idx1-ubyte", idx(np.zeros(19)), "19 labels"),
        ("t10k-labels-idx1-ubyte", idx(np.full(20, 10)), "one is 10"),
        ("t10k-images-idx3-ubyte", idx(np.zeros((20, 2, 2))), "(20, 2, 2)"),
        ("train-labels-idx1-ubyte.gz", gzip.compress(bytes(99))[:-9], "cannot read"),
    ],
    ids=["absent", "text", "short", "few", "class", "size", "gzip"],
)
def test_bad_files_get_one_line(fashion_mnist, command, folder, name, content, words):
    (folder / name).unlink()
    if content is not None:
        (folder / name).write_bytes(content)
    status, out, (error,) = command(fashion_mnist, folder)
    assert (status, out) == (1, [])
    assert words in error
