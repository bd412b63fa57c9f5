"""Loading named tensors into those that exist: all of them, or none."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from stridewise.core.errors import ArgumentError, DTypeError
from stridewise.core.promotion import keeps_kind
from stridewise.tensors.coercion import TensorLike, as_tensors
from stridewise.tensors.modes import set_recording
from stridewise.tensors.tensor import Tensor


class IncompatibleKeys(NamedTuple):
    """The names that a load left out."""

    missing_keys: list[str]
    unexpected_keys: list[str]


def match_state(
    targets: Mapping[str, Tensor],
    given: Mapping[str, TensorLike],
    *,
    strict: bool = True,
    optional: Collection[str] = (),
) -> tuple[dict[str, Tensor], IncompatibleKeys]:
    """Return the tensor for each target that has one, or raise an error that lists every misfit."""
    if not isinstance(given, Mapping):
        raise DTypeError(
            f"load_state_dict needs a mapping of names to tensors, not a {type(given).__name__}.\n"
            "Read a file with sw.load_all(path)."
        )
    sources, faults = {}, []
    for name, target in targets.items():
        if name in given:
            try:
                (sources[name],) = as_tensors(given[name], beside=target.dtype)
            except DTypeError as error:
                faults.append(f"unusable: {name}: {error}")
            else:
                faults += _misfits(name, sources[name], target)
    # Files often hold a tied weight under one of its names only.
    found = {id(target) for name, target in targets.items() if name in given}
    keys = IncompatibleKeys(
        [name for name, x in targets.items() if id(x) not in found and name not in optional],
        [name for name in given if name not in targets],
    )
    if strict:
        labelled = zip(("missing", "unexpected"), keys, strict=True)
        faults[:0] = [
            f"{label}: {', '.join(map(str, names))}" for label, names in labelled if names
        ]
    if faults:
        heading = "load_state_dict: the state does not fit, so nothing was loaded."
        raise ArgumentError("\n  ".join([heading, *faults]))
    return sources, keys


def _misfits(name: str, source: Tensor, target: Tensor) -> list[str]:
    if source.shape != target.shape:
        return [f"misshapen: {name} has shape {source.shape}, but needs {target.shape}"]
    if not keeps_kind(source.dtype, target.dtype):
        return [f"wrong dtype: {name} is {source.dtype}, but needs {target.dtype}"]
    return [] if target.writable else [f"read-only: {name} cannot be written to"]


def copy_state(targets: Mapping[str, Tensor], sources: Mapping[str, Tensor]) -> None:
    """Write what `match_state` found into the targets, which keep their dtypes and layouts."""
    written = {id(target._buffer) for target in targets.values()}
    with set_recording(False):
        # A source that is also a target could be overwritten before its turn.
        safe = {name: x.copy() if id(x._buffer) in written else x for name, x in sources.items()}
        for name, source in safe.items():
            targets[name].copy_from(source)
