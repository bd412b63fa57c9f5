"""Gradients as functions, and the switches of the tape."""

from collections.abc import Callable, Collection, Sequence
from functools import wraps
from typing import Any

from stridewise.core.errors import ArgumentError, GradientError
from stridewise.core.shapes import as_integers
from stridewise.ops.creation import ones_like, zeros_like
from stridewise.tensors.autograd import tape
from stridewise.tensors.autograd.backward import propagate
from stridewise.tensors.autograd.grad_methods import check_differentiable
from stridewise.tensors.autograd.nodes import Node, was_released
from stridewise.tensors.coercion import as_tensor
from stridewise.tensors.modes import modes, set_recording
from stridewise.tensors.primitive import Routing
from stridewise.tensors.tensor import Tensor
from stridewise.transforms import trees


def no_grad() -> Any:
    """Return a context, or a decorator, in which this thread records nothing for gradients.

    Example:
        >>> weight = sw.nn.Parameter([1.0])
        >>> with sw.no_grad():
        ...     weight -= 0.25
        ...     print(weight.item(), (weight * 2).requires_grad)
        0.75 False
    """
    return set_recording(False)


def enable_grad() -> Any:
    """Return a context, or a decorator, that undoes an enclosing `no_grad`."""
    return set_recording(True)


def grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., Any]:
    """Return a function that gives the gradient of `function`, as `value_and_grad` describes.

    Args:
        function: One that returns a tensor of one element.
        argnums: The position of the argument to differentiate by, or several for a tuple of
            gradients.
        has_aux: Whether `function` returns (number, extra). The result is then (gradient, extra).

    Example:
        >>> slope = sw.grad(lambda x: (x * x).sum())
        >>> slope(sw.asarray([1.0, 3.0])).tolist()
        [2.0, 6.0]
    """
    both = value_and_grad(function, argnums, has_aux=has_aux)

    @wraps(function)
    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, gradients = both(*args, **kwargs)
        return (gradients, value[1]) if has_aux else gradients

    return gradient


def value_and_grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., Any]:
    """Return a function that gives the one number that `function` does, and its gradient.

    Arguments may be nested lists, tuples and dicts of tensors, and gradients are nested alike. No
    `.grad` is touched. The result can be differentiated again if it depends on anything that
    requires gradients.

    Args:
        function: One that returns a tensor of one element.
        argnums: The position of the argument to differentiate by, or several for a tuple of
            gradients.
        has_aux: Whether `function` returns (number, extra). That pair is then the value.

    Example:
        >>> def loss(weights, x):
        ...     return (weights["w"] * x).sum()
        >>> value, gradients = sw.value_and_grad(loss)({"w": sw.ones(2)}, sw.asarray([3.0, 4.0]))
        >>> value.item(), gradients["w"].tolist()
        (7.0, [3.0, 4.0])
    """
    positions = as_integers(argnums, "argnums")

    @wraps(function)
    def value_and_gradient(*args: Any, **kwargs: Any) -> Any:
        if not all(-len(args) <= i < len(args) for i in positions) or len(
            {i % len(args) for i in positions}
        ) < len(positions):
            raise ArgumentError(
                f"argnums {argnums} must be distinct positions of {len(args)} arguments."
            )
        leaves, structure = trees.flatten(tuple(args[i] for i in positions))
        inputs = [_Input(leaf) for leaf in leaves]
        arguments = list(args)
        for i, argument in zip(
            positions, trees.unflatten(structure, (x.alias for x in inputs)), strict=True
        ):
            arguments[i] = argument
        with set_recording(True):
            value = function(*arguments, **kwargs)
        number = _the_number(value, has_aux)
        found, stays_recorded = _differentiate(number, value, inputs)
        if not stays_recorded:
            parts, shape = trees.flatten(value)
            value = trees.unflatten(
                shape, (part.detach() if isinstance(part, Tensor) else part for part in parts)
            )
        gradients = trees.unflatten(structure, found)
        return value, gradients if isinstance(argnums, Sequence) else gradients[0]

    return value_and_gradient


class _Input:
    """An argument's stand-in: the same memory, with a node at which the gradient is collected."""

    def __init__(self, leaf: Any) -> None:
        given = as_tensor(leaf)
        check_differentiable(given)
        self.outer = tape.node_of(given) if modes.recording else None
        self.alias = given.detach()
        passes_on = None if self.outer is None else tape.pass_on
        self.node = Node(
            "an argument",
            given._form,
            [self.outer],
            passes_on,
            Routing.ELEMENTWISE if passes_on else None,
        )
        self.node.keeps_grad = False
        tape.attach(self.alias, self.node)


def _the_number(value: Any, has_aux: bool) -> Tensor:
    if has_aux and not (isinstance(value, (tuple, list)) and len(value) == 2):
        raise GradientError(
            f"with has_aux the function must return a pair, not a {type(value).__name__}."
        )
    number = value[0] if has_aux else value
    if not isinstance(number, Tensor) or number.size != 1:
        given = number._form if isinstance(number, Tensor) else f"a {type(number).__name__}"
        raise GradientError(f"the function must return a tensor of one number, not {given}.")
    check_differentiable(number)
    return number


def _differentiate(
    number: Tensor, value: Any, inputs: Sequence[_Input]
) -> tuple[list[Tensor], bool]:
    """Return the gradients, and whether they were recorded to be differentiated in their turn."""
    start, targets = tape.node_of(number), {x.node for x in inputs}
    between, reaches_others = _nodes_between(
        [tape.node_of(x) for x in trees.flatten(value)[0] if isinstance(x, Tensor)], targets
    )
    recorded = modes.recording and (reaches_others or any(x.outer for x in inputs))
    totals: dict[Node, Tensor] = {}
    with set_recording(recorded):
        if start is not None and start in between:
            for node, flow in propagate(
                start, ones_like(number.detach()), between.__contains__, frees=not recorded
            ):
                if node in targets:
                    totals[node] = flow.gradient().to(layout=node.form.layout, copy=True)
        return [
            totals[x.node] if x.node in totals else zeros_like(x.alias) for x in inputs
        ], recorded


def _nodes_between(starts: list[Node | None], targets: Collection[Node]) -> tuple[set[Node], bool]:
    """Return the nodes from which a target is reached, and whether other leaves are reached."""
    oldest = min((node.birth for node in targets), default=0)
    seen, pending, reaches_others = set(), list(starts), False
    while pending:
        node = pending.pop()
        if node is None or node in seen:
            continue
        seen.add(node)
        if node not in targets:
            # A young leaf that keeps no gradient is an argument of an inner `grad` that has ended.
            if node.birth < oldest or (node.backward is None and node.keeps_grad):
                reaches_others = True
            else:
                pending += node.parents
    between = set(targets)
    for node in sorted(seen, key=lambda node: node.birth):
        # A node that was freed may have led to a target: keep it, so that it says so.
        if any(parent in between for parent in node.parents) or (
            was_released(node) and node.birth > oldest
        ):
            between.add(node)
    return between, reaches_others
