"""Clipping gradients, in place."""

from collections.abc import Iterable

from stridewise.core.errors import ArgumentError
from stridewise.linalg.norms import euclidean_norm, vector_norm
from stridewise.nn.functional.arguments import widened
from stridewise.ops.creation import zeros
from stridewise.ops.elementwise import clip, minimum
from stridewise.ops.joining import stack
from stridewise.tensors.primitives.formulas import product
from stridewise.tensors.tensor import Tensor

__all__ = ["clip_grad_norm_", "clip_grad_value_"]


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor], max_norm: float, norm_type: float = 2.0
) -> Tensor:
    """Scale the gradients so that their joint norm is at most `max_norm`; return what it was."""
    order = float(norm_type)
    if not (max_norm >= 0 and order > 0):
        raise ArgumentError(
            "clip_grad_norm_: max_norm must be 0 or more and norm_type positive, "
            f"not {max_norm} and {norm_type}."
        )
    grads = _gradients(parameters)
    if not grads:
        return zeros(())
    norms = [euclidean_norm(x) if order == 2 else vector_norm(widened(x), ord=order) for x in grads]
    norm = vector_norm(stack(norms), ord=order)
    # Scaling always, by 1 at most, spares a branch on the norm's value.
    factor = minimum(max_norm / (norm + 1e-6), 1)
    for grad in grads:
        product(grad, factor, out=grad)
    return norm


def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Limit each element of the gradients to the range from `-clip_value` to `clip_value`."""
    if not clip_value >= 0:
        raise ArgumentError(f"clip_grad_value_: clip_value must be 0 or more, not {clip_value}.")
    for grad in _gradients(parameters):
        clip(grad, -clip_value, clip_value, out=grad)


def _gradients(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    given = [parameters] if isinstance(parameters, Tensor) else dict.fromkeys(parameters)
    return [x.grad for x in given if x.grad is not None and x.size]
