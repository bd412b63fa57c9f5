"""Label 1,797 handwritten digits from a few, with a graph convolutional network.

Each of scikit-learn's digits is a node, linked to those most like it. Both the links and the
pixels are sparse tensors. The network is Kipf and Welling's, with two layers.
"""

import argparse
import sys
from collections.abc import Sequence

from commands import add_seed, at_least

import stridewise as sw
import stridewise.nn.functional as F
from stridewise import Tensor, nn
from stridewise.sparse import SparseTensor

CLASSES = 10
HIDDEN = 32


class GraphNetwork(nn.Module):
    """Two layers, each of which mixes every node's features with those of its neighbours."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.first = nn.Parameter(sw.random.normal(0.0, features**-0.5, size=(features, HIDDEN)))
        self.second = nn.Linear(HIDDEN, CLASSES)

    def forward(self, graph: SparseTensor, features: SparseTensor) -> Tensor:
        """Return each node's scores."""
        hidden = F.relu(graph @ (features @ self.first))
        scores: Tensor = graph @ self.second(hidden)
        return scores


def main(argv: Sequence[str] | None = None) -> int:
    """Train with the links and without them, and return the exit status."""
    options = parse_arguments(argv)
    sw.random.seed(options.seed)
    pixels, labels = read_digits()
    features, known = sw.sparse.from_dense(pixels), a_few_of_each_class(labels, options.labels)
    print(f"{len(known)} of {len(labels)} digits are labelled.")
    for title, neighbours in [("Without links", 0), ("With links", options.neighbours)]:
        graph = link_neighbours(pixels, neighbours)
        right = train(graph, features, known, labels[known], options.epochs) == labels
        accuracy = (right.sum() - right[known].sum()) / (len(labels) - len(known))
        print(f"{title}: {accuracy:.1%} of the others are right ({graph.nnz} stored entries).")
    return 0


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    """Read the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default, meaning in [
        ("--labels", 5, "known digits of each class, up to 100"),
        ("--neighbours", 10, "links from each digit, up to 100"),
        ("--epochs", 100, "steps of training"),
    ]:
        described = f"{meaning} (default: {default})"
        parser.add_argument(name, type=at_least(1), default=default, help=described)
    add_seed(parser, default=0)
    options = parser.parse_args(argv)
    if max(options.labels, options.neighbours) > 100:
        parser.error("--labels and --neighbours may be 100 at most")
    return options


def read_digits() -> tuple[Tensor, Tensor]:
    """Return the pixels (N, 64), from 0 to 1, and the labels."""
    from sklearn.datasets import load_digits  # type: ignore[import-untyped]  # slow to import

    digits = load_digits()
    return sw.asarray(digits.data, sw.float32) / 16, sw.asarray(digits.target)


def a_few_of_each_class(labels: Tensor, count: int) -> Tensor:
    """Return the numbers of `count` random nodes from every class."""
    order = sw.random.permutation(len(labels))
    return sw.concat([order[labels[order] == label][:count] for label in range(CLASSES)])


def link_neighbours(pixels: Tensor, neighbours: int) -> SparseTensor:
    """Link each node to itself and its nearest others, both ways, and normalise by the degrees."""
    count = len(pixels)
    closeness = 2 * pixels @ pixels.T - sw.square(pixels).sum(1)
    _, nearest = sw.top_k(closeness, 1 + neighbours)
    coords = sw.stack([sw.repeat(sw.arange(count), 1 + neighbours), nearest.reshape(-1)])
    links = sw.sparse.coo(coords, sw.ones(nearest.size), (count, count))
    links = (links + links.T > 0).astype(sw.float32)
    scale = links.sum(1).to_dense() ** -0.5
    graph: SparseTensor = scale[:, None] * links * scale
    return graph


def train(
    graph: SparseTensor, features: SparseTensor, known: Tensor, labels: Tensor, epochs: int
) -> Tensor:
    """Fit a network to the labels of the known nodes, and return its class for every node."""
    model = GraphNetwork(features.shape[1])
    optimizer = sw.optim.AdamW(model.parameters(), lr=0.02)
    for _ in range(epochs):
        optimizer.zero_grad()
        F.cross_entropy(model(graph, features)[known], labels).backward()
        optimizer.step()
    with sw.no_grad():
        return sw.argmax(model(graph, features), 1)


if __name__ == "__main__":
    sys.exit(main())
