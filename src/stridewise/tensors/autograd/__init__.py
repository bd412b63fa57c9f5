"""Gradients: the tape that records operations, and the backward pass over what it recorded."""
