"""The machinery under the kernels: compiling, caching, memory, threads and processes."""
