"""Train a small CNN on scikit-learn's handwritten digits, save it, reload it and try it."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from commands import InputError, add_seed, at_least, complain, explained, prepare_output, printable
from training import conv_block, describe_accuracy, fit, predict

import stridewise as sw
from stridewise import Tensor, nn

SHADES = " .:+#@"
SHOWN = 6


def main(argv: Sequence[str] | None = None) -> int:
    """Run the demonstration, and return the exit status."""
    options = parse_arguments(argv)
    try:
        run(options.output, options.epochs, options.seed)
    except InputError as error:
        return complain(__file__, error)
    return 0


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    """Read the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--output",
        type=Path,
        default="digits.safetensors",
        metavar="FILE",
        help="where the weights go (default: %(default)s)",
    )
    parser.add_argument(
        "--epochs", type=at_least(1), default=10, help="passes over the data (default: %(default)s)"
    )
    add_seed(parser, default=0)
    return parser.parse_args(argv)


def run(output: Path, epochs: int, seed: int) -> None:
    """Train on four fifths of the digits, and judge the network by the rest."""
    prepare_output(output)
    sw.random.seed(seed)
    images, labels = read_digits()
    order = sw.random.permutation(len(images))
    held_out, trained = sw.split(order, [len(order) // 5])

    model = network()
    optimizer = sw.optim.AdamW(model.parameters(), lr=5e-3)
    fit(model, optimizer, images[trained], labels[trained], epochs=epochs, batch_size=64)
    images, labels = images[held_out], labels[held_out]
    print(f"Held-out accuracy: {describe_accuracy(predict(model, images), labels)}")

    with explained("cannot save the weights"):
        sw.save(output, model.state_dict())
    reloaded = network()
    reloaded.load_state_dict(sw.load_all(output))
    print(f"Saved to {printable(str(output))}. Reloaded, the network reads:\n")
    show(images[:SHOWN], predict(reloaded, images[:SHOWN]), labels[:SHOWN])


def read_digits() -> tuple[Tensor, Tensor]:
    """Return 1,797 images (N, 1, 8, 8) with values from 0 to 1, and their labels."""
    from sklearn.datasets import load_digits  # type: ignore[import-untyped]  # slow to import

    digits = load_digits()
    images = sw.from_physical(digits.images[..., None], "NHWC").to(dtype=sw.float32)
    return images / 16, sw.asarray(digits.target)


def network() -> nn.Module:
    """Return the untrained network."""
    return nn.Sequential(
        conv_block(1, 32),
        conv_block(32, 32),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Dropout(0.25),
        nn.Linear(32 * 4 * 4, 10),
    )


def show(images: Tensor, chances: Tensor, labels: Tensor) -> None:
    """Draw digits side by side, each above its prediction and its label."""
    pictures = []
    for image, row, label in zip(images, chances, labels, strict=True):
        levels = sw.round(image[0] * (len(SHADES) - 1)).astype(sw.int64).tolist()
        lines = ["".join(SHADES[level] for level in line) for line in levels]
        pictures.append([*lines, "", f"{row.argmax()} at {row.max():.0%}", f"label {label}"])
    for parts in zip(*pictures, strict=True):
        print("".join(f"{part:12}" for part in parts).rstrip())


if __name__ == "__main__":
    sys.exit(main())
