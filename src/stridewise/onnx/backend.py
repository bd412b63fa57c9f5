"""ONNX's backend interface, by which its own test cases and other tools run a model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx.backend.base import BackendRep, namedtupledict

from stridewise.backends.registry import as_device
from stridewise.core.errors import DeviceError
from stridewise.onnx.model import Model, load
from stridewise.tensors.tensor import Tensor

__all__ = ["prepare", "run_model", "supports_device"]


class Prepared(BackendRep):  # type: ignore[misc]
    """A loaded model."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Return arrays, by position or by name, for one array, a list or a dict of them."""
        if not isinstance(inputs, Mapping):
            listed = inputs if isinstance(inputs, list | tuple) else [inputs]
            results = self._model(*listed)
        else:
            results = self._model(**inputs)
        names = self._model._network.graph.outputs
        arrays = map(_as_arrays, results if isinstance(results, tuple) else (results,))
        outputs: tuple[Any, ...] = namedtupledict("Outputs", names)(*arrays)
        return outputs


def _as_arrays(x: Tensor | Sequence[Tensor] | None) -> Any:
    if isinstance(x, Tensor):
        return np.asarray(x.to("cpu"))
    return x and [_as_arrays(item) for item in x]


def prepare(model: Any, device: str = "CPU", **kwargs: Any) -> Prepared:
    """Load a ModelProto on a device, named as ONNX does ("CUDA:1") or as we do."""
    return Prepared(load(model, device.lower()))


def run_model(model: Any, inputs: Any, device: str = "CPU", **kwargs: Any) -> tuple[Any, ...]:
    """Load a ModelProto, and run it once."""
    return prepare(model, device).run(inputs)


def supports_device(device: str) -> bool:
    """Whether this machine has a device."""
    try:
        as_device(device.lower())
    except DeviceError:
        return False
    return True
