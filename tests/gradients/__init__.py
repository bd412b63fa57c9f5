"""Gradients: the rules of the primitives, their kernels, and the tape."""
