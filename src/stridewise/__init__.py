"""Tensors that know their layout, on kernels generated from Python.

The public surface is `__all__`, here and in the subpackages that it names. All else is internal.
"""

import sys as _sys
from importlib import import_module as _import_module
from math import e, inf, nan, pi
from typing import TYPE_CHECKING
from typing import Any as _Any

from stridewise.backends.cpu.device import get_num_threads, set_num_threads
from stridewise.backends.device import Device
from stridewise.backends.registry import devices, on_stream, synchronize
from stridewise.backends.user_pool import Pool
from stridewise.core import dtypes as _dtypes
from stridewise.core import habits as _habits
from stridewise.core.collector import collector_paused as _collector_paused
from stridewise.core.dtypes import bool_ as bool
from stridewise.core.dtypes import (
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)
from stridewise.core.errors import (
    ArgumentError,
    AxisError,
    BoundsError,
    DeviceError,
    DivisionError,
    DTypeError,
    Error,
    FormatError,
    GradientError,
    LayoutError,
    NaNError,
    OutOfMemoryError,
    RangeError,
    ReadOnlyError,
    ShapeError,
    SharingError,
    TraceError,
    UnsupportedError,
)
from stridewise.core.layout import Layout
from stridewise.core.publishing import publish as _publish
from stridewise.core.spec import Spec
from stridewise.ops.creation import (
    arange,
    empty,
    empty_like,
    eye,
    full,
    full_like,
    linspace,
    ones,
    ones_like,
    tril,
    triu,
    zeros,
    zeros_like,
)
from stridewise.ops.cumulative import cumulative_prod, cumulative_sum, diff
from stridewise.ops.data_types import astype, can_cast, finfo, iinfo, isdtype, result_type
from stridewise.ops.einsum import einsum
from stridewise.ops.elementwise import (
    abs,
    add,
    ceil,
    clip,
    conj,
    copysign,
    divide,
    floor,
    floor_divide,
    imag,
    maximum,
    minimum,
    multiply,
    negative,
    nextafter,
    positive,
    pow,
    real,
    reciprocal,
    remainder,
    round,
    sign,
    sqrt,
    square,
    subtract,
    trunc,
)
from stridewise.ops.importing import asarray, from_dlpack, from_physical, from_pointer
from stridewise.ops.indexing import put_along_axis, scatter_add, take, take_along_axis
from stridewise.ops.inspection import __array_namespace_info__
from stridewise.ops.joining import concat, meshgrid, repeat, roll, split, stack, tile, unstack
from stridewise.ops.linear_algebra import matmul, matrix_transpose, tensordot, vecdot
from stridewise.ops.logic import (
    bitwise_and,
    bitwise_invert,
    bitwise_left_shift,
    bitwise_or,
    bitwise_right_shift,
    bitwise_xor,
    equal,
    greater,
    greater_equal,
    isfinite,
    isinf,
    isnan,
    less,
    less_equal,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    not_equal,
    signbit,
)
from stridewise.ops.manipulation import (
    as_strided,
    broadcast_arrays,
    broadcast_shapes,
    broadcast_to,
    expand_dims,
    flatten,
    flip,
    moveaxis,
    permute_dims,
    reshape,
    squeeze,
    swapaxes,
    transpose,
)
from stridewise.ops.nonfinite import nan_to_num
from stridewise.ops.offsets import ravel_multi_index, unravel_index
from stridewise.ops.padding import pad
from stridewise.ops.quantization import dequantize, quantize
from stridewise.ops.searching import argmax, argmin, count_nonzero, nonzero, searchsorted, where
from stridewise.ops.sets import isin, unique_all, unique_counts, unique_inverse, unique_values
from stridewise.ops.sorting import argsort, sort, top_k
from stridewise.ops.statistical import all, any, max, mean, min, prod, std, sum, var
from stridewise.ops.summaries import bincount, logsumexp, median
from stridewise.ops.synced import Synced
from stridewise.ops.transcendental import (
    acos,
    acosh,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    cos,
    cosh,
    erf,
    exp,
    expm1,
    hypot,
    log,
    log1p,
    log2,
    log10,
    logaddexp,
    sin,
    sinh,
    tan,
    tanh,
)
from stridewise.tensors.modes import get_winograd, set_winograd
from stridewise.tensors.tensor import Tensor
from stridewise.transforms.custom import custom_gradient
from stridewise.transforms.debugging import detect_nan
from stridewise.transforms.gradients import enable_grad, grad, no_grad, value_and_grad

if TYPE_CHECKING:
    from stridewise import fft, linalg, nn, onnx, optim, random, sparse, testing
    from stridewise.comparison.compare import Comparison, compare
    from stridewise.comparison.recording import record
    from stridewise.comparison.runs import RunComparison, compare_runs
    from stridewise.display.html import to_html
    from stridewise.display.sheets import plot_channels, plot_errors
    from stridewise.display.text import to_text
    from stridewise.io import load, load_all, save
    from stridewise.transforms.compiler.compiled import compile, no_compile
    from stridewise.transforms.user_kernels.decorator import kernel

__version__ = "0.1.0"
__array_api_version__ = "2025.12"

newaxis = None

# `__getattr__` supplies these, and the subpackages, on first use, to keep the import quick.
bfloat16: _dtypes.DType
float8_e4m3fn: _dtypes.DType
float8_e4m3fnuz: _dtypes.DType
float8_e5m2: _dtypes.DType
float8_e5m2fnuz: _dtypes.DType
_LATE = {
    "load": "stridewise.io",
    "load_all": "stridewise.io",
    "save": "stridewise.io",
    "Comparison": "stridewise.comparison.compare",
    "compare": "stridewise.comparison.compare",
    "RunComparison": "stridewise.comparison.runs",
    "compare_runs": "stridewise.comparison.runs",
    "record": "stridewise.comparison.recording",
    "to_text": "stridewise.display.text",
    "to_html": "stridewise.display.html",
    "plot_channels": "stridewise.display.sheets",
    "plot_errors": "stridewise.display.sheets",
    "compile": "stridewise.transforms.compiler.compiled",
    "no_compile": "stridewise.transforms.compiler.compiled",
    "kernel": "stridewise.transforms.user_kernels.decorator",
}
# Pickles of release 0.1 name these modules, and want from them only names that are here.
for _part in ("", ".comparison", ".html", ".sheets", ".text"):
    _sys.modules[f"stridewise.report{_part}"] = _sys.modules[__name__]


def __getattr__(name: str) -> _Any:
    if name in _LATE:
        home = _import_module(_LATE[name])
        found = {late: getattr(home, late) for late in _LATE if _LATE[late] == _LATE[name]}
        _publish(__name__, found.values())  # together, since one may return another
        return globals().setdefault(name, found[name])
    if name in ("fft", "linalg", "nn", "onnx", "optim", "random", "sparse", "testing"):
        with _collector_paused():
            return _import_module(f"stridewise.{name}")
    if name in _dtypes.EXTENDED_NAMES:
        return _dtypes.extended_dtype(name)
    advice = _habits.advice(f"torch.{name}", f"x.{name}")
    raise AttributeError(f"module 'stridewise' has no attribute {name!r}{advice}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


__all__ = [
    "ArgumentError", "AxisError", "BoundsError", "Comparison", "DTypeError", "Device",
    "DeviceError", "DivisionError", "Error", "FormatError", "GradientError", "Layout",
    "LayoutError", "NaNError", "OutOfMemoryError", "Pool", "RangeError", "ReadOnlyError",
    "RunComparison", "ShapeError", "SharingError", "Spec", "Synced", "Tensor", "TraceError",
    "UnsupportedError", "__array_api_version__", "__array_namespace_info__", "abs", "acos", "acosh",
    "add", "all", "any", "arange", "argmax", "argmin", "argsort", "as_strided", "asarray", "asin",
    "asinh", "astype", "atan", "atan2", "atanh", "bfloat16", "bincount", "bitwise_and",
    "bitwise_invert", "bitwise_left_shift", "bitwise_or", "bitwise_right_shift", "bitwise_xor",
    "bool", "broadcast_arrays", "broadcast_shapes", "broadcast_to", "can_cast", "ceil", "clip",
    "compare", "compare_runs", "compile", "complex128", "complex64", "concat", "conj", "copysign",
    "cos", "cosh", "count_nonzero", "cumulative_prod", "cumulative_sum", "custom_gradient",
    "dequantize", "detect_nan", "devices", "diff", "divide", "e", "einsum", "empty", "empty_like",
    "enable_grad", "equal", "erf", "exp", "expand_dims", "expm1", "eye", "fft", "finfo", "flatten",
    "flip", "float16", "float32", "float64", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2",
    "float8_e5m2fnuz", "floor", "floor_divide", "from_dlpack", "from_physical", "from_pointer",
    "full", "full_like", "get_num_threads", "get_winograd", "grad", "greater", "greater_equal",
    "hypot", "iinfo", "imag", "inf", "int16", "int32", "int64", "int8", "isdtype", "isfinite",
    "isin", "isinf", "isnan", "kernel", "less", "less_equal", "linalg", "linspace", "load",
    "load_all", "log", "log10", "log1p", "log2", "logaddexp", "logical_and", "logical_not",
    "logical_or", "logical_xor", "logsumexp", "matmul", "matrix_transpose", "max", "maximum",
    "mean", "median", "meshgrid", "min", "minimum", "moveaxis", "multiply", "nan", "nan_to_num",
    "negative", "newaxis", "nextafter", "nn", "no_compile", "no_grad", "nonzero", "not_equal",
    "on_stream", "ones", "ones_like", "onnx", "optim", "pad", "permute_dims", "pi", "plot_channels",
    "plot_errors", "positive", "pow", "prod", "put_along_axis", "quantize", "random",
    "ravel_multi_index", "real", "reciprocal", "record", "remainder", "repeat", "reshape",
    "result_type", "roll", "round", "save", "scatter_add", "searchsorted", "set_num_threads",
    "set_winograd", "sign", "signbit", "sin", "sinh", "sort", "sparse", "split", "sqrt", "square",
    "squeeze", "stack", "std", "subtract", "sum", "swapaxes", "synchronize", "take",
    "take_along_axis", "tan", "tanh", "tensordot", "testing", "tile", "to_html", "to_text", "top_k",
    "transpose", "tril", "triu", "trunc", "uint16", "uint32", "uint64", "uint8", "unique_all",
    "unique_counts", "unique_inverse", "unique_values", "unravel_index", "unstack",
    "value_and_grad", "var", "vecdot", "where", "zeros", "zeros_like",
]  # fmt: skip
_publish(__name__, map(globals().get, __all__))
_habits.explain_calls(globals())
