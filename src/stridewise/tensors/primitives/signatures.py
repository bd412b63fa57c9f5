"""The dtype rules of elementwise primitives."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from stridewise.core import dtypes
from stridewise.core.dtypes import DType, kind
from stridewise.core.errors import DTypeError
from stridewise.core.promotion import floating, promote


class Signature(NamedTuple):
    """The dtypes that the inputs are cast to, and the result's."""

    operands: Sequence[DType]
    result: DType


DTypeRule: TypeAlias = Callable[[Sequence[DType]], Signature]


def common_dtype(given: Sequence[DType], kinds: str) -> DType:
    """Return the dtype in which `given` meet, if it is of one of `kinds`."""
    common = promote(*given)
    if kind(common) not in kinds:
        raise DTypeError(f"it is not defined for {common}.")
    return common


def promoting(kinds: str) -> DTypeRule:
    """Inputs and result share the promoted dtype, which must be of one of `kinds`."""

    def rule(given: Sequence[DType]) -> Signature:
        common = common_dtype(given, kinds)
        return Signature([common] * len(given), common)

    return rule


def in_floats(kinds: str = "biufc") -> DTypeRule:
    """Like `promoting`, but integers become float32."""

    def rule(given: Sequence[DType]) -> Signature:
        common = floating(common_dtype(given, kinds))
        return Signature([common] * len(given), common)

    return rule


def comparing(kinds: str = "biufc") -> DTypeRule:
    """The result is bool, and integers are not rounded to a narrow float before it is found."""

    def rule(given: Sequence[DType]) -> Signature:
        common = common_dtype(given, kinds)
        if kind(common) in "fc":
            # NumPy compares int64 to uint64 exactly.
            if all(kind(dtype) in "iu" for dtype in given):
                return Signature(given, dtypes.bool_)
            common = np.result_type(*map(dtypes.arithmetic_dtype, given))
        return Signature([common] * len(given), dtypes.bool_)

    return rule


def logical(given: Sequence[DType]) -> Signature:
    """Inputs count as true where they are not zero."""
    promote(*given)
    return Signature([dtypes.bool_] * len(given), dtypes.bool_)


def magnitude(given: Sequence[DType]) -> Signature:
    """Like `promoting`, but a complex input gives a real result."""
    return Signature(given, dtypes.real_dtype(promote(*given)))


def selecting(given: Sequence[DType]) -> Signature:
    """A condition, and then two inputs that promote."""
    common = promote(*given[1:])
    return Signature([dtypes.bool_, common, common], common)


def like_first(given: Sequence[DType]) -> Signature:
    """All is computed as precisely as the first input is, and the result has its dtype."""
    common_dtype(given, "biuf")
    return Signature([floating(given[0])] * len(given), floating(given[0]))
