"""A sweep of everyday operations on one thread, beside PyTorch and NumPy."""

import os

# The libraries read these as they load.
for _library in ("STRIDEWISE", "OMP", "OPENBLAS", "MKL"):
    os.environ[f"{_library}_NUM_THREADS"] = "1"
