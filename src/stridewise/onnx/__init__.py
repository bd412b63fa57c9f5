"""Running ONNX models on our kernels. It needs the extra `onnx`."""

from stridewise.core.publishing import publish as _publish
from stridewise.onnx.model import Model, load

__all__ = ["Model", "load"]
_publish(__name__, map(globals().get, __all__))
