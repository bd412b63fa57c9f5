"""Exchange with other libraries: NumPy's arrays and protocols, DLPack, CUDA and pickle."""
