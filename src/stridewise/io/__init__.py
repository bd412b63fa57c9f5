"""Tensors in files: loading and saving, through a `table` of the `formats`."""

from stridewise.io.loading import load, load_all
from stridewise.io.saving import save

__all__ = ["load", "load_all", "save"]
