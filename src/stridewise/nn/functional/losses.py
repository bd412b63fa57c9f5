"""Loss functions. They compute in float32 at least, and round once."""

from stridewise.core.dtypes import arithmetic_dtype, kind
from stridewise.core.errors import ArgumentError, ShapeError
from stridewise.core.promotion import floating, promote
from stridewise.core.shapes import as_integer, broadcast_shapes
from stridewise.nn.functional.activations import log_softmax
from stridewise.nn.functional.arguments import (
    as_option,
    check_choice,
    check_fraction,
    present,
    together,
    widened,
)
from stridewise.ops.checked import checked_indices
from stridewise.ops.creation import arange
from stridewise.ops.elementwise import square
from stridewise.ops.indexing import take
from stridewise.ops.manipulation import expand_dims
from stridewise.ops.searching import where
from stridewise.tensors.coercion import TensorLike, as_tensors
from stridewise.tensors.dispatch import apply
from stridewise.tensors.primitives.class_loss import MOST_CLASSES, ClassLoss
from stridewise.tensors.primitives.losses import binary_entropy, smooth_l1
from stridewise.tensors.replay import replayed
from stridewise.tensors.tensor import Tensor


@replayed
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


@replayed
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


@replayed
def mse_loss(input: TensorLike, target: TensorLike, *, reduction: str = "mean") -> Tensor:
    """Return the squared differences, or by default their mean.

    Args:
        input, target: Tensors of one shape, which are not broadcast.
        reduction: "mean", "sum", or "none" for each loss by itself.

    Example:
        >>> F.mse_loss([1.0, 2.0], [1.0, 5.0]).item()
        4.5
    """
    x, goal = _of_one_shape(input, target, "mse_loss")
    loss = _reduce(square(widened(x) - goal), reduction)
    return loss.to(dtype=floating(promote(x.dtype, goal.dtype)))


@replayed
def l1_loss(input: TensorLike, target: TensorLike, *, reduction: str = "mean") -> Tensor:
    """Return the absolute differences, or by default their mean.

    Args:
        input, target: Tensors of one shape, which are not broadcast.
        reduction: "mean", "sum", or "none" for each loss by itself.

    Example:
        >>> F.l1_loss([1.0, 2.0], [1.0, 5.0]).item()
        1.5
    """
    return _distance(input, target, reduction, 0.0, "l1_loss")


@replayed
def smooth_l1_loss(
    input: TensorLike, target: TensorLike, *, reduction: str = "mean", beta: float = 1.0
) -> Tensor:
    """Like `l1_loss`, but a difference `d` costs `d * d / (2 * beta)`, or else `abs(d) - beta / 2`.

    Args:
        input, target: Tensors of one shape, which are not broadcast.
        reduction: "mean", "sum", or "none" for each loss by itself.
        beta: The difference below which the loss is quadratic.

    Example:
        >>> F.smooth_l1_loss([0.5, 3.0], [0.0, 0.0], reduction="none").tolist()
        [0.125, 2.5]
    """
    if not beta >= 0:
        raise ArgumentError(f"smooth_l1_loss: beta must be 0 or more, not {beta}.")
    return _distance(input, target, reduction, beta, "smooth_l1_loss")


def _distance(
    input: TensorLike, target: TensorLike, reduction: str, beta: float, operation: str
) -> Tensor:
    x, goal = _of_one_shape(input, target, operation)
    dtype = floating(promote(x.dtype, goal.dtype))
    x, goal = (side.to(dtype=arithmetic_dtype(dtype)) for side in (x, goal))
    each = apply(smooth_l1, x, goal, as_option(f"{operation}: beta", beta, x))
    return _reduce(each, reduction).to(dtype=dtype)


@replayed
def binary_cross_entropy_with_logits(
    input: TensorLike,
    target: TensorLike,
    weight: TensorLike | None = None,
    *,
    reduction: str = "mean",
    pos_weight: TensorLike | None = None,
) -> Tensor:
    """Return the loss of independent logits against the probabilities of "yes".

    Args:
        input, target: Logits, and numbers from 0 to 1 in the same shape.
        weight: Factors of the losses, which broadcast to that shape.
        reduction: "mean", "sum", or "none" for each loss by itself.
        pos_weight: Likewise, factors of only the part that "yes" contributes.

    Example:
        >>> round(F.binary_cross_entropy_with_logits([0.0, 0.0], [1.0, 0.0]).item(), 3)  # log 2
        0.693
    """
    operation = binary_entropy.name
    x, goal, factors, of_yes = together(input, target, weight, pos_weight)
    _of_one_shape(x, goal, operation)
    for name, given in [("weight", factors), ("pos_weight", of_yes)]:
        if given is not None and broadcast_shapes(given.shape, x.shape) != x.shape:
            raise ShapeError(f"{operation}: {name} {given.shape} does not broadcast to {x.shape}.")
    of_yes = as_option("pos_weight", 1.0, x) if of_yes is None else of_yes
    each = apply(binary_entropy, widened(x), goal, of_yes)
    loss = _reduce(each if factors is None else each * factors, reduction)
    return loss.to(dtype=floating(x.dtype))


def _of_one_shape(input: TensorLike, target: TensorLike, operation: str) -> tuple[Tensor, Tensor]:
    x, goal = as_tensors(input, target)
    if x.shape != goal.shape:
        raise ShapeError(
            f"{operation}: input has shape {x.shape}, but target has {goal.shape}.\n"
            "If they are meant to broadcast, use sw.broadcast_to."
        )
    return x, goal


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
    is_usual = factors is None and not smoothing and reduction in ("mean", "sum")
    if is_usual and logs.size and max(count, abs(ignored)) < MOST_CLASSES:
        return apply(
            ClassLoss(axis, ignored, reduction == "mean"), logs, expand_dims(classes, axis)
        )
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
