"""Say what is in photos, with ResNet-18 running on Stridewise."""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path

from commands import InputError, complain, explained, printable
from photos import normalise, read_pixels
from resnet import WEIGHTS_REPOSITORY, ResNet18, read_network

import stridewise as sw
import stridewise.nn.functional as F

LABELS_REPOSITORY = "microsoft/resnet-50"


def main(argv: Sequence[str] | None = None) -> int:
    """Classify each photo, and return 1 if any could not be."""
    options = parse_arguments(argv)
    status = 0
    try:
        with explained(f"cannot use the device {options.device!r}"):
            device = sw.empty(0, device=options.device).device
        model, labels = read_network(options.weights).eval().to(device), read_labels(options.labels)
        for photo in options.photos:
            try:
                with explained(f"cannot read the photo {photo!r}"):
                    pixels = read_pixels(photo)
            except InputError as error:
                status = complain(__file__, error)
                continue
            chances = predict(normalise(pixels[None], options.layout).to(device), model)
            print_ranking(photo, chances, labels, options.top)
    except InputError as error:
        return complain(__file__, error)
    return status


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    """Read the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs="+", metavar="PHOTO", help="an image that Pillow can open")
    parser.add_argument(
        "--weights",
        metavar="FILE",
        help=f"safetensors or npz with PyTorch's names (default: download {WEIGHTS_REPOSITORY})",
    )
    parser.add_argument(
        "--labels",
        metavar="FILE",
        help="text with a label on each line, or a .json with id2label "
        f"(default: download those of {LABELS_REPOSITORY})",
    )
    parser.add_argument(
        "--layout",
        type=str.upper,
        choices=("NHWC", "NCHW"),
        default="NHWC",
        help="how activations lie in memory (default: %(default)s)",
    )
    parser.add_argument(
        "--device", default="cpu", help="such as cuda:0 or opencl:0 (default: %(default)s)"
    )
    parser.add_argument(
        "--top", type=int, default=3, metavar="K", help="classes to show (default: %(default)s)"
    )
    options = parser.parse_args(argv)
    if options.top < 1:
        parser.error(f"--top must be at least 1, not {options.top}")
    return options


def download_labels() -> str:
    """Return the path of a model's configuration that names ImageNet's classes."""
    from huggingface_hub import hf_hub_download  # slow to import, and only needed here

    return hf_hub_download(LABELS_REPOSITORY, "config.json")


def read_labels(path: str | None) -> list[str]:
    """Return the names of the classes in a file, or else ImageNet's."""
    if path is None:
        with explained(f"cannot download {LABELS_REPOSITORY}'s labels; name a file with --labels"):
            path = download_labels()
    with explained(f"cannot read the labels in {path!r}"):
        text = Path(path).read_text(encoding="utf-8-sig")
        if not path.lower().endswith(".json"):
            return text.rstrip().split("\n")
        names = json.loads(text)["id2label"]
        return [str(names[str(index)]) for index in range(len(names))]


def predict(x: sw.Tensor, model: ResNet18) -> list[float]:
    """Return the probability of each class for a batch of one image."""
    with sw.no_grad():
        probabilities = F.softmax(model(x), dim=1)
    if not sw.isfinite(probabilities).all():
        raise InputError("the weights give results that are not finite")
    chances: list[float] = probabilities[0].tolist()
    return chances


def print_ranking(photo: str, chances: list[float], labels: list[str], count: int) -> None:
    """Print the likeliest classes: probability, number and name."""
    if len(labels) != len(chances):
        raise InputError(
            f"the weights have {len(chances)} classes, but there are {len(labels)} labels; "
            "name the right ones with --labels"
        )
    print(printable(photo))
    for index in sorted(range(len(chances)), key=lambda index: -chances[index])[:count]:
        print(f"  {chances[index]:.3f}  {index:3}  {printable(labels[index])}")


if __name__ == "__main__":
    sys.exit(main())
