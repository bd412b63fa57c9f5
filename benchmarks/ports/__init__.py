"""How well `stridewise diff` judges real ports: `python -m benchmarks.ports --help`."""
