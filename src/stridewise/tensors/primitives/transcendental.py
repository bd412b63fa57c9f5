"""Elementwise exponentials, logarithms and trigonometry."""

import math

import numpy as np

from stridewise.ir import maths
from stridewise.ir.values import library_call
from stridewise.tensors.primitives.elementwise import Elementwise
from stridewise.tensors.primitives.signatures import in_floats

erf_of_array = np.vectorize(math.erf, otypes=[np.float64])  # NumPy has none

exp = Elementwise("exp", in_floats(), np.exp, maths.exp, cost=4)
log = Elementwise("log", in_floats(), np.log, maths.log, cost=4)
tanh = Elementwise("tanh", in_floats(), np.tanh, maths.tanh, cost=6)
erf = Elementwise("erf", in_floats("biuf"), erf_of_array, maths.erf, cost=6)
sin = Elementwise("sin", in_floats(), np.sin, maths.sin, cost=6)
cos = Elementwise("cos", in_floats(), np.cos, maths.cos, cost=6)
tan = Elementwise("tan", in_floats(), np.tan, lambda x: library_call("tan", x), cost=32)
