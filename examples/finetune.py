"""Teach ResNet-18, trained on ImageNet, the classes of your own photos."""

import argparse
import json
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from commands import InputError, add_seed, at_least, complain, explained, prepare_output, printable
from photos import normalise, read_pixels
from PIL import Image
from resnet import WEIGHTS_REPOSITORY, ResNet18, read_network
from training import describe_accuracy, fit, predict

import stridewise as sw
from stridewise import Tensor, nn

HEAD_SPEED_UP = 20  # the new last layer starts from nothing, so it learns faster than the rest


def main(argv: Sequence[str] | None = None) -> int:
    """Train, save, and return the exit status."""
    options = parse_arguments(argv)
    try:
        run(options)
    except InputError as error:
        return complain(__file__, error)
    return 0


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    """Read the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, metavar="FOLDER", help="holds a folder of photos for each class")
    add(
        "--weights",
        metavar="FILE",
        help=f"to start from, with PyTorch's names (default: download {WEIGHTS_REPOSITORY})",
    )
    add(
        "--output",
        type=Path,
        default="finetuned.safetensors",
        metavar="FILE",
        help="where the weights go, with the labels in FILE.json (default: %(default)s)",
    )
    add("--epochs", type=at_least(1), default=5, help="passes over the data (default: %(default)s)")
    add("--batch-size", type=at_least(1), default=16, help="photos a step (default: %(default)s)")
    add("--lr", type=at_least(0.0), default=2e-4, help="peak learning rate (default: %(default)s)")
    add("--freeze", action="store_true", help="train only the last layer, which is quicker")
    add_seed(parser, default=0)
    return parser.parse_args(argv)


def run(options: argparse.Namespace) -> None:
    """Train on four fifths of each class, and judge the network by the rest."""
    sw.random.seed(options.seed)
    classes = find_photos(options.folder)
    prepare_output(options.output)
    trained, held_out = zip(*map(split_photos, classes.values()), strict=True)
    (frames, labels), (test_frames, test_labels) = read_photos(trained), read_photos(held_out)
    print(f"{len(classes)} classes: {len(labels)} photos to train on, {len(test_labels)} held out")

    model = read_network(options.weights)
    if options.freeze:
        model.requires_grad_(False).eval()  # which also keeps the batch norms' statistics
    optimizer = sw.optim.AdamW(replace_head(model, len(classes), options.lr), lr=options.lr)
    size = options.batch_size
    fit(model, optimizer, frames, labels, epochs=options.epochs, batch_size=size, prepare=augmented)
    chances = predict(model, test_frames, batch_size=size, prepare=normalise)
    print(f"Held-out accuracy: {describe_accuracy(chances, test_labels)}")

    names = Path(f"{options.output}.json")
    with explained("cannot save the network"):
        sw.save(options.output, model.state_dict())
        names.write_text(json.dumps({"id2label": dict(enumerate(classes))}))
    command = ["classify.py", "--weights", str(options.output), "--labels", str(names), "PHOTO"]
    print(f"Saved. Try: {printable(shlex.join(command))}")


def replace_head(model: ResNet18, classes: int, rate: float) -> list[dict[str, object]]:
    """Give the network a new last layer, and return the groups of parameters to train."""
    model.fc = nn.Linear(model.fc.in_features, classes)
    head = set(model.fc.parameters())
    body = [x for x in model.parameters() if x.requires_grad and x not in head]
    groups: list[dict[str, object]] = [{"params": body}] if body else []
    return [*groups, {"params": model.fc.parameters(), "lr": rate * HEAD_SPEED_UP}]


def find_photos(folder: Path) -> dict[str, list[Path]]:
    """Return the photos of each class. Hidden files and those that are not images are left out."""
    suffixes = {end for end, kind in Image.registered_extensions().items() if kind in Image.OPEN}

    def visible(parent: Path) -> list[Path]:
        return sorted(path for path in parent.iterdir() if not path.name.startswith("."))

    with explained(f"cannot list {str(folder)!r}"):
        classes = {
            inner.name: [path for path in visible(inner) if path.suffix.lower() in suffixes]
            for inner in visible(folder)
            if inner.is_dir()
        }
    if len(classes) < 2:
        raise InputError(f"{str(folder)!r} needs 2 class folders or more, but has {len(classes)}")
    for name, paths in classes.items():
        if len(paths) < 2:
            raise InputError(f"the class {name!r} needs 2 photos or more, but has {len(paths)}")
    return classes


def split_photos(paths: list[Path]) -> tuple[list[Path], list[Path]]:
    """Return the photos to train on, and a random fifth to hold out."""
    shuffled = [paths[index] for index in sw.random.permutation(len(paths)).tolist()]
    held = max(len(paths) // 5, 1)
    return shuffled[held:], shuffled[:held]


def read_photos(classes: Sequence[list[Path]]) -> tuple[Tensor, Tensor]:
    """Return uint8 frames (N, 224, 224, 3), which take 150 kB each, and their labels."""
    frames, labels = [], []
    for label, paths in enumerate(classes):
        for path in paths:
            with explained(f"cannot read the photo {str(path)!r}"):
                frames.append(read_pixels(path))
            labels.append(label)
    return sw.asarray(np.stack(frames)), sw.asarray(labels)


def augmented(frames: Tensor) -> Tensor:
    """Return the network's input, with a random half of the frames mirrored."""
    mirrored = sw.random.uniform(size=(len(frames), 1, 1, 1)) < 0.5
    return normalise(sw.where(mirrored, sw.flip(frames, 2), frames))


if __name__ == "__main__":
    sys.exit(main())
