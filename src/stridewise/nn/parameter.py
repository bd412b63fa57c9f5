"""`Parameter`: a tensor that a module counts among its weights."""

from collections.abc import Iterable

from stridewise.tensors.coercion import TensorLike, as_tensor
from stridewise.tensors.making import take_over
from stridewise.tensors.tensor import Tensor


class Parameter(Tensor):
    """A copy of `data` that requires gradients. Operations on it give plain tensors.

    The copy is dense, writable and unshared, so kernels may keep it packed between updates.

    Args:
        data: A tensor, or anything that `sw.asarray` takes.
        requires_grad: False makes a frozen parameter, which is still saved.

    Example:
        >>> scale = sw.nn.Parameter([2.0])
        >>> (scale * 3).sum().backward()
        >>> scale.grad.tolist()
        [3.0]
    """

    def __init__(self, data: TensorLike, requires_grad: bool = True) -> None:
        take_over(self, as_tensor(data).detach().copy())
        self.requires_grad = requires_grad

    def __repr__(self) -> str:
        values = super().__repr__().removeprefix("Tensor")
        return "Parameter" + values.replace("\n ", "\n    ")


def clear_gradients(parameters: Iterable[Tensor], set_to_none: bool) -> None:
    """Drop each gradient, or else fill it with zeros."""
    for parameter in parameters:
        if set_to_none:
            parameter.grad = None
        elif parameter.grad is not None:
            parameter.grad.fill(0)
