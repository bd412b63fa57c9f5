"""Optimisers, with PyTorch's conventions, and what data-parallel training adds to them."""

from stridewise.core.publishing import publish as _publish
from stridewise.optim.adamw import AdamW
from stridewise.optim.optimizer import Optimizer
from stridewise.optim.parallel import average_gradients, broadcast_state
from stridewise.optim.sgd import SGD

__all__ = ["AdamW", "Optimizer", "SGD", "average_gradients", "broadcast_state"]
_publish(__name__, map(globals().get, __all__))
