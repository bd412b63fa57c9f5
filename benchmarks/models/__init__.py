"""Whole models from ONNX files, beside other runtimes: `python -m benchmarks.models`."""
