"""The kernels of backward passes, against PyTorch in float64."""
