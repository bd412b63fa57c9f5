"""Regularisation by noise."""

from stridewise.core.dtypes import kind
from stridewise.core.errors import DTypeError
from stridewise.nn.functional.arguments import check_fraction
from stridewise.ops.searching import where
from stridewise.random import uniform
from stridewise.tensors.coercion import TensorLike, as_tensor
from stridewise.tensors.dispatch import deliver
from stridewise.tensors.replay import replayed
from stridewise.tensors.tensor import Tensor


def dropout(
    input: TensorLike, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Zero each element with probability `p`, and scale the rest to keep the expected value."""
    check_fraction("dropout: p", p)
    x = as_tensor(input)
    if not training or p == 0:
        return x
    if kind(x.dtype) != "f":
        raise DTypeError(f"dropout: input must hold floats, not {x._form}.")
    chances = uniform(size=x.shape, device=x.device, layout=x.layout)
    return deliver(_dropped(x, chances, p), x if inplace else None, "dropout")


@replayed
def _dropped(x: Tensor, chances: Tensor, p: float) -> Tensor:
    return where(chances >= p, x if p == 1 else x * (1 / (1 - p)), 0)
