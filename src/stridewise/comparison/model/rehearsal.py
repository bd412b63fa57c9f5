"""What noise a stretch may have, found by running it with its operands rounded as a port's are.

Each grid is stretched by a random factor, so that values which the port has already rounded are
rounded anew: it may have dumped a rounded copy, and gone on with the exact one.
"""

from itertools import product
from math import prod, sqrt
from typing import Any, NamedTuple

import numpy as np

from stridewise.comparison.model.network import MOVES, PRODUCTS, Network, Run, Values, is_float
from stridewise.core.dtypes import NDArray
from stridewise.onnx.graph import Node

MASKED = -1000.0  # no value of attention's scores is so low, unless it is masked
_HEADROOM = (1.1, 1.4)  # a calibrated range over that of one input
_SMALLEST_FLOAT16 = 2.0**-24
_IDLE, _MOST_IDLE = 1e-3, 0.5  # a channel's range over its bias; and the share of such channels
_UNCALIBRATED = 0.001  # of the values at each end, as calibration by percentile gives up
_FLIPPED = 0.1  # of the codes, that differ by one between two runtimes of one quantised model
# Runtimes apply these to a product's sums, before they round them.
_FUSED = frozenset({"BatchNormalization", "Clip", "Relu"})


class Scheme(NamedTuple):
    """One way in which runtimes compute at a precision."""

    bits: int = 16  # of a float's mantissa. float32 gets no more, for Winograd and fast `exp`.
    truncates: bool = False  # and drops subnormals, as ncnn does
    narrow_sums: bool = False
    codes: int = 0  # how many the operands of products have, if they are integers
    per_tensor: bool = False  # whether a weight has one scale
    symmetric: bool = False  # whether activations have no zero point
    everywhere: bool = False  # whether the results of other nodes are integers too


def _integers(codes: int) -> tuple[Scheme, ...]:
    return tuple(
        Scheme(codes=codes, per_tensor=per_tensor, everywhere=everywhere, symmetric=symmetric)
        for per_tensor, everywhere, symmetric in product((False, True), repeat=3)
    )


# For each precision, from the finest.
SCHEMES = {
    "float64": (Scheme(44),),
    "float32": (Scheme(),),
    "float16": (Scheme(11), Scheme(11, truncates=True), Scheme(11, narrow_sums=True)),
    "int16": _integers(1 << 16),
    "bfloat16": (Scheme(8), Scheme(8, truncates=True)),
    "int8": _integers(1 << 8),
    "float8": (Scheme(4),),
}


class Rehearsal:
    """A run from the port's own tensors, as a healthy port might make it."""

    def __init__(self, network: Network, given: Values, scheme: Scheme, seed: int = 0) -> None:
        self._network, self.scheme, self._random = network, scheme, np.random.default_rng(seed)
        self._is_repeated = seed > 0  # the first rounds weights just as the port would
        self._run = Run(network, self._step, keeps=False)
        self._run.given = given

    def __getitem__(self, name: str) -> Any:
        """Return a value, before it is stored."""
        return self._run.computed(name)

    def _step(self, node: Node, read: Values) -> Values:
        network, scheme = self._network, self.scheme
        if network.varying.isdisjoint(node.outputs) or node.operator in MOVES:
            return network.apply(node, read)
        rounded = {
            name: self._operand(node, name, x) if is_float(x) and name not in node.needs else x
            for name, x in read.items()
        }
        written = network.apply(node, rounded)
        if scheme.narrow_sums and node.operator in ("Conv", "Gemm", "MatMul"):
            return {name: self._drifted(x, _terms(node, read)) for name, x in written.items()}
        if scheme.codes and node.operator.startswith(("QLinear", "QGemm")):
            return {name: self._flipped(x) for name, x in written.items()}
        return written

    def _operand(self, node: Node, name: str, x: NDArray) -> NDArray:
        network, scheme = self._network, self.scheme
        if name not in network.varying:
            is_weight = node.operator in PRODUCTS and x.ndim > 1
            if scheme.codes and is_weight:
                return self._weight_to_codes(node, name, x)
            return self._to_float(x, stretched=self._is_repeated) if x.size > 1 else x
        is_stored = node.operator not in _FUSED or name in self._run.given
        if scheme.codes and (node.operator in PRODUCTS or (scheme.everywhere and is_stored)):
            return self._to_codes(x)
        return self._to_float(x)

    def _to_float(self, x: NDArray, *, stretched: bool = True) -> NDArray:
        if x.itemsize < 4 or not x.size or _is_whole(x):
            return x
        factor = x.dtype.type(self._random.uniform(0.6, 0.9) if stretched else 1)
        dropped = np.finfo(x.dtype).nmant + 1 - self.scheme.bits
        if dropped <= 0:
            return x
        bits = np.asarray(x * factor).view(f"u{x.itemsize}")
        half = 0 if self.scheme.truncates else 1 << dropped - 1
        rounded = ((bits + half) >> dropped << dropped).view(x.dtype) / factor
        if self.scheme.bits == np.finfo(np.float16).nmant + 1:
            rounded = np.rint(rounded / _SMALLEST_FLOAT16) * _SMALLEST_FLOAT16
            if self.scheme.truncates:
                rounded = rounded * (np.abs(x) >= np.finfo(np.float16).smallest_normal)
        return np.where(np.isfinite(rounded) & np.isfinite(x), rounded, x)

    def _to_codes(self, x: NDArray) -> NDArray:
        if not x.size or _is_whole(x):
            return x
        held = np.isfinite(x) & (x > MASKED)
        low, high = x.min(where=held, initial=0), x.max(where=held, initial=0)
        span = 2 * max(high, -low) if self.scheme.symmetric else high - low
        step = float(span) * self._random.uniform(*_HEADROOM) / self.scheme.codes
        return np.where(held, np.rint(x / step) * step, x) if step else x

    def _weight_to_codes(self, node: Node, name: str, weight: NDArray) -> NDArray:
        axis = output_axis(node, name, weight)
        peaks = np.abs(weight).max(tuple(np.delete(range(weight.ndim), axis)), keepdims=True)
        if self.scheme.per_tensor:
            gains = self._folded_gains(node, peaks.shape) if axis == 0 else 1
            peaks = (peaks * gains).max() / gains
        steps = (2 * self._random.uniform(1, 1.1) / self.scheme.codes) * peaks
        steps = np.where((steps > 0) & np.isfinite(steps), steps, 1).astype(weight.dtype)
        return np.asarray(np.rint(weight / steps) * steps)

    def _folded_gains(self, node: Node, shape: tuple[int, ...]) -> Any:
        """Return the factors that a batch norm leaves in the weights into which it is folded."""
        readers, stored = self._network.readers[node.outputs[0]], self._network.stored
        if [reader.operator for reader in readers] != ["BatchNormalization"]:
            return 1
        gamma, variance = (stored.get(readers[0].inputs[at]) for at in (1, 4))
        if gamma is None or variance is None or gamma.size != prod(shape):
            return 1
        gains = np.abs(gamma) / np.sqrt(variance + readers[0].attributes.get("epsilon", 1e-5))
        return gains.reshape(shape).clip(np.finfo(np.float32).eps)

    def _drifted(self, sums: NDArray, terms: int) -> NDArray:
        """Add the roundings of all the partial sums, which are about as large as a typical sum."""
        spread = np.sqrt(np.square(sums).mean()) * 2.0**-self.scheme.bits * sqrt(terms / 12)
        return np.asarray(sums + spread * self._random.standard_normal(sums.shape), sums.dtype)

    def _flipped(self, codes: NDArray) -> NDArray:
        shares = (_FLIPPED / 2, 1 - _FLIPPED, _FLIPPED / 2)
        flips, limits = (
            self._random.choice((-1, 0, 1), codes.shape, p=shares),
            np.iinfo(codes.dtype),
        )
        return np.asarray((codes + flips).clip(limits.min, limits.max), codes.dtype)


def with_mishaps(network: Network, given: Values) -> Run:
    """Return a run with the worst that healthy integer convolutions do, besides rounding.

    Channels that training has switched off get the wrong sign: their weights' scale is so small
    that the bias, which shares it, fills an int32, and sums wrap. And a branch that is stored only
    to be added is clipped where it leaves the range that other inputs calibrated.
    """

    def step(node: Node, read: Values) -> Values:
        written = network.apply(node, read)
        name = node.outputs[0]
        if node.operator in ("BatchNormalization", "Conv") and written[name].size:
            x = _with_idle_channels_negated(written[name])
            if name not in given and [reader.operator for reader in network.readers[name]] == [
                "Add"
            ]:
                x = x.clip(*np.quantile(x, (_UNCALIBRATED, 1 - _UNCALIBRATED)).astype(x.dtype))
            written[name] = x
        return written

    run = Run(network, step, keeps=False)
    run.given = given
    return run


def _with_idle_channels_negated(x: NDArray) -> NDArray:
    within = (0, *range(2, x.ndim))
    low, high = x.min(within, keepdims=True), x.max(within, keepdims=True)
    is_idle = high - low < _IDLE * np.abs(high)
    return np.where(is_idle, -x, x) if is_idle.mean() < _MOST_IDLE else x


def output_axis(node: Node, name: str, weight: NDArray) -> int:
    """Return the axis of a product's weight along which its results lie."""
    if node.operator == "ConvTranspose":
        return 1
    if node.operator == "Conv" or node.attributes.get("transB"):
        return 0
    is_first = name == node.inputs[0] or node.operator in ("GRU", "LSTM", "RNN")
    return weight.ndim - (2 if is_first else 1)


def _terms(node: Node, read: Values) -> int:
    first, second = (read[name] for name in node.inputs[:2])
    return int(second[0].size if node.operator == "Conv" else first.shape[-1])


def _is_whole(x: NDArray) -> bool:
    """Whether floats are counts, pixels or masks, which ports hold exactly."""
    some = x[(0,) * (x.ndim - 1)]
    return bool((some == np.rint(some)).all() and (x == np.rint(x)).all())
