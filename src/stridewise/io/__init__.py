"""Tensors in files: one module for each format, behind the table in `formats`."""

from stridewise.io.loading import load, load_all
from stridewise.io.saving import save

__all__ = ["load", "load_all", "save"]
