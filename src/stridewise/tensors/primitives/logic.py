"""Elementwise comparisons, logic, bit operations and selection."""

import math
import operator

import numpy as np

import stridewise as sw
from stridewise.ir import arithmetic
from stridewise.ir.values import Value, select
from stridewise.tensors.primitive import Routing
from stridewise.tensors.primitives.elementwise import Elementwise
from stridewise.tensors.primitives.signatures import comparing, logical, promoting, selecting

equal = Elementwise("equal", comparing(), np.equal, Value.equals)
not_equal = Elementwise("not_equal", comparing(), np.not_equal, Value.differs)
less = Elementwise("less", comparing("biuf"), np.less, operator.lt)
less_equal = Elementwise("less_equal", comparing("biuf"), np.less_equal, operator.le)
greater = Elementwise("greater", comparing("biuf"), np.greater, operator.gt)
greater_equal = Elementwise("greater_equal", comparing("biuf"), np.greater_equal, operator.ge)

isnan = Elementwise("isnan", comparing(), np.isnan, arithmetic.is_nan)
isinf = Elementwise(
    "isinf", comparing(), np.isinf, lambda x: abs(x).equals(math.inf), kernel_kinds="f"
)
isfinite = Elementwise(
    "isfinite", comparing(), np.isfinite, lambda x: abs(x) < math.inf, kernel_kinds="f"
)
signbit = Elementwise("signbit", comparing("biuf"), np.signbit, arithmetic.sign_bit)

logical_and = Elementwise("logical_and", logical, np.logical_and, operator.and_)
logical_or = Elementwise("logical_or", logical, np.logical_or, operator.or_)
logical_xor = Elementwise("logical_xor", logical, np.logical_xor, operator.xor)
logical_not = Elementwise("logical_not", logical, np.logical_not, operator.invert)

bitwise_and = Elementwise("bitwise_and", promoting("biu"), np.bitwise_and, operator.and_)
bitwise_or = Elementwise("bitwise_or", promoting("biu"), np.bitwise_or, operator.or_)
bitwise_xor = Elementwise("bitwise_xor", promoting("biu"), np.bitwise_xor, operator.xor)
bitwise_invert = Elementwise("bitwise_invert", promoting("biu"), np.invert, operator.invert)
shift_left = Elementwise(
    "bitwise_left_shift", promoting("iu"), np.left_shift, arithmetic.shift_left
)
shift_right = Elementwise(
    "bitwise_right_shift", promoting("iu"), np.right_shift, arithmetic.shift_right
)

where = Elementwise(
    "where",
    selecting,
    np.where,
    select,
    [None, lambda grad, x: sw.where(x, grad, 0), lambda grad, x: sw.where(x, 0, grad)],
    routing=Routing.SELECTING,
)
