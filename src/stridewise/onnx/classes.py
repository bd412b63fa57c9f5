"""A classifier's results: which output has the scores, and what its classes are called."""

import ast
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from stridewise.core.dtypes import NDArray, float64, kind
from stridewise.core.errors import FormatError, ShapeError
from stridewise.io.input_file import library_errors, located
from stridewise.onnx.signature import Interface
from stridewise.tensors.tensor import Tensor

_LABEL_KEYS = ("labels", "names", "classes", "id2label")  # in a model's metadata


class Scores(NamedTuple):
    """An output as a row of classes for each item of the batch."""

    name: str
    rows: NDArray
    is_converted: bool  # from logits, by softmax


def is_classifier(interface: Interface) -> bool:
    """Whether a model gives nothing but a row of a fixed length for each item of its batch."""
    has_open_batch = any(
        not x.dims or isinstance(x.dims[0], str) for x in interface.inputs.values()
    )
    for output in interface.outputs.values():
        batch, *rest = output.dims or ["?"]
        if isinstance(batch, str) and not has_open_batch:  # it counts what a detector has found
            return False
        if not rest or sum(size != 1 for size in rest) > 1 or str in map(type, rest):
            return False
    return True


def scores_among(outputs: Mapping[str, Tensor]) -> Scores:
    """Return the first output that has one axis of classes. Unless all in [0, 1], it is logits."""
    candidates = {
        name: x.reshape(len(x) if x.ndim > 1 else 1, -1)
        for name, x in outputs.items()
        if x.ndim
        and x.size
        and sum(size > 1 for size in x.shape[1:]) < 2
        and kind(x.dtype) in "fiu"
    }
    if not candidates:
        listed = ", ".join(f"{name!r}: {x.dtype} {x.shape}" for name, x in outputs.items())
        raise ShapeError(f"no output is a row of classes' scores. The model gives {listed}.")
    # Some models give the winner, or its score, before all the scores.
    name, x = max(candidates.items(), key=lambda x: (x[1].shape[1] > 1, kind(x[1].dtype) == "f"))
    rows = np.asarray(x).astype(float64)
    if not np.isfinite(rows.max(axis=1)).all():
        raise FormatError(f"output {name!r} has scores that are not finite.")
    # Quantised scores have a scale that only the user knows.
    if kind(x.dtype) != "f" or rows.shape[1] == 1 or 0 <= rows.min() <= rows.max() <= 1:
        return Scores(name, rows, is_converted=False)
    powers = np.exp(rows - rows.max(axis=1, keepdims=True))
    return Scores(name, powers / powers.sum(axis=1, keepdims=True), is_converted=True)


def read_labels(path: Path) -> list[str]:
    """Return the names in text with one on each line, or in a JSON list or table by number."""
    data = path.read_bytes()
    with located(f"cannot load {str(path)!r} as labels"):
        with library_errors("it is not UTF-8"):
            text = data.decode("utf-8-sig")
        if path.suffix.lower() != ".json":
            return [line.strip() for line in text.rstrip().split("\n")]
        with library_errors("it is no JSON list, nor a table with every number from 0"):
            return _in_order(json.loads(text))


def labels_in(metadata: Mapping[str, str], count: int) -> list[str] | None:
    """Return the names of so many classes, if a model's metadata has them as JSON or Python."""
    for text in filter(None, map(metadata.get, _LABEL_KEYS)):
        for parse in (json.loads, ast.literal_eval):
            with suppress(FormatError, MemoryError), library_errors("it is no list of names"):
                if len(labels := _in_order(parse(text))) == count:
                    return labels
    return None


def _in_order(names: Any) -> list[str]:
    if not isinstance(names, list):
        numbered = {int(key): name for key, name in names.get("id2label", names).items()}
        names = [numbered[number] for number in range(len(numbered))]
    return [" ".join(name) if isinstance(name, list) else str(name) for name in names]
