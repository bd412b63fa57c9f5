"""Writing a run's values as they come, so that `diff` finds their order and their names."""

import os
import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from stridewise.core.dtypes import float32, is_extended
from stridewise.core.errors import ArgumentError
from stridewise.io import table
from stridewise.io.formats import npz
from stridewise.io.input_file import located
from stridewise.io.output_file import writing
from stridewise.io.saving import save
from stridewise.tensors.tensor import Tensor

Named = Iterable[tuple[str, Tensor]]

_NOT_FOR_FILE_NAMES = re.compile(r"[^A-Za-z0-9_.-]+")
_LONGEST_STEM = 100  # characters, well within what any file system allows


def dump_writer(path: str) -> Callable[[Named], None]:
    """Return what writes a dump to an npz or safetensors file, or else to a folder."""
    format = None if os.path.isdir(path) else table.by_extension(path)
    if format is None:
        if (folder := Path(path)).exists() and any(folder.iterdir()):
            raise ArgumentError(
                f"the folder {path!r} is not empty, and diff would take its files for this run's."
            )
        return partial(_to_folder, folder)
    if format.name not in ("npz", "safetensors"):
        raise ArgumentError(f"a dump is a .npz or .safetensors file or a folder, not {path!r}.")
    if format.name == "npz":
        return partial(_to_npz, path)
    return lambda tensors: save(path, dict(tensors))  # its header comes first, with every shape


def _to_npz(path: str, tensors: Named) -> None:
    # npz has no bfloat16 or float8, and float32 holds all of their values.
    widened = ((name, x.astype(float32) if is_extended(x.dtype) else x) for name, x in tensors)
    with located(f"cannot save {path!r} as npz"), writing(path, may_follow=False) as stream:
        npz.write_each(stream, widened)


def _to_folder(folder: Path, tensors: Named) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number, (name, x) in enumerate(tensors):
        stem = _NOT_FOR_FILE_NAMES.sub("_", name).strip("_")[-_LONGEST_STEM:]
        save(folder / f"{number:04}_{stem}.safetensors", {name: x})
