"""What `trtexec --exportOutput` writes: a list of names, dimensions and row-major values."""

import re
from functools import cache, partial
from math import prod
from typing import Any

import numpy as np

from stridewise.core.errors import FormatError
from stridewise.io.input_file import InputFile, library_errors, quote
from stridewise.io.json_files import opens_with, parse_json
from stridewise.io.records import Catalog, Record, array_record, checked_shape, unused_name

# C++ spells these in ways that JSON's parser does not. Strings match too, to be passed over.
_NOT_FINITE = re.compile(r'"(?:[^"\\]|\\.)*"|(?P<nan>-?nan(?:\(\w*\))?)|(?P<inf>inf)')


def recognises(head: bytes) -> bool:
    """Whether a file that starts so is trtexec's."""
    return opens_with(r'\[\{("name":"[^"]*","dimensions":"|"dimensions":"[^"]*","name":)', head)


def scan(source: InputFile) -> Catalog:
    """Return the outputs. The file records no dtype: whole numbers are int64, others float32."""
    import json

    data = source.at(0).read()
    with library_errors("it is not text"):
        text = data.decode(json.detect_encoding(data))
    outputs = parse_json(_NOT_FINITE.sub(_respelled, text), "JSON")
    catalog: Catalog = {}
    for number, output in enumerate(outputs if isinstance(outputs, list) else [outputs]):
        match output:
            case {"name": str(name), "dimensions": str(sizes), "values": list(values)}:
                catalog[unused_name(name, catalog)] = cache(partial(_describe, sizes, values))
            case _:
                raise FormatError(f'output {number} lacks a "name", "dimensions" or "values".')
    return catalog


def _respelled(found: re.Match[str]) -> str:
    return "NaN" if found["nan"] else "Infinity" if found["inf"] else found[0]


def _describe(sizes: str, values: list[Any]) -> Record:
    if not re.fullmatch(r"([0-9]{1,18}(x[0-9]{1,18})*)?", sizes):
        raise FormatError(f'its dimensions are {quote(sizes)}, not sizes such as "1x1000".')
    shape = checked_shape([int(size) for size in sizes.split("x") if size])
    if len(values) != prod(shape):
        raise FormatError(f"it has {len(values)} values for the {prod(shape)} of shape {shape}.")
    types = set(map(type, values))
    if types - {int, float}:
        stranger = next(value for value in values if type(value) not in (int, float))
        raise FormatError(f"its value {quote(stranger)} is no number.")
    with library_errors("its values fit no dtype"), np.errstate(over="raise"):
        array = np.array(values, np.int64 if types == {int} else np.float32).reshape(shape)
    return array_record(array)
