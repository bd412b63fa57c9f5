"""A sparse tensor's repr."""

import numpy as np

from stridewise.core.errors import TraceError
from stridewise.sparse.entries import Entries
from stridewise.tensors.making import values_of
from stridewise.tensors.modes import Event, announce

_MOST_SHOWN = 20


def describe(x: Entries, name: str | None) -> str:
    """Return the form, and a line for each entry; of many, only for the first and the last few."""
    pattern, values = x
    announce(Event.SHOWN, values)
    count, edge = len(pattern), np.get_printoptions()["edgeitems"]
    facts = [f"shape={x.shape}", f"nnz={count}", f"dtype={values.dtype}", f"device={values.device}"]
    if name is not None:
        facts.append(f"name={name!r}")
    if values.requires_grad:
        facts.append("requires_grad=True")

    elided = count > max(_MOST_SHOWN, 2 * edge)
    places = np.r_[:edge, count - edge : count] if elided else np.arange(count)
    try:
        numbers = list(map(str, values_of(values)[places]))
    except TraceError:
        numbers = ["<traced>"] * len(places)
    axes = [pattern.coordinate(axis, places).tolist() for axis in range(len(x.shape))]
    indices = [str([axis[line] for axis in axes]) for line in range(len(places))]
    width = max(map(len, indices), default=0)
    lines = [f"  {index:{width}}  {number}" for index, number in zip(indices, numbers, strict=True)]
    if elided:
        lines.insert(edge, "  ...")
    return "\n".join([f"SparseTensor({', '.join(facts)})", *lines])
