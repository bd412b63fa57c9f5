"""Loss functions. They compute in float32 at least, and round once."""

from stridewise.core.dtypes import kind
from stridewise.core.errors import ShapeError
from stridewise.core.promotion import floating, promote
from stridewise.core.shapes import as_integer
from stridewise.nn.functional.activations import log_softmax
from stridewise.nn.functional.arguments import check_choice, check_fraction, present, widened
from stridewise.nn.functional.indices import checked_indices
from stridewise.ops.creation import arange
from stridewise.ops.elementwise import square
from stridewise.ops.indexing import take
from stridewise.ops.manipulation import expand_dims
from stridewise.ops.searching import where
from stridewise.tensors.coercion import TensorLike, as_tensors
from stridewise.tensors.tensor import Tensor


def cross_entropy(
    input: TensorLike,
    target: TensorLike,
    weight: TensorLike | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """Return the loss of logits against classes or probabilities.

    Args:
        input: Logits of shape (C,), (N, C) or (N, C, ...).
        target: Class indices, in the input's shape without C, or probabilities in its shape.
        weight: A factor for each class.
        ignore_index: A class index whose samples are left out.
        reduction: "mean", "sum", or "none" for each loss by itself.
        label_smoothing: The share of each target that is spread evenly over all classes.

    Example:
        >>> round(F.cross_entropy([[0.0, 0.0], [0.0, 0.0]], [0, 1]).item(), 3)  # log 2
        0.693
    """
    check_fraction("cross_entropy: label_smoothing", label_smoothing)
    x, goal, *_ = present(input, target, weight)
    axis, factors = _class_axis_and_factors(x, weight, "cross_entropy")
    logs = log_softmax(widened(x), axis)
    if goal.shape == x.shape and kind(goal.dtype) == "f":
        chances = goal.to(dtype=logs.dtype)
        if label_smoothing:
            chances = chances * (1 - label_smoothing) + label_smoothing / x.shape[axis]
        loss = _reduce(-(_weighted(logs, factors) * chances).sum(axis), reduction)
    else:
        loss = _class_loss(
            logs, goal, axis, factors, ignore_index, reduction, label_smoothing, "cross_entropy"
        )
    return loss.to(dtype=floating(x.dtype))


def nll_loss(
    input: TensorLike,
    target: TensorLike,
    weight: TensorLike | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Tensor:
    """Like `cross_entropy` with class indices, but `input` holds logarithms of probabilities."""
    x, goal, *_ = present(input, target, weight)
    axis, factors = _class_axis_and_factors(x, weight, "nll_loss")
    loss = _class_loss(widened(x), goal, axis, factors, ignore_index, reduction, 0.0, "nll_loss")
    return loss.to(dtype=floating(x.dtype))


def mse_loss(input: TensorLike, target: TensorLike, *, reduction: str = "mean") -> Tensor:
    """Return the squared differences, or by default their mean.

    Args:
        input, target: Tensors of one shape, which are not broadcast.
        reduction: "mean", "sum", or "none" for each loss by itself.

    Example:
        >>> F.mse_loss([1.0, 2.0], [1.0, 5.0]).item()
        4.5
    """
    x, goal = as_tensors(input, target)
    if x.shape != goal.shape:
        raise ShapeError(
            f"mse_loss: input has shape {x.shape}, but target has {goal.shape}.\n"
            "If they are meant to broadcast, use sw.broadcast_to."
        )
    loss = _reduce(square(widened(x) - goal), reduction)
    return loss.to(dtype=floating(promote(x.dtype, goal.dtype)))


def _class_axis_and_factors(
    x: Tensor, weight: TensorLike | None, operation: str
) -> tuple[int, Tensor | None]:
    axis = 0 if x.ndim == 1 else 1
    if x.ndim == 0 or x.shape[axis] == 0:
        raise ShapeError(f"{operation}: input must be (C) or (N, C, ...), not {x.shape}.")
    if weight is None:
        return axis, None
    factors = as_tensors(weight, x)[0]
    if factors.shape != (x.shape[axis],):
        raise ShapeError(
            f"{operation}: weight must have shape {(x.shape[axis],)}, not {factors.shape}."
        )
    return axis, factors


def _class_loss(
    logs: Tensor,
    target: Tensor,
    axis: int,
    factors: Tensor | None,
    ignore_index: int,
    reduction: str,
    smoothing: float,
    operation: str,
) -> Tensor:
    count, shape = logs.shape[axis], (*logs.shape[:axis], *logs.shape[axis + 1 :])
    if target.shape != shape:
        raise ShapeError(
            f"{operation}: input of shape {logs.shape} needs class indices of shape {shape}, "
            f"not {target._form}."
        )
    ignored = as_integer(ignore_index, "ignore_index")
    classes = checked_indices(target, count, operation, "class", ignored)
    counted = classes != ignored
    # A mask in place of a gather: it fuses, and its gradient needs no scattering.
    chosen = expand_dims(classes, axis) == _per_class(arange(count, device=logs.device), logs)
    terms = _weighted(logs, factors)
    picked = where(chosen, terms, 0).sum(axis)
    if smoothing:
        picked = picked * (1 - smoothing) + terms.sum(axis) * (smoothing / count)
    losses = where(counted, -picked, 0)
    if reduction != "mean":
        return _reduce(losses, reduction)
    if factors is None:
        return losses.sum() / counted.sum()
    shares = take(widened(factors), where(counted, classes, 0), axis=0)
    return losses.sum() / where(counted, shares, 0).sum()


def _per_class(values: Tensor, logs: Tensor) -> Tensor:
    return values.reshape((len(values), *(1,) * (logs.ndim - 2)))


def _weighted(logs: Tensor, factors: Tensor | None) -> Tensor:
    return logs if factors is None else logs * _per_class(factors, logs)


def _reduce(losses: Tensor, reduction: str) -> Tensor:
    check_choice("reduction", reduction, ("mean", "sum", "none"))
    if reduction == "none":
        return losses
    return losses.mean() if reduction == "mean" else losses.sum()
