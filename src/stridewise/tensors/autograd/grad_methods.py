"""What `Tensor` offers of gradients: `requires_grad`, `grad`, `backward` and their kin."""

from __future__ import annotations

from typing import Any

import stridewise as sw
from stridewise.backends.memos import drop_memos
from stridewise.core.dtypes import is_float8, kind
from stridewise.core.errors import DTypeError, GradientError, ShapeError
from stridewise.tensors.autograd import tape
from stridewise.tensors.autograd.backward import accumulate
from stridewise.tensors.autograd.nodes import Node
from stridewise.tensors.coercion import as_tensor
from stridewise.tensors.making import base_of
from stridewise.tensors.modes import interceptors


def check_differentiable(x: sw.Tensor) -> None:
    """Refuse a tensor that is not of a real floating-point dtype."""
    if kind(dtype := x._form.dtype) != "f" or is_float8(dtype):
        raise DTypeError(f"only real floating-point tensors have gradients, not {x._form}.")


def set_requires_grad(x: sw.Tensor, wanted: bool) -> None:
    """Make `x` a leaf, or make a leaf a constant."""
    if wanted and not x.requires_grad:
        check_differentiable(x)
        x._node = None
        tape.attach(x, Node("a leaf", x._form), follows_writes=True)
    elif not wanted and x.requires_grad:
        if not x.is_leaf:
            raise GradientError(
                f"{x._form} was computed from tensors that require gradients.\nUse x.detach()."
            )
        x._node = None
        drop_memos()


def is_leaf(x: sw.Tensor) -> bool:
    """Whether `x` was not computed from tensors that require gradients."""
    base = base_of(x)
    return base._node is None or (base is x and base._node.backward is None)


def set_grad(x: sw.Tensor, grad: Any) -> None:
    """Replace the gradient of `x`, or clear it with None."""
    if grad is None:
        if x._node is not None:
            x._node.grad = None
        return
    node, given = _node(x, "grad"), as_tensor(grad, x.dtype)
    if given.shape != x.shape:
        raise ShapeError(f"the gradient of {x._form} cannot be {given._form}.")
    given = given.detach() if given.requires_grad else given
    node.grad = given.to(x.device, dtype=x.dtype, layout=x.layout, copy=not given.writable)
    node.keeps_grad = True


def retain_grad(x: sw.Tensor) -> None:
    """Have backward passes fill `x.grad`, though `x` is no leaf."""
    check_differentiable(x)
    _node(x, "retain_grad").keeps_grad = True


def backward(x: sw.Tensor, gradient: Any, retain_graph: bool) -> None:
    """Accumulate the gradients of `x`, weighted by `gradient`."""
    node = _node(x, "backward")
    check_differentiable(x)
    if gradient is None and x.size != 1:
        raise GradientError(
            f"backward needs one number, not {x._form}.\n"
            "Reduce it, or pass a gradient of its shape."
        )
    seed = sw.ones_like(x.detach()) if gradient is None else as_tensor(gradient, x.dtype)
    if gradient is not None and _may_be_a_grad(seed):
        seed = seed.detach().copy()
    if seed.shape != x.shape:
        raise ShapeError(f"backward: the gradient of {x._form} cannot be {seed._form}.")
    accumulate(node, seed, retain_graph)


def _may_be_a_grad(x: sw.Tensor) -> bool:
    """Whether a backward pass might add to its memory, now or when a trace is replayed."""
    return x._buffer.accumulates or x._buffer.shared or bool(interceptors)


def _node(x: sw.Tensor, operation: str) -> Node:
    node = tape.node_of(x)
    if node is None:
        raise GradientError(
            f"{operation}: {x._form} does not require gradients.\n"
            "Set requires_grad on what it is computed from, and compute it outside no_grad."
        )
    return node
