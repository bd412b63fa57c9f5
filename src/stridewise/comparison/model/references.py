"""A model's values as references, with the scales that a quantised model gives them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from stridewise.comparison.diff.dumps import Dump, Entry
from stridewise.comparison.diff.pairing import Pair
from stridewise.comparison.diff.verdicts import read_pair
from stridewise.comparison.model.network import MOVES, Network, Run, is_float
from stridewise.comparison.quantisation import Quantisation
from stridewise.core.dtypes import NDArray, float32, kind
from stridewise.io.records import Record
from stridewise.onnx.graph import Node

_KEEP_CODES = MOVES | {"MaxPool"}
_OTHER_SIGN = 128  # between the zero points of int8 and uint8 codes for the same values


class References:
    """Makes entries of a network's values. Codes whose scale is known are shown as reals."""

    def __init__(self, network: Network) -> None:
        self.network, self.exact = network, Run(network)
        self._dump = Dump(Path("model"))
        self.scales: dict[str, Quantisation] = {}  # of codes, and of the floats next to them
        for node in network.nodes:
            self._note_scales(node)

    def _note_scales(self, node: Node) -> None:
        given = dict(zip(node.rule.input_names, node.inputs, strict=False))
        is_step = node.operator in ("QuantizeLinear", "DequantizeLinear")
        names = [node.inputs[0], node.outputs[0]] if is_step else node.outputs[:1]
        keys = ("scale", "zero_point") if is_step else ("y_scale", "y_zero_point", "y_zero")
        scale, *zeros = (self.network.stored.get(given.get(key, "")) for key in keys)
        zero = next((x for x in zeros if x is not None), np.zeros((), np.uint8))
        if scale is not None and scale.size == 1 and kind(zero.dtype) in "iu":
            found = Quantisation(float(scale.item()), int(zero.item()))
            self.scales = dict.fromkeys(names, found) | self.scales
        elif node.operator in _KEEP_CODES - {"Concat"} and node.inputs[0] in self.scales:
            writer = self.network.writer.get(node.inputs[0])
            if writer and not is_float(self.exact[node.inputs[0]]):
                self.scales[node.outputs[0]] = self.scales[node.inputs[0]]

    def entry(self, name: str, values: NDArray) -> Entry:
        """Return a reference that may also be paired by the name of its node."""
        writer = self.network.writer.get(name)
        aliases = (writer.name,) if writer and writer.name and writer.outputs[0] == name else ()
        dtype = float32 if self._are_codes(name, values) else values.dtype
        record = Record(dtype, values.shape, lambda mmap: self.reals(name, values))
        return Entry(self._dump, name, self._dump.path, name, name, record, aliases=aliases)

    def reals(self, name: str, values: NDArray) -> Any:
        """Return what a value stands for, in row-major order."""
        if self._are_codes(name, values):
            scale, zero_point, _ = self.scales[name]
            values = (values - np.float32(zero_point)) * np.float32(scale)
        return np.asarray(values, order="C")

    def as_value(self, name: str, reals: NDArray) -> NDArray:
        """Return reals as the readers of a value take them."""
        like = self.exact[name]
        if self._are_codes(name, like):
            (scale, zero_point, _), limits = self.scales[name], np.iinfo(like.dtype)
            reals = (np.rint(reals / scale) + zero_point).clip(limits.min, limits.max)
        return np.array(reals, like.dtype)

    def against(self, pair: Pair, name: str, values: NDArray) -> Pair:
        """Return a file's pair with some values, and with the model's scale unless one is given."""
        pair = pair._replace(reference=self.entry(name, values))
        dtype = pair.spec.dtype if pair.spec else pair.other.described.dtype
        if name not in self.scales or pair.storage.is_quantised or kind(dtype) not in "iu":
            return pair
        scale, zero_point, _ = self.scales[name]
        # The port may hold the same values in codes of the other sign.
        pair, trial = read_pair(pair._replace(storage=replace(pair.storage, scale=scale)))
        if trial.quantisation is not None and trial.actual.itemsize == 1:
            options = zero_point + _OTHER_SIGN * np.arange(-1, 2)
            options = options[(options >= trial.limits[0]) & (options <= trial.limits[1])]
            zero_point = int(options[np.abs(options - trial.quantisation.zero_point).argmin()])
        storage = replace(pair.storage, dtype=trial.actual.dtype.name, zero_point=zero_point)
        return pair._replace(storage=storage)

    def _are_codes(self, name: str, values: NDArray) -> bool:
        return name in self.scales and kind(values.dtype) in "iu"
