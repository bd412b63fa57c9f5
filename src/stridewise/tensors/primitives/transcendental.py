"""Elementwise exponentials, logarithms and trigonometry."""

import math

import numpy as np

import stridewise as sw
from stridewise.ir import maths
from stridewise.ir.values import library_call
from stridewise.tensors.primitives.elementwise import Elementwise
from stridewise.tensors.primitives.formulas import erf_of_array
from stridewise.tensors.primitives.signatures import in_floats

_FLOATS = in_floats()

exp: Elementwise = Elementwise(
    "exp", _FLOATS, np.exp, maths.exp, [lambda grad, out: grad * out], cost=4
)
log: Elementwise = Elementwise(
    "log", _FLOATS, np.log, maths.log, [lambda grad, x: grad / x], cost=4
)
tanh: Elementwise = Elementwise(
    "tanh", _FLOATS, np.tanh, maths.tanh, [lambda grad, out: grad * (1 - out * out)], cost=6
)
erf: Elementwise = Elementwise(
    "erf",
    in_floats("biuf"),
    erf_of_array,
    maths.erf,
    [lambda grad, x: grad * sw.exp(-x * x) * (2 / math.sqrt(math.pi))],
    cost=6,
)
sin: Elementwise = Elementwise(
    "sin", _FLOATS, np.sin, maths.sin, [lambda grad, x: grad * sw.cos(x)], cost=6
)
cos: Elementwise = Elementwise(
    "cos", _FLOATS, np.cos, maths.cos, [lambda grad, x: -grad * sw.sin(x)], cost=6
)
tan: Elementwise = Elementwise(
    "tan",
    _FLOATS,
    np.tan,
    lambda x: library_call("tan", x),
    [lambda grad, out: grad * (1 + out * out)],
    cost=32,
)
