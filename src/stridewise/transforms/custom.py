"""Giving a function one's own gradient."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import numpy as np

from stridewise.core.errors import GradientError
from stridewise.tensors.autograd import tape
from stridewise.tensors.autograd.grad_methods import check_differentiable
from stridewise.tensors.autograd.nodes import Backward, Node, clock
from stridewise.tensors.autograd.saved import Saved
from stridewise.tensors.coercion import as_tensor, as_tensors
from stridewise.tensors.interop.numpy_fallback import is_plain_array
from stridewise.tensors.making import values_of
from stridewise.tensors.modes import is_tracing, modes
from stridewise.tensors.tensor import Tensor
from stridewise.transforms import trees


def custom_gradient(
    rule: Callable[..., Any],
) -> Callable[[Callable[..., Tensor]], Callable[..., Tensor]]:
    """Return a decorator that gives a function of one result the gradient `rule`.

    Every tensor that needs a gradient must be a positional argument: any other that the result
    depends on is a `GradientError`. A rule written in tensor operations can be differentiated
    again.

    Args:
        rule: Called as `rule(grad, out, *args, **kwargs)`. It returns the gradient of the only
            positional argument, or a tuple with one for each, None where there is none.

    Example:
        >>> @sw.custom_gradient(lambda grad, out, x: grad)
        ... def round_through(x):
        ...     return sw.round(x)
        >>> sw.grad(lambda x: 3 * round_through(x))(sw.asarray(0.4)).item()
        3.0
    """

    def decorate(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
        name = getattr(function, "__name__", "a function")

        @wraps(function)
        def recorded(*args: Any, **kwargs: Any) -> Tensor:
            if not modes.recording:
                return as_tensor(function(*args, **kwargs))
            tensors = {i: x for i, x in enumerate(args) if isinstance(x, Tensor)}
            others = [None if i in tensors else x for i, x in enumerate(args)]
            leaves, structure = trees.flatten((others, kwargs))
            if tape.is_recorded(*(x for x in leaves if isinstance(x, Tensor))):
                raise GradientError(
                    f"{name}: tensors that require gradients must be positional arguments."
                )
            parents = [tape.node_of(x) if isinstance(x, Tensor) else None for x in args]
            if not any(parents):
                return _result(name, function, args, kwargs, parents)
            # What is kept of the other arguments is numbered after the positional ones.
            tensors |= {i: as_tensor(x) for i, x in enumerate(leaves, len(args)) if _has_memory(x)}
            saved = {i: Saved(x) for i, x in tensors.items()}
            out = _result(name, function, args, kwargs, parents).detach()
            check_differentiable(out)
            backward = _backward(rule, len(args), leaves, structure)
            node = Node(name, out._form, [*parents, *[None] * len(leaves)], backward)
            node.saved = {**saved, -1: Saved(out)}
            tape.attach(out, node)
            return out

        return recorded

    return decorate


def _has_memory(value: Any) -> bool:
    return isinstance(value, Tensor) or (isinstance(value, np.ndarray) and is_plain_array(value))


def _result(
    name: str,
    function: Callable[..., Tensor],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    parents: Sequence[Node | None],
) -> Tensor:
    """Run the function on detached arguments, so that the tape shows what else it depends on."""
    start = next(clock)
    detached = [x.detach() if parent else x for x, parent in zip(args, parents, strict=True)]
    out = as_tensor(function(*detached, **kwargs))
    seen, pending = {None, *parents}, [tape.node_of(out)]
    while pending:
        node = pending.pop()
        if node is None or node in seen:
            continue
        if node.birth < start:
            raise GradientError(
                f"{name}: its result depends on {node.form}, which requires gradients but would "
                "get none.\nPass that as a positional argument, or detach() it."
            )
        seen.add(node)
        pending += node.parents
    return out.detach() if out.requires_grad else out


def _backward(
    rule: Callable[..., Any], count: int, leaves: Sequence[Any], structure: trees.Structure | None
) -> Backward:
    """Return the rule as a node's, for `count` positional arguments."""
    leaves = [None if isinstance(x, Tensor) else x for x in leaves]  # the node keeps those

    def restored(node: Node, position: int, given: Any) -> Any:
        if position not in node.saved:
            return given
        x = node.restore(position)
        if not isinstance(given, np.ndarray):
            return x
        return given if is_tracing() else values_of(x).copy()

    def backward(node: Node, grad: Tensor, wanted: Sequence[bool]) -> list[Tensor | None]:
        others, kwargs = trees.unflatten(
            structure, (restored(node, i, x) for i, x in enumerate(leaves, count))
        )
        args = [restored(node, i, x) for i, x in enumerate(others)]
        # The rule gets a copy, since other nodes may share `grad` and it may write in place.
        given = rule(grad.copy(), node.restore(-1), *args, **kwargs)
        shares = list(given) if isinstance(given, (tuple, list)) else [given]
        if len(shares) != count:
            raise GradientError(
                f"the rule of {node.name} gave {len(shares)} gradients for {count} arguments."
            )
        for position, parent in enumerate(node.parents[:count]):
            if parent and shares[position] is not None:
                (share,) = as_tensors(shares[position], beside=parent.form.dtype)
                if share.shape != parent.form.shape:
                    raise GradientError(
                        f"the rule of {node.name} gave {share._form} for {parent.form}."
                    )
                shares[position] = share
        return shares

    return backward
