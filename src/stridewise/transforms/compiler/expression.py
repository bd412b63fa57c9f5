"""`Expression`: fused elementwise functions, as one function that kernels can call."""

from dataclasses import dataclass
from typing import NamedTuple

from stridewise.core.dtypes import DType
from stridewise.ir.casts import from_storage, to_storage
from stridewise.ir.codes import centred_at_once
from stridewise.ir.division import without_divider
from stridewise.ir.target import Target
from stridewise.ir.values import Value
from stridewise.plans.maps import Function


class Term(NamedTuple):
    """A function of earlier values. `dtype` is that of the memory that fusion did away with."""

    function: Function
    arguments: tuple[int, ...]
    dtype: DType | None


@dataclass(frozen=True)
class Expression:
    """Values are numbered with the inputs first and then the terms; the last is the result.

    Each term is rounded as if it had been stored, so fusing changes no result.
    """

    terms: tuple[Term, ...]
    target: Target

    def __call__(self, *inputs: Value) -> Value:
        """Return the last term."""
        values = list(inputs)
        for function, arguments, dtype in self.terms:
            value = function(*(values[index] for index in arguments))
            value = centred_at_once(without_divider(value, self.target))
            if dtype is not None:
                value = from_storage(to_storage(value, dtype, self.target), dtype, self.target)
            values.append(value)
        return values[-1]
