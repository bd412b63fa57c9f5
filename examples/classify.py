"""Say what is in photos, with ResNet-18 running on Stridewise."""

import argparse
import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from photos import normalise, read_pixels
from resnet import WEIGHTS_REPOSITORY, download_weights, resnet18

import stridewise as sw
import stridewise.nn.functional as F

LABELS_REPOSITORY = "microsoft/resnet-50"


class InputError(Exception):
    """Something that the user can put right, said in one line."""


def main(argv: Sequence[str] | None = None) -> int:
    """Classify each photo, and return 1 if any could not be."""
    options = parse_arguments(argv)
    status = 0
    try:
        weights, labels = read_weights(options.weights), read_labels(options.labels)
        for photo in options.photos:
            try:
                with explained(f"cannot read the photo {photo!r}"):
                    pixels = read_pixels(photo)
            except InputError as error:
                status = complain(error)
                continue
            chances = predict(normalise(pixels[None], options.layout), weights)
            print_ranking(photo, chances, labels, options.top)
    except InputError as error:
        return complain(error)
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
        "--top", type=int, default=3, metavar="K", help="classes to show (default: %(default)s)"
    )
    options = parser.parse_args(argv)
    if options.top < 1:
        parser.error(f"--top must be at least 1, not {options.top}")
    return options


def read_weights(path: str | Path | None) -> dict[str, sw.Tensor]:
    """Return the weights in a file, or else the published ones, as float32."""
    if path is None:
        with explained(f"cannot download {WEIGHTS_REPOSITORY}; name a file with --weights"):
            path = download_weights()
    with explained("cannot read the weights"):
        return {name: weight.to(dtype=sw.float32) for name, weight in sw.load_all(path).items()}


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


def predict(x: sw.Tensor, weights: Mapping[str, sw.Tensor]) -> list[float]:
    """Return the probability of each class for a batch of one image."""
    with explained("the weights do not fit ResNet-18"):
        probabilities = F.softmax(resnet18(x, weights), dim=1)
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


@contextmanager
def explained(fault: str) -> Iterator[None]:
    """Turn a failure into an `InputError`. Decoders and the hub's client raise many kinds."""
    try:
        yield
    except KeyError as error:
        raise InputError(f"{fault}: {error} is missing") from error
    except Exception as error:
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(f"{fault}: {cause}") from error


def complain(error: InputError) -> int:
    """Print an error, and return the exit status for it."""
    print(f"classify.py: error: {printable(str(error))}", file=sys.stderr)
    return 1


def printable(text: str) -> str:
    """Return text with control characters spelled out, so that it cannot steer a terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


if __name__ == "__main__":
    sys.exit(main())
