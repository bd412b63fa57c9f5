"""Winograd's convolution for 3x3 windows: fewer multiplications, for somewhat more rounding.

A tile of m x m results is `A (sum over channels of (G g G') * (B d B')) A'`, for a window `g` and
the (m + 2) x (m + 2) pixels `d` under the tile. The sum is one matrix product for each of those
places. F(2x2) saves 2.25 times the multiplications, and F(4x4) 4 times.
"""
