"""One module to a runtime. Its `model` loads an ONNX file, and returns a call for all outputs.

They import no more than a user's program would, since their processes' memory is measured.
"""
