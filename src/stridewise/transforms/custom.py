"""Giving a function one's own gradient."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from stridewise.core.errors import GradientError
from stridewise.tensors import tape
from stridewise.tensors.coercion import as_tensor
from stridewise.tensors.differentiable import check_differentiable
from stridewise.tensors.graph import Backward, Node, Saved
from stridewise.tensors.modes import set_recording
from stridewise.tensors.tensor import Tensor
from stridewise.transforms import trees


def custom_gradient(
    rule: Callable[..., Any],
) -> Callable[[Callable[..., Tensor]], Callable[..., Tensor]]:
    """Return a decorator that gives a function of one result the gradient `rule`.

    `rule(grad, out, *args, **kwargs)` returns the gradient of the only positional argument, or a
    tuple with one for each, None where there is none. Nothing inside the function is recorded, so
    pass it every tensor that needs a gradient as a positional argument. A rule written in tensor
    operations can be differentiated again.
    """

    def decorate(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
        name = getattr(function, "__name__", "a function")

        @wraps(function)
        def recorded(*args: Any, **kwargs: Any) -> Tensor:
            nested, _ = trees.flatten([[x for x in args if not isinstance(x, Tensor)], kwargs])
            hidden = [x for x in nested if isinstance(x, Tensor)]
            if tape.is_recorded(*hidden):
                raise GradientError(
                    f"{name}: tensors that require gradients must be positional arguments."
                )
            tensors = {i: x for i, x in enumerate(args) if isinstance(x, Tensor)}
            if not tape.is_recorded(*tensors.values()):
                with set_recording(False):
                    return as_tensor(function(*args, **kwargs))
            parents = [tape.node_of(x) if isinstance(x, Tensor) else None for x in args]
            saved = {i: Saved.of(x) for i, x in tensors.items()}
            saved |= {-2 - i: Saved.of(x) for i, x in enumerate(hidden)}
            with set_recording(False):
                out = as_tensor(function(*args, **kwargs)).detach()
            check_differentiable(out)
            others = [None if i in tensors else x for i, x in enumerate(args)]
            node = Node(name, out._form, parents, _backward(rule, others, kwargs))
            node.saved = {**saved, -1: Saved.of(out)}
            tape.attach(out, node)
            return out

        return recorded

    return decorate


def _backward(rule: Callable[..., Any], others: Sequence[Any], kwargs: dict[str, Any]) -> Backward:
    def backward(node: Node, grad: Tensor, wanted: Sequence[bool]) -> list[Tensor | None]:
        for position in node.saved:
            node.restore(position)  # raises if it has been written to
        args = [node.restore(i) if i in node.saved else x for i, x in enumerate(others)]
        # The rule gets a copy, since other nodes may share `grad` and it may write in place.
        given = rule(grad.copy(), node.restore(-1), *args, **kwargs)
        shares = list(given) if isinstance(given, (tuple, list)) else [given]
        if len(shares) != len(args):
            raise GradientError(
                f"the rule of {node.name} gave {len(shares)} gradients for {len(args)} arguments."
            )
        for share, parent in zip(shares, node.parents, strict=True):
            if parent and share is not None and as_tensor(share).shape != parent.form.shape:
                raise GradientError(
                    f"the rule of {node.name} gave {as_tensor(share)._form} for {parent.form}."
                )
        return [None if share is None else as_tensor(share) for share in shares]

    return backward
