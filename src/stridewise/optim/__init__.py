"""Optimisers, with PyTorch's conventions."""

from stridewise.optim.adamw import AdamW
from stridewise.optim.optimizer import Optimizer
from stridewise.optim.sgd import SGD

__all__ = ["AdamW", "Optimizer", "SGD"]
