"""The weights of two models, with those that a quantiser has turned into codes as reals again."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from stridewise.comparison.diff.dumps import open_dump
from stridewise.core.dtypes import NDArray, float32
from stridewise.io.input_file import Dialect

_CODES = "_quantized"  # ONNX Runtime's quantiser calls them so, and others follow it
_CODING = ("_scale", "_zero_point")
_NUMBERED = re.compile(r"(onnx::\w+|val)_\d+")  # by PyTorch's exporters, as they go


def is_model(source: Any) -> bool:
    """Whether this is a loaded ONNX model, or the path of one."""
    if isinstance(source, str | os.PathLike):
        return Path(source).suffix.lower() == ".onnx" and not Path(source).is_dir()
    return hasattr(source, "_network")  # told without importing what runs models


def weights_of(model: Any) -> dict[str, NDArray]:
    """Return the initializers of a model, or of its file."""
    if isinstance(model, str | os.PathLike):
        with open_dump(model, "model", Dialect()) as dump:
            return {entry.name: np.asarray(entry.values()) for entry in dump.entries}
    stored = {**model._weights.constants, **model._weights.state}
    return {name: x.detach().to("cpu").numpy() for name, x in stored.items()}


def has_codes(weights: Mapping[str, NDArray]) -> bool:
    """Whether some of the weights are quantised."""
    return any(name.endswith(_CODES) for name in weights)


def dequantised(weights: Mapping[str, NDArray], like: Mapping[str, NDArray]) -> dict[str, NDArray]:
    """Return weights under the names that they had as floats, as which `like` has them."""
    found = {}
    for name, x in weights.items():
        own = name.removesuffix(_CODES)
        scale, zero = (weights.get(name + end, weights.get(own + end)) for end in _CODING)
        if own != name and own in like and scale is not None:
            found[own] = _reals(x, scale, np.zeros(()) if zero is None else zero, like[own])
        elif name in like or not name.endswith(_CODING):
            found[name] = x
    return found


def without_shifted_numbers(
    weights: Mapping[str, NDArray], like: Mapping[str, NDArray]
) -> dict[str, NDArray] | None:
    """If two exports numbered their weights differently, rename these to be paired by value."""
    numbered = {*filter(_NUMBERED.fullmatch, weights)}
    if numbered == {*filter(_NUMBERED.fullmatch, like)}:
        return None
    return {f"other {name}" if name in numbered else name: x for name, x in weights.items()}


def _reals(codes: NDArray, scale: NDArray, zero: NDArray, like: NDArray) -> NDArray:
    """Return what codes stand for. In a square, the scales lie along the axis that fits."""
    axes = [axis for axis, size in enumerate(codes.shape) if scale.size in (1, size)]
    shapes = [(-1, *(1,) * (codes.ndim - 1 - axis)) for axis in axes]
    options = [(codes.astype(float32) - zero.reshape(x)) * scale.reshape(x) for x in shapes]
    if codes.shape == like.shape:
        options.sort(key=lambda x: float(np.square(x - like).sum()))
    return options[0].astype(float32) if options else codes
