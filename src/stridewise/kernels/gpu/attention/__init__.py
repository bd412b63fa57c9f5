"""Attention on a GPU, a square of scores at a time, so that they never reach memory."""

from stridewise.kernels.gpu.attention import backward, forward

__all__ = ["backward", "forward"]
