"""What the examples' command lines share: options, and errors said in one line."""

import argparse
import math
import sys
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import stridewise as sw


class InputError(Exception):
    """Something that the user can put right, said in one line."""


def at_least(least: float) -> Callable[[str], float]:
    """Return an argparse type for finite numbers from `least` up, which are integers if it is."""

    def number(text: str) -> float:
        value = type(least)(text)
        if not least <= value < math.inf:
            raise argparse.ArgumentTypeError(f"must be at least {least}, not {text}")
        return value

    return number


def add_seed(parser: argparse.ArgumentParser, default: int | None) -> None:
    """Add --seed, for `sw.random.seed`."""

    def seed(text: str) -> int:
        return int(text) % 2**64

    shown = "a new one each time" if default is None else default
    parser.add_argument(
        "--seed", type=seed, default=default, help=f"of the random numbers (default: {shown})"
    )


def prepare_output(path: Path) -> None:
    """Make the folder for a file of weights, so that a bad name fails before the training."""
    if path.suffix not in (".safetensors", ".npz") or path.is_dir():
        raise InputError(f"--output must name a .safetensors or .npz file, not {str(path)!r}")
    with explained(f"cannot make the folder of {str(path)!r}"):
        path.parent.mkdir(parents=True, exist_ok=True)


@contextmanager
def explained(fault: str) -> Iterator[None]:
    """Turn a failure into an `InputError`. Decoders and the hub's client raise many kinds."""
    try:
        yield
    except KeyError as error:
        raise InputError(f"{fault}: {error} is missing") from error
    except Exception as error:
        # Our own errors list the details below their first line; others' run on at length.
        lines = str(error).strip().splitlines()[: 2 if isinstance(error, sw.Error) else 1]
        cause = textwrap.shorten(" ".join(lines), 400) or type(error).__name__
        raise InputError(f"{fault}: {cause}") from error


def complain(program: str, error: InputError) -> int:
    """Print an error, and return the exit status for it."""
    print(f"{Path(program).name}: error: {printable(str(error))}", file=sys.stderr)
    return 1


def printable(text: str) -> str:
    """Return text with control characters spelled out, so that it cannot steer a terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
