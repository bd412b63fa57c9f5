"""What a model declares of its inputs and outputs, and checking a call against it."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from stridewise.core.dtypes import DType, kind
from stridewise.core.errors import ArgumentError, DeviceError, DTypeError, ShapeError
from stridewise.core.spec import Spec
from stridewise.core.spec_fields import UNKNOWN
from stridewise.onnx.evaluation import Placement
from stridewise.onnx.registry import Value
from stridewise.ops.importing import asarray
from stridewise.tensors.coercion import as_tensor
from stridewise.tensors.tensor import Tensor


class Declared(NamedTuple):
    """An input's or output's type, as far as it is stated. A dynamic axis has a name, or "?"."""

    dtype: DType | None
    dims: Sequence[int | str] | None
    is_sequence: bool = False
    is_optional: bool = False

    def __str__(self) -> str:
        shape = "of any shape" if self.dims is None else f"({', '.join(map(str, self.dims))})"
        return f"{'a list of ' * self.is_sequence}{self.dtype or 'tensor'} {shape}"

    @property
    def spec(self) -> Spec | None:
        """The same as a Spec, unless it is a sequence, or its dtype or rank is not stated."""
        if self.is_sequence or self.dims is None or self.dtype is None:
            return None
        return Spec([UNKNOWN if isinstance(x, str) else x for x in self.dims], dtype=self.dtype)

    def accept(self, name: str, given: Any, placement: Placement) -> Value:
        """Return an input as the graph takes it, or say what was expected."""
        if given is None and self.is_optional:
            return None
        if not self.is_sequence:
            return self._tensor(name, given, placement)
        if not isinstance(given, list | tuple):
            raise DTypeError(f"input {name!r} must be {self}, not a {type(given).__name__}.")
        return [self._tensor(name, x, placement) for x in given]

    def _tensor(self, name: str, given: Any, placement: Placement) -> Tensor:
        is_array = isinstance(given, (Tensor, np.ndarray))
        try:
            x = as_tensor(given) if is_array else asarray(given)
        except DTypeError as error:
            raise DTypeError(f"input {name!r} must be {self}, but {error}") from None
        dtype = x.dtype if self.dtype is None else self.dtype
        is_python = not is_array and isinstance(given, list | tuple | int | float)
        if is_python and (kind(x.dtype) != "f" or kind(dtype) == "f" or not x.size):
            x = asarray(given, dtype=dtype)
        is_stand_in = placement.stored is not None and (dtype, x.dtype) == placement[1:]
        if x.dtype != dtype and not is_stand_in:
            raise DTypeError(f"input {name!r} must be {self}, not {x.dtype} {x.shape}.")
        if self.dims is not None and not _fits(x.shape, *self.dims):
            raise ShapeError(f"input {name!r} must be {self}, not {x.dtype} {x.shape}.")
        if x is given and x.device is not placement.device:
            raise DeviceError(
                f"input {name!r} is on {x.device}, and the model on {placement.device}.\n"
                "Move one of them with `to`."
            )
        placed: Tensor = placement.of(x)
        return placed


@lru_cache(maxsize=256)
def _fits(shape: tuple[int, ...], *dims: int | str) -> bool:
    pairs = zip(dims, shape, strict=True)
    return len(dims) == len(shape) and all(isinstance(a, str) or a == b for a, b in pairs)


class Interface(NamedTuple):
    """What a model takes and gives, and what its file says of it besides."""

    inputs: dict[str, Declared]
    outputs: dict[str, Declared]
    metadata: dict[str, str]

    @property
    def expected(self) -> str:
        """The inputs, as errors list them."""
        return ", ".join(f"{name!r}: {x}" for name, x in self.inputs.items()) or "no inputs"

    def accept(self, given: Mapping[str, Any], placement: Placement) -> dict[str, Value]:
        """Return every input as the graph takes it, or say what was expected."""
        declared = self.inputs
        if given.keys() != declared.keys():
            self._check_names(given)
        return {name: x.accept(name, given.get(name), placement) for name, x in declared.items()}

    def _check_names(self, given: Mapping[str, Any]) -> None:
        declared = self.inputs
        if unknown := [name for name in given if name not in declared]:
            raise ArgumentError(f"the model has no input {unknown}.\nIt takes {self.expected}.")
        missing = [name for name, x in declared.items() if name not in given and not x.is_optional]
        if missing:
            raise ArgumentError(f"the model was not given {missing}.\nIt takes {self.expected}.")


class BodyTypes(NamedTuple):
    """What a node's attribute `body` declares."""

    inputs: Sequence[Declared]
    outputs: Sequence[Declared]
