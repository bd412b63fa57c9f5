"""A tensor's repr."""

from __future__ import annotations

import numpy as np

import stridewise as sw
from stridewise.core.errors import TraceError
from stridewise.tensors.making import values_of


def describe(x: sw.Tensor) -> str:
    """Return the values in logical order, elided as NumPy's options say, and then the form."""
    try:
        values = np.array2string(values_of(x), separator=", ", prefix="Tensor(")
    except TraceError:
        values = "<traced>"
    facts = [f"shape={x.shape}", f"dtype={x.dtype}", f"layout={x.layout}", f"device={x.device}"]
    if x.name is not None:
        facts.append(f"name={x.name!r}")
    if x.requires_grad:
        facts.append("requires_grad=True")
    gap = "\n       " if "\n" in values or len(values) > 24 else " "
    return f"Tensor({values},{gap}{', '.join(facts)})"
