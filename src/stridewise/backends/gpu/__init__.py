"""What the OpenCL and CUDA back ends share: the C renderer, programs, and most of a device."""
