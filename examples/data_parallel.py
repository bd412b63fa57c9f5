"""Train a small CNN on handwritten digits, each MPI rank taking a share of every batch.

Run it as: mpiexec -n 2 python -m mpi4py examples/data_parallel.py
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from commands import InputError, add_seed, at_least, complain, explained, prepare_output
from digits import read_digits
from training import describe_accuracy, predict

import stridewise as sw
import stridewise.nn.functional as F
from stridewise import nn

BATCH_SIZE = 64


def main(argv: Sequence[str] | None = None) -> int:
    """Run one rank, and return its exit status."""
    options = parse_arguments(argv)
    try:
        run(options.output, options.epochs, options.seed)
    except InputError as error:
        return complain(__file__, error)
    return 0


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    """Read the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, metavar="FILE", help="where the weights go")
    parser.add_argument(
        "--epochs", type=at_least(1), default=10, help="passes over the data (default: %(default)s)"
    )
    add_seed(parser, default=0)
    return parser.parse_args(argv)


def run(output: Path | None, epochs: int, seed: int) -> None:
    """Train on four fifths of the digits. Any number of ranks reaches the same weights."""
    with explained('this needs an MPI library, and pip install ".[mpi]"'):
        from mpi4py.MPI import COMM_WORLD as world
    if world.size > BATCH_SIZE:
        raise InputError(f"{world.size} ranks cannot share batches of {BATCH_SIZE}")
    if output:
        prepare_output(output)
    sw.random.seed(seed)  # the same on every rank, so that all shuffle alike
    images, labels = read_digits()
    held_out, trained = sw.split(sw.random.permutation(len(images)), [len(images) // 5])

    model = network()
    sw.optim.broadcast_state(model.state_dict())
    optimizer = sw.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    for _ in range(epochs):
        order = trained[sw.random.permutation(len(trained))]
        for start in range(0, len(order) - BATCH_SIZE + 1, BATCH_SIZE):
            share = order[start : start + BATCH_SIZE][world.rank :: world.size]
            loss = F.cross_entropy(model(images[share]), labels[share], reduction="sum")
            optimizer.zero_grad()
            # The mean of this over the ranks is the batch's mean, even if their shares differ.
            (loss * world.size / BATCH_SIZE).backward()
            sw.optim.average_gradients(model.parameters())
            optimizer.step()

    if world.rank == 0:
        accuracy = describe_accuracy(predict(model, images[held_out]), labels[held_out])
        print(f"Ranks: {world.size}. Held-out accuracy: {accuracy}")
        if output:
            with explained("cannot save the weights"):
                sw.save(output, model.state_dict())


def network() -> nn.Module:
    """Return the untrained network. It has no batch norm, which would see only a rank's share."""
    return nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1), nn.Tanh(), nn.Flatten(), nn.Linear(16 * 8 * 8, 10)
    )


if __name__ == "__main__":
    sys.exit(main())
