"""NNTrainer's model files: bare weights, any state of Adam, and then any epoch and iteration."""

from collections.abc import Mapping
from typing import IO

from stridewise.core.dtypes import DType, float16, float32, uint8, uint32
from stridewise.core.errors import FormatError
from stridewise.core.spec import Spec
from stridewise.io.elements import Elements
from stridewise.io.formats import raw
from stridewise.io.input_file import InputFile, quote
from stridewise.io.records import Catalog
from stridewise.io.spec_encoding import spec_of
from stridewise.tensors.tensor import Tensor

_ADAM = "adam"  # the section's marker, and our name for its values
_TRAILER = ("epoch", "iteration")
_COUNTER = Spec((), dtype=uint32)
_TRAILER_BYTES = len(_TRAILER) * _COUNTER.nbytes


def scan(source: InputFile) -> Catalog:
    """Return the weights that the specs list, and then what else the file has."""
    specs = raw.named_specs(source)
    for name, spec in specs.items():
        if name in (_ADAM, *_TRAILER):
            raise FormatError(f"{name!r} is found without a spec. List only the weights.")
        _check_weight(name, spec.dtype)
    catalog, end = raw.end_to_end(source, specs)
    trailer = source.size - _TRAILER_BYTES
    first = end + len(_ADAM)
    if first <= trailer and source.at(end).read(len(_ADAM)) == _ADAM.encode():
        # Specs do not say which weights were trained, so the moments stay in one piece.
        uniform = all(spec.dtype == float32 for spec in specs.values())
        dtype = float32 if uniform and (trailer - first) % float32.itemsize == 0 else uint8
        shape = ((trailer - first) // dtype.itemsize,)
        catalog[_ADAM] = Elements(source, dtype, shape, first).record
    elif end == source.size:
        return catalog
    elif end != trailer:
        raise FormatError(
            f"the specs cover {end} of its {source.size} bytes, and the rest is neither Adam's "
            "state nor an epoch and an iteration. A weight is missing, or has the wrong size."
        )
    for index, name in enumerate(_TRAILER):
        catalog[name] = Elements(source, uint32, (), trailer + index * _COUNTER.nbytes).record
    return catalog


def write(
    stream: IO[bytes], tensors: Mapping[str, Tensor], spec: Mapping[str, Spec] | None = None
) -> None:
    """Write the weights in the order given, and then what `scan` finds after them."""
    weights = {name: x for name, x in tensors.items() if name not in (_ADAM, *_TRAILER)}
    counters = {name: tensors[name] for name in _TRAILER if name in tensors}
    if len(counters) != len(_TRAILER) and len(weights) != len(tensors):
        raise FormatError(f"what follows the weights must include both of {_TRAILER}.")
    for name, tensor in weights.items():
        _check_weight(name, spec_of(name, tensor, spec).dtype)
    raw.write(stream, weights, spec)
    if _ADAM in tensors:
        stream.write(_ADAM.encode())
        raw.write(stream, {_ADAM: tensors[_ADAM]})
    raw.write(stream, counters, dict.fromkeys(counters, _COUNTER))


def _check_weight(name: str, dtype: DType) -> None:
    if dtype not in (float32, float16):
        raise FormatError(
            f"tensor {quote(name)}: we read and write float32 and float16 weights, not {dtype}. "
            'For quantised ones, describe each field with format="raw".'
        )
