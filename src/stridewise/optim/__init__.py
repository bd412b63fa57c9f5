"""Optimisers, with PyTorch's conventions."""
