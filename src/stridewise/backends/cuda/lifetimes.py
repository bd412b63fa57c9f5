"""Keeping the cycle collector from freeing a GPU's memory early."""

import numpy as np


def shielded(owner: object) -> object:
    """Return a holder of `owner`, which is not finalised before the holder is really gone.

    The collector finalises all that only a dead cycle reaches, in any order, even what another
    finaliser still needs or puts back in a pool. It cannot see into an array.
    """
    holder = np.empty(1, object)
    holder[0] = lambda: owner  # NumPy would unpack an owner that is itself an array
    return holder
