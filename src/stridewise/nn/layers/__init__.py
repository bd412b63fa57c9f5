"""Layers, one family to a file. Each holds options and tensors, and calls a function of `F`."""
