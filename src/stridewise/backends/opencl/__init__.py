"""The OpenCL back end, through pyopencl."""
