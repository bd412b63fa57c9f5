"""Times Stridewise beside its peers. Run `python -m benchmarks --help` in the checkout."""

import os

# ONNX Runtime reports its sessions to its makers, unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
