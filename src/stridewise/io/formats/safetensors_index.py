"""`model.safetensors.index.json`: which of the files beside it holds each tensor."""

from collections.abc import Callable
from functools import partial

from stridewise.core.errors import FormatError
from stridewise.io.foreign import refuse_foreign
from stridewise.io.formats import safetensors
from stridewise.io.input_file import InputFile, located, quote
from stridewise.io.json_files import opens_with, parse_json
from stridewise.io.records import Catalog, Record


def recognises(head: bytes) -> bool:
    """Whether a file that starts so is an index of shards."""
    return opens_with(r'\{("metadata":.*,)?"weight_map":\{', head)


def scan(source: InputFile) -> Catalog:
    """Return the tensors in the index's order, and then any others that its shards hold."""
    match parse_json(source.at(0).read(), "JSON"):
        case {"weight_map": dict(places)} if all(type(file) is str for file in places.values()):
            shards = {file: _shard(source, file) for file in dict.fromkeys(places.values())}
        case _:
            raise FormatError('it has no "weight_map" from names to files.')
    for name, file in places.items():
        if name not in shards[file]:
            raise FormatError(f"it puts {quote(name)} in {quote(file)}, which has no such tensor.")
    unlisted = {name: file for file in shards for name in shards[file] if name not in places}
    return {
        name: partial(_describe, file, shards[file][name])
        for name, file in (places | unlisted).items()
    }


def _shard(index: InputFile, file: str) -> Catalog:
    shard = index.open_beside(file)
    with located(f"shard {quote(file)}"):
        refuse_foreign(head := shard.head())
        if not file.endswith(".safetensors") and not safetensors.recognises(head):
            raise FormatError("it is not safetensors. Load each shard by itself.")
        return safetensors.scan(shard)


def _describe(file: str, describe: Callable[[], Record]) -> Record:
    with located(f"shard {quote(file)}"):
        return describe()
