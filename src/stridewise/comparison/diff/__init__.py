"""Comparing two dumps: which tensors belong together, how each is stored, and which fails."""
