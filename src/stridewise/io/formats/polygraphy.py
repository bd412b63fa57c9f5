"""What Polygraphy's `--save-outputs` and `--save-inputs` write: JSON, with each array in base64.

An array is a whole npy file or PyTorch file, so our own readers of those check it.
"""

from base64 import b64decode
from functools import partial
from io import BytesIO
from typing import Any

from stridewise.core.errors import FormatError
from stridewise.io.formats import npy, npz, pytorch
from stridewise.io.input_file import InputFile, library_errors
from stridewise.io.json_files import opens_with, parse_json
from stridewise.io.records import Catalog, Record, unused_name

_OUTPUTS = r'\{"lst":\[\["[^"]*",\[\{"outputs":'
_INPUTS = r'\[?\{"[^"]*":\{"(array":"(k05VTVBZ|UEsDB)|tensor":"UEsDB)'  # signatures, in base64


def recognises(head: bytes) -> bool:
    """Whether a file that starts so is Polygraphy's."""
    return opens_with(f"{_OUTPUTS}|{_INPUTS}", head)


def scan(source: InputFile) -> Catalog:
    """Return the tensors as "runner/iteration/name", without a part of which there is only one."""
    document = parse_json(source.at(0).read(), "JSON")
    catalog: Catalog = {}
    with library_errors("it holds neither Polygraphy's outputs nor its inputs"):
        runners = _runners(document)
        for runner, iterations in runners:
            for number, tensors in enumerate(iterations):
                prefix = f"{runner}/" * (len(runners) > 1) + f"{number}/" * (len(iterations) > 1)
                for name, held in tensors.items():
                    describe = partial(_describe, source, held.get("values", held))
                    catalog[unused_name(prefix + name, catalog)] = describe
    return catalog


def _runners(document: Any) -> list[tuple[str, list[Any]]]:
    match document:
        case {"lst": list(runners)}:
            return [(name, [result["outputs"] for result in results]) for name, results in runners]
        case list():
            return [("", document)]
    return [("", [document])]


def _describe(source: InputFile, held: Any) -> Record:
    with library_errors("it holds no array in base64"):
        data = b64decode(held["array"] if "array" in held else held["tensor"], validate=True)
    reader = next((known for known in (pytorch, npz) if known.recognises(data)), npy)
    found = list(reader.scan(InputFile(source.path, BytesIO(data), source.hints)).values())
    if len(found) != 1:
        raise FormatError(f"it holds {len(found)} arrays, not one.")
    record: Record = found[0]()
    return record._replace(fetch=lambda mmap: record.fetch(False))
