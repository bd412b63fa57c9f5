"""Finding where a NaN is first made."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

import numpy as np

from stridewise.core.casting import silence
from stridewise.core.dtypes import kind
from stridewise.core.errors import NaNError
from stridewise.core.origins import user_line
from stridewise.tensors.calls import Call
from stridewise.tensors.making import values_of
from stridewise.tensors.modes import Interceptor, intercepting, modes
from stridewise.tensors.tensor import Tensor


@contextmanager
def detect_nan() -> Iterator[None]:
    """Raise `NaNError` at the first operation in this thread that makes a NaN from no NaN.

    The error names the operation and the line. In a backward pass it also names the forward line,
    if that ran inside the context too. Every result is scanned, so this is slow. Compiled
    functions run eagerly inside it; inside a compiled function it checks nothing.
    """
    before, modes.notes_origins = modes.notes_origins, True
    try:
        with nullcontext() if modes.interceptor else intercepting(_Detector()):
            yield
    finally:
        modes.notes_origins = before


class _Detector(Interceptor):
    computes = True

    def execute(self, call: Call, inputs: Sequence[Tensor]) -> Tensor:
        result = call.execute(inputs)
        if _has_nan(result) and not any(map(_has_nan, inputs)):
            raise _error(call)
        return result

    def write(self, call: Call, inputs: Sequence[Tensor], out: Tensor) -> None:
        inherited = any(map(_has_nan, inputs))
        call.runner(out._form)(out, inputs)
        if not inherited and any(map(_has_nan, call.written(inputs, out))):
            raise _error(call)


def _has_nan(x: Tensor) -> bool:
    """Whether `x` has a NaN, other than in elements that the backward pass will silence."""
    if kind(x.dtype) not in "fc":
        return False
    found = silence.copy().run(np.isnan, values_of(x))
    return bool((found if modes.live is None else found & values_of(modes.live)).any())


def _error(call: Call) -> NaNError:
    operands = ", ".join(map(str, call.inputs))
    return NaNError(f"{call.primitive.name} made a NaN from {operands}, at {user_line()}.")
