"""Attention a block of keys at a time, so that the matrix of scores never exists."""

from stridewise.kernels.cpu.attention import backward, few_queries, forward

__all__ = ["backward", "few_queries", "forward"]
