"""Neural networks, with PyTorch's conventions."""

from stridewise.nn import functional

__all__ = ["functional"]
