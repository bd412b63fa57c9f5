"""Generated kernels, and the NumPy path beside them, against independent oracles."""
