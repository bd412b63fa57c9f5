"""The CUDA back end, through the driver's own API and NVRTC. It needs no toolkit."""
