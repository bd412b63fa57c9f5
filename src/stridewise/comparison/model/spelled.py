"""Mistakes in what exporters spell out over several nodes: activations, norms and rotations."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import stridewise as sw
from stridewise.comparison.model.network import MOVES, is_float
from stridewise.comparison.model.site import Mistake, Mistakes, Site
from stridewise.core.dtypes import NDArray
from stridewise.onnx.graph import Node

EPSILONS = (0, 1e-12, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2)
_LARGEST_FLOAT16 = 65504
_LONGEST_ACTIVATION = 12  # nodes; GELU by way of tanh has 9
_ARITHMETIC = frozenset({"Add", "Cast", "Div", "Mul", "Neg", "Pow", "Sub"})
_CURVES = frozenset(
    {"Celu", "Clip", "Elu", "Erf", "FastGelu", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu"}
    | {"Max", "Min", "Mish", "PRelu", "QuickGelu", "Relu", "Selu", "Sigmoid", "Softplus"}
    | {"Softsign", "Swish", "Tanh"}
)


def _sigmoid(x: NDArray) -> NDArray:
    return np.asarray(1 / (1 + np.exp(-x)))


def _gelu(x: NDArray, approximate: Any) -> NDArray:
    return np.asarray(sw.nn.functional.gelu(sw.asarray(x), approximate=approximate))


_ACTIVATIONS: dict[str, Callable[[NDArray], NDArray]] = {
    "ReLU": lambda x: x.clip(0),
    "ReLU6": lambda x: x.clip(0, 6),
    "leaky ReLU of slope 0.01": lambda x: np.maximum(x, 0.01 * x),
    "leaky ReLU of slope 0.1": lambda x: np.maximum(x, 0.1 * x),
    "leaky ReLU of slope 0.2": lambda x: np.maximum(x, 0.2 * x),
    "exact GELU": partial(_gelu, approximate="none"),
    "GELU by way of tanh": partial(_gelu, approximate="tanh"),
    "GELU by way of sigmoid": lambda x: x * _sigmoid(1.702 * x),
    "SiLU": lambda x: x * _sigmoid(x),
    "hard swish": lambda x: x * (x / 6 + 0.5).clip(0, 1),
    "sigmoid": _sigmoid,
    "hard sigmoid of slope 1/6": lambda x: (x / 6 + 0.5).clip(0, 1),
    "hard sigmoid of slope 0.2": lambda x: (x / 5 + 0.5).clip(0, 1),
    "tanh": np.tanh,
    "ELU": lambda x: np.where(x > 0, x, np.expm1(x)),
}


def activation(site: Site) -> Mistakes:
    """Try other functions in place of a curve of one tensor that ends at this node."""
    if (found := _curve(site)) is None:
        return
    source, nodes = found
    what = f"the {site.operator}" if len(nodes) == 1 else "the activation"
    x = site.run[source]
    yield Mistake("activation", f"{what} is missing", lambda: x)
    for name, function in _ACTIVATIONS.items():
        yield Mistake("activation", f"{name} takes the place of {what}", partial(function, x))


def _curve(site: Site) -> tuple[str, list[Node]] | None:
    """Return the nearest value of which the result is a curve, and the nodes between them."""
    network, nodes = site.run.network, list[Node]()
    sources = {site.node.outputs[0]}
    while len(nodes) < _LONGEST_ACTIVATION and sources:
        node = network.writer.get(latest := max(sources, key=network.position))
        if node is None or node.operator not in _ARITHMETIC | _CURVES:
            return None
        fixed = [site.run[name] for name in node.reads if name not in network.varying]
        if (nodes and latest in site.run.given) or (
            node.operator in _ARITHMETIC and any(np.size(x) > 1 for x in fixed)
        ):
            return None
        nodes.append(node)
        sources = sources - {latest} | network.varying.intersection(node.reads)
        if len(sources) == 1 and any(node.operator in _CURVES for node in nodes):
            return sources.pop(), nodes
    return None


def epsilon(site: Site) -> Mistakes:
    """Try other epsilons under a square root, and a variance that float16 cannot hold."""
    under = site.before(0)
    if under is None or under.operator != "Add":
        return
    for at in (0, 1):
        if not under.varies(at) and under[at].size == 1:
            variance, own = under[1 - at], under[at].item()
            for other in EPSILONS:
                said = f"epsilon is {other:g}, not {own:.3g}"
                yield Mistake("epsilon", said, site.changing(0, partial(_plus, variance, other)))
            outside = partial(_plus, np.sqrt(variance), own, None)
            yield Mistake("epsilon", "epsilon is added after the square root", outside)


def _plus(x: NDArray, amount: float, _: object) -> NDArray:
    return x + amount


def overflow(site: Site) -> Mistakes:
    """Try a square, or a sum of squares, that is held in float16."""
    if is_float(result := site.output) and (beyond := result > _LARGEST_FLOAT16).any():
        said = f"{beyond.sum():,} results overflow float16"
        yield Mistake("overflow", said, lambda: np.where(beyond, np.inf, result))


def standardising(site: Site) -> Mistakes:
    """Try other statistics in a division by a standard deviation."""
    centred, root = site.before(0), site.before(1)
    if centred is None or root is None or (centred.operator, root.operator) != ("Sub", "Sqrt"):
        return
    x = centred[0]
    small = max(float(np.median(root.output**2 - x.var(-1, keepdims=True))), 0) if x.ndim else 0
    yield from statistics(x, small, lambda normalised: normalised)


def statistics(x: NDArray, small: float, then: Callable[[NDArray], NDArray]) -> Mistakes:
    """Try the mistakes of a layer norm, whose weights are applied by `then`."""

    def over(axis: Any, *, centred: bool = True, ddof: int = 0) -> NDArray:
        y = x - x.mean(axis, keepdims=True) if centred else x
        count = x.size // y.sum(axis).size - ddof
        return then(y / np.sqrt(np.square(y).sum(axis, keepdims=True) / count + small))

    def overflowing(squares: Callable[..., NDArray]) -> NDArray:
        beyond = squares(np.square(x), -1, keepdims=True) > _LARGEST_FLOAT16
        return np.where(beyond, then(np.zeros_like(x)), over(-1))

    for axis in range(x.ndim - 1):
        yield Mistake("axis", f"it normalises along axis {axis}", partial(over, axis))
        later = tuple(range(axis, x.ndim))
        yield Mistake("axis", f"it normalises over axes {later}", partial(over, later))
    yield Mistake("norm", "the mean is not subtracted", partial(over, -1, centred=False))
    yield Mistake("norm", "the variance is divided by n - 1", partial(over, -1, ddof=1))
    for what, squares in (("squares overflow", np.max), ("sum of squares overflows", np.sum)):
        yield Mistake("overflow", f"the {what} float16", partial(overflowing, squares))


def rotation(site: Site) -> Mistakes:
    """Try the other order of pairs in `x * cos + turned(x) * sin`."""
    terms = [site.before(at) for at in (0, 1)]
    if not all(term and term.operator == "Mul" for term in terms):
        return
    first, second = (term.node for term in terms if term)
    for plain, turned in ((first, second), (second, first)):
        for source in plain.inputs:
            if any(_is_turned(site, name, source) for name in turned.inputs):
                yield from _other_pairs(site, source, turned.outputs[0])


def _is_turned(site: Site, name: str, source: str) -> bool:
    """Whether a value is made from another by moves and one change of sign."""
    network = site.run.network
    if network.position(name) <= network.position(source):
        return False
    nodes = network.leading_to(
        name, source.__eq__, lambda node: [x for x in node.inputs[:2] if x in network.varying]
    )
    operators = {node.operator for node in nodes}
    return operators - MOVES == {"Neg"}


def _other_pairs(site: Site, source: str, sines: str) -> Mistakes:
    x, result = site.run[source], site.node.outputs[0]
    halves = np.arange(x.shape[-1]).reshape(-1, 2).T.ravel()

    def reordered(order: NDArray, back: Any) -> NDArray:
        return np.asarray(site.run.supposing({source: x[..., order]}).computed(result)[..., back])

    orders = {"neighbours": halves, "the two halves": np.argsort(halves)}
    for pairs, order in orders.items():
        said = f"the rotation pairs {pairs}"
        yield Mistake("rotary", said, partial(reordered, order, np.argsort(order)))
        yield Mistake(
            "rotary", f"{said}, and reorders them", partial(reordered, order, slice(None))
        )
    yield Mistake("rotary", "the rotation is missing", lambda: x)
    yield Mistake("rotary", "it turns the other way", lambda: site.output - 2 * site.run[sines])
