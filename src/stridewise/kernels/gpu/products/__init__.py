"""Matrix products and implicit-GEMM convolutions on a GPU."""

from stridewise.kernels.gpu.products import operands, thin, tiled

__all__ = ["operands", "thin", "tiled"]
