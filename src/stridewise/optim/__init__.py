"""Optimisers, with PyTorch's conventions, and what data-parallel training adds to them."""

from stridewise.core.publishing import publish as _publish
from stridewise.optim import lr_scheduler
from stridewise.optim.adamw import Adam, AdamW
from stridewise.optim.optimizer import Optimizer
from stridewise.optim.parallel import average_gradients, broadcast_state
from stridewise.optim.sgd import SGD

__all__ = [
    "Adam",
    "AdamW",
    "Optimizer",
    "SGD",
    "average_gradients",
    "broadcast_state",
    "lr_scheduler",
]
_publish(__name__, map(globals().get, __all__))
