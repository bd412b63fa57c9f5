"""The manifest: JSON that says which file belongs to each reference, and how it is stored."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from stridewise.comparison.diff.storage import Storage
from stridewise.core.errors import ArgumentError, Error, FormatError
from stridewise.core.spec_fields import as_per_channel
from stridewise.io.output_file import writing

VERSION = 1
_TYPES: dict[str, tuple[type, ...]] = {
    "other": (str,),
    "skip": (bool,),
    "dtype": (str,),
    "layout": (str, list),
    "byte_order": (str,),
    "scale": (int, float, list),
    "zero_point": (int, float, list),
    "scale_axis": (int,),
    "offset": (int,),
    "row_pitch": (int,),
    "channel_pitch": (int,),
}


@dataclass
class Manifest:
    """All that the user has fixed, by the names of references. `defaults` holds for the rest."""

    defaults: Storage = field(default_factory=Storage)
    others: dict[str, str] = field(default_factory=dict)
    storages: dict[str, Storage] = field(default_factory=dict)
    skipped: set[str] = field(default_factory=set)

    def storage_of(self, name: str) -> Storage:
        """Return what is fixed about the counterpart of a reference."""
        return self.storages.get(name, self.defaults)

    def check_names(self, names: set[str]) -> None:
        """Raise if an entry is for no reference: a misspelt one would silently fix nothing."""
        if strangers := self.storages.keys() - names:
            raise ArgumentError(f"the manifest lists {min(strangers)!r}, which is no reference.")


def read_manifest(path: Path, defaults: Storage) -> Manifest:
    """Return the manifest in a file. Its entries take precedence over `defaults`."""
    manifest, place = Manifest(defaults), ""
    try:
        for name, entry in _entries(json.loads(path.read_bytes())).items():
            place = f"{name!r}: "
            given = _checked(entry)
            if given.pop("skip", False):
                manifest.skipped.add(name)
            if "other" in given:
                manifest.others[name] = given.pop("other")
            manifest.storages[name] = Storage(**given).over(defaults)
    except (Error, ValueError, OverflowError, RecursionError) as error:
        raise FormatError(f"cannot use the manifest {str(path)!r}: {place}{error}") from None
    return manifest


def write_manifest(path: Path, manifest: Manifest) -> None:
    """Save a manifest with a line for each reference, to be edited."""
    lines = []
    for name, storage in manifest.storages.items():
        entry = {"other": manifest.others.get(name), **storage.given()}
        entry = {"skip": True} if name in manifest.skipped else entry
        lines.append(f"    {json.dumps(name)}: {json.dumps(entry)}")
    tensors = ",\n".join(lines)
    text = f'{{\n  "version": {VERSION},\n  "tensors": {{\n{tensors}\n  }}\n}}\n'
    with writing(str(path)) as stream:
        stream.write(text.encode())


def _entries(document: Any) -> dict[str, Any]:
    if not isinstance(document, dict) or not isinstance(document.get("tensors"), dict):
        raise FormatError('it must be an object with "version" and "tensors".')
    if (version := document.get("version")) != VERSION:
        raise FormatError(f"its version is {version!r}, and this Stridewise reads {VERSION}.")
    entries: dict[str, Any] = document["tensors"]
    return entries


def _checked(entry: Any) -> dict[str, Any]:
    if not isinstance(entry, dict):
        raise FormatError(f"it must be an object, not {entry!r}.")
    for key, value in entry.items():
        if key not in _TYPES:
            raise FormatError(f"{key!r} is none of {', '.join(_TYPES)}.")
        if value is not None and type(value) not in _TYPES[key]:
            raise FormatError(f"{key} cannot be {value!r}.")
    given = {key: value for key, value in entry.items() if value is not None}
    for key in given.keys() & {"scale", "zero_point"}:
        given[key] = as_per_channel(given[key], key) if type(given[key]) is list else given[key]
    return given | ({"layout": tuple(given["layout"])} if type(given.get("layout")) is list else {})
