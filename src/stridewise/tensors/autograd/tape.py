"""Recording operations for their gradients.

A view's node is tied to the node that its base had, and is made anew once the base has another. So
a recorded write rebinds only the base, and every view of it follows. Any write that is not recorded
leaves the base's node behind its buffer's version, which is an error at the next use.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from stridewise.backends.memos import drop_memos
from stridewise.core.dtypes import kind
from stridewise.core.errors import GradientError
from stridewise.tensors.autograd.nodes import Node
from stridewise.tensors.autograd.regions import Region, nothing_remains
from stridewise.tensors.autograd.saved import Saved
from stridewise.tensors.calls import Call
from stridewise.tensors.making import base_of
from stridewise.tensors.modes import modes
from stridewise.tensors.primitive import Routing, Rule, parameter_names
from stridewise.tensors.replay import replayed

if TYPE_CHECKING:
    from stridewise.tensors.tensor import Tensor

# From an input that a gradient rule reads, the tensor to save for it.
Keep: TypeAlias = Callable[["Tensor"], "Tensor"]


def node_of(x: Tensor) -> Node | None:
    """Return the node for the present value of `x`, or None if it needs no gradient."""
    base = x if x._base is None else base_of(x)
    basis = base._node
    if basis is None:
        return None
    if basis.version is not None and basis.version != x._buffer.version:
        raise GradientError(
            f"{x._form}, from {basis.name}, was overwritten behind the gradient's back: under "
            "no_grad, or through a detached alias.\nWrite to a copy, or go on with x.detach()."
        )
    if base is not x and (x._node is None or x._node.basis is not basis):
        rule = Region.of(x, base).read_backward
        _rebind(x, Node("a view", x._form, [basis], rule, Routing.LINEAR), basis)
    return x._node


def is_recorded(*tensors: Tensor) -> bool:
    """Whether an operation on these tensors would now be recorded."""
    for x in tensors:
        if x._buffer.tracked and base_of(x)._node:
            return modes.recording
    return False


def attach(x: Tensor, node: Node, *, follows_writes: bool = False) -> None:
    """Make `x` a base with this node. Unless it `follows_writes`, a later write makes it stale."""
    x._base, x._buffer.tracked = None, True
    _rebind(x, node, None)
    if x._buffer.relied_on:
        drop_memos()
    if not follows_writes:
        node.version = x._buffer.version
        x._buffer.watch()


def _rebind(x: Tensor, node: Node, basis: Node | None) -> None:
    if x._node is not None and x._node.backward is not None:
        node.keeps_grad |= x._node.keeps_grad
    x._node, node.basis = node, basis


def record(call: Call, inputs: Sequence[Tensor], result: Tensor) -> None:
    """Give a new result its node, if it needs one."""
    if not modes.recording:
        if call.shift is not None and base_of(result)._node is not None:
            result._base = None  # a view made under no_grad is detached
        return
    if kind(call.result.dtype) not in "fc":
        return
    rules = call.gradient_rules or _rules_of(call)
    if call.shift is not None and not rules.exist:
        return  # `node_of` will know this view by its region
    node, saves_result = _new_node(call, rules, inputs)
    if node is None:
        return
    if call.shift is None:
        attach(result, node)
    else:
        _rebind(result, node, base_of(result)._node)
    if saves_result:
        node.saved[-1] = Saved(result)


def record_write(
    call: Call, inputs: Sequence[Tensor], out: Tensor, write: Callable[[], None], keep: Keep
) -> None:
    """Do a write of the call's result into `out`, and rebind the base of `out` to the outcome."""
    base = base_of(out)
    before = node_of(base)
    if before is not None and before.backward in (None, pass_on):
        raise GradientError(
            f"{call.primitive.name}: cannot write to {base._form}, a leaf that requires gradients."
            "\nWrite under `with sw.no_grad():`, or to a copy."
        )
    if kind(out.dtype) not in "fc":
        write()
        return
    value, saves_result = _new_node(call, _rules_of(call), inputs, keep)
    write()
    if value is not None:
        value.form = out._form
        if saves_result:
            value.saved[-1] = Saved(out)
    if base is not out:
        rule = Region.of(out, base).write_backward
        value = Node("a write", base._form, [before, value], rule, Routing.LINEAR)
    attach(base, value or Node("a write", out._form, [before], nothing_remains, Routing.LINEAR))


def pass_on(node: Node, grad: Tensor, wanted: Sequence[bool]) -> list[Tensor]:
    """The rule of a node that stands for an argument of `sw.grad`, which counts as a leaf."""
    return [grad]


def _new_node(
    call: Call, rules: _Rules, inputs: Sequence[Tensor], keep: Keep | None = None
) -> tuple[Node | None, bool]:
    """Return the node, if an input has one, and whether its rules need the result too."""
    parents = [*map(node_of, inputs)]
    if not any(parents):
        return None, False
    node = Node(call.primitive.name, call.result, parents, rules.backward, call.primitive.routing)
    positions, saves_result = rules.reads(parents)
    for i in positions:
        node.saved[i] = Saved(keep(inputs[i]) if keep else inputs[i])
    return node, saves_result


def _rules_of(call: Call) -> _Rules:
    if call.gradient_rules is None:
        call.gradient_rules = _Rules(call)
    rules: _Rules = call.gradient_rules
    return rules


class _Rules:
    """A call's gradient rules, each with the positions of the tensors that it reads."""

    def __init__(self, call: Call) -> None:
        given = call.primitive.gradients(*call.inputs)
        self.exist, self._joint = given is not None, callable(given)
        self._reads: dict[tuple[bool, ...], tuple[set[int], bool]] = {}
        self._names, self._count = call.primitive.input_names(), len(call.inputs)
        rules = [given] if callable(given) else given or []
        # A view's rule mostly makes a view too, and then there is nothing to replay.
        self._rules = [
            (rule if call.shift is not None else replayed(rule), self._positions(rule))
            if rule
            else (None, [])
            for rule in rules
        ]

    def _positions(self, rule: Rule) -> list[int]:
        (_, *names), takes_the_rest = parameter_names(rule)
        named = [-1 if name == "out" else self._names.index(name) for name in names]
        return named + list(range(len(self._names), self._count)) * takes_the_rest

    def reads(self, parents: Sequence[Node | None]) -> tuple[set[int], bool]:
        """Return which inputs to save, given which have nodes, and whether to save the result."""
        needs = (*map(bool, parents),)
        if needs not in self._reads:
            pairs = zip(self._rules, needs, strict=False)
            read = {i for (_, positions), need in pairs if need or self._joint for i in positions}
            self._reads[needs] = read - {-1}, -1 in read
        return self._reads[needs]

    def backward(self, node: Node, grad: Tensor, wanted: Sequence[bool]) -> list[Tensor | None]:
        """Run the rules of the inputs that want a gradient."""
        if not self.exist:
            raise GradientError(f"{node.name} has no gradient for a result of {node.form}.")
        results: list[Any] = []
        for (rule, positions), wants in zip(self._rules, wanted, strict=False):
            if rule and (wants or self._joint):
                results.append(rule(grad, *map(node.restore, positions)))
            else:
                results.append(None)
        return list(results[0] or ()) if self._joint else results
