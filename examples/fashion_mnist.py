"""Train a CNN on Fashion-MNIST, or on any ten classes of 28x28 images in MNIST's idx files."""

import argparse
import gzip
import math
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from commands import InputError, add_seed, at_least, complain, explained, prepare_output
from numpy.typing import NDArray
from training import conv_block, describe_accuracy, fit, predict

import stridewise as sw
from stridewise import Tensor, nn

SIDE, CLASSES = 28, 10


def main(argv: Sequence[str] | None = None) -> int:
    """Train, print the accuracy on the test set, and return the exit status."""
    options = parse_arguments(argv)
    try:
        run(options.folder, options.output, options.epochs, options.seed)
    except InputError as error:
        return complain(__file__, error)
    return 0


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    """Read the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder",
        type=Path,
        metavar="FOLDER",
        help="holds train-images-idx3-ubyte and its three companions, gzipped or not; Debian's "
        "dataset-fashion-mnist puts them in /usr/share/datasets/fashion-mnist",
    )
    parser.add_argument("--output", type=Path, metavar="FILE", help="save the weights here")
    parser.add_argument(
        "--epochs", type=at_least(1), default=3, help="passes over the data (default: %(default)s)"
    )
    add_seed(parser, default=0)
    return parser.parse_args(argv)


def run(folder: Path, output: Path | None, epochs: int, seed: int) -> None:
    """Train on the training set, and only then use the test set."""
    images, labels = read_split(folder, "train")
    test_images, test_labels = read_split(folder, "t10k")
    if output is not None:
        prepare_output(output)
    sw.random.seed(seed)
    model = network()
    optimizer = sw.optim.AdamW(model.parameters(), lr=3e-3)
    fit(model, optimizer, images, labels, epochs=epochs, batch_size=64, prepare=scaled)
    chances = predict(model, test_images, prepare=scaled)
    print(f"Test accuracy: {describe_accuracy(chances, test_labels)}")
    if output is not None:
        with explained("cannot save the weights"):
            sw.save(output, model.state_dict())


def network() -> nn.Module:
    """Return the untrained network."""
    return nn.Sequential(
        conv_block(1, 32),
        nn.MaxPool2d(2),
        conv_block(32, 64),
        nn.MaxPool2d(2),
        conv_block(64, 64),
        nn.Flatten(),
        nn.Dropout(0.25),
        nn.Linear(64 * (SIDE // 4) ** 2, CLASSES),
    )


def scaled(pixels: Tensor) -> Tensor:
    """Return bytes as floats from 0 to 1."""
    return pixels / 255


def read_split(folder: Path, split: str) -> tuple[Tensor, Tensor]:
    """Return uint8 images (N, 1, 28, 28) and their labels."""
    images = read_idx(folder / f"{split}-images-idx3-ubyte", 3)
    labels = read_idx(folder / f"{split}-labels-idx1-ubyte", 1)
    if images.shape != (len(labels), SIDE, SIDE) or not len(labels):
        raise InputError(
            f"the {split} files need a {SIDE}x{SIDE} image for each label, and at least one, "
            f"but have images of shape {images.shape} and {len(labels)} labels"
        )
    if labels.max() >= CLASSES:
        raise InputError(f"the {split} labels must be below {CLASSES}, but one is {labels.max()}")
    return sw.from_physical(images[..., None], "NHWC"), sw.asarray(labels)


def read_idx(path: Path, ndim: int) -> NDArray[np.uint8]:
    """Return the bytes in an idx file, or in its twin that ends in .gz."""
    with explained(f"cannot read {str(path)!r}"):
        data = (path if path.exists() else path.with_suffix(".gz")).read_bytes()
        data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
        start = 4 + 4 * ndim
        if len(data) < start or data[:4] != bytes([0, 0, 8, ndim]):
            raise ValueError(f"it is not an idx file of bytes with {ndim} axes")
        shape = tuple(np.frombuffer(data, ">u4", ndim, offset=4).tolist())
        if len(data) - start != math.prod(shape):
            raise ValueError(f"its {len(data) - start} bytes do not fill shape {shape}")
        return np.frombuffer(data, np.uint8, offset=start).reshape(shape)


if __name__ == "__main__":
    sys.exit(main())
