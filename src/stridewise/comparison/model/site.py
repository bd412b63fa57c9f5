"""`Site`: one node with the values that it was handed, where mistakes are tried."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from stridewise.comparison.model.network import Run
from stridewise.core.dtypes import NDArray
from stridewise.core.errors import Error
from stridewise.onnx.graph import Node
from stridewise.onnx.registry import RULES

# What a mistake raises if it does not fit its node, or the nodes after it.
UNFIT = (Error, ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


class Mistake(NamedTuple):
    """A cause by its public name, what a port would have done, and the value that it would get."""

    cause: str
    said: str
    result: Callable[[], NDArray]


Mistakes = Iterator[Mistake]


@dataclass(frozen=True)
class Site:
    """A node within a run. Its methods give the node's first output, had something been changed."""

    run: Run
    node: Node

    @property
    def operator(self) -> str:
        """The node's."""
        return self.node.operator

    @property
    def output(self) -> Any:
        """The right result."""
        return self.run.computed(self.node.outputs[0])

    def __getitem__(self, position: int) -> Any:
        """Return an input, or None if it is left out."""
        inputs = self.node.inputs
        return self.run[inputs[position]] if position < len(inputs) and inputs[position] else None

    def varies(self, position: int) -> bool:
        """Whether an input depends on the model's inputs, as weights and scales do not."""
        return self.node.inputs[position] in self.run.network.varying

    def before(self, position: int) -> "Site | None":
        """Return the node that writes an input, unless that is dumped or stored."""
        name = self.node.inputs[position]
        writer = None if name in self.run.given else self.run.network.writer.get(name)
        return Site(self.run, writer) if writer else None

    def having(self, inputs: Mapping[int, NDArray] | None = None, **attributes: Any) -> NDArray:
        """Return the result with other inputs, by position, or with other attributes."""
        names = list(self.node.inputs)
        read = {name: self.run[name] for name in self.node.reads}
        for position, value in (inputs or {}).items():
            names[position] = f"\0{position}"
            read[names[position]] = value
        node = replace(self.node, inputs=names, attributes=self.node.attributes | attributes)
        result: NDArray = self.run.network.apply(node, read)[node.outputs[0]]
        return result

    def as_operator(self, operator: str, **options: Any) -> NDArray:
        """Return the result of another operator, with those of the attributes that it has."""
        rule = max(RULES["", operator], key=lambda rule: rule.since)
        kept = {
            key: x for key, x in self.node.attributes.items() if key in rule.signature.parameters
        }
        counted = {"output_count": 1} if rule.counts_outputs else {}
        node = replace(
            self.node, rule=rule, outputs=self.node.outputs[:1], attributes=kept | counted
        )
        return Site(self.run, node).having(**options)

    def changing(self, position: int, how: Callable[[Any], Any]) -> Callable[[], NDArray]:
        """Return what computes the result after a change to one input, which keeps its dtype."""
        x = self[position]
        return lambda: self.having({position: np.asarray(how(x), x.dtype)})

    def setting(self, **attributes: Any) -> Callable[[], NDArray]:
        """Return what computes the result with other attributes."""
        return lambda: self.having(**attributes)

    def attribute(self, name: str) -> Any:
        """Return an attribute, or its default."""
        return self.node.attributes.get(name, self.node.rule.signature.parameters[name].default)

    def takes(self, name: str) -> bool:
        """Whether the operator has an attribute or an input of this name."""
        return name in self.node.rule.signature.parameters

    def input_named(self, *names: str) -> int | None:
        """Return the position of the first of these inputs that the node is given."""
        known = zip(self.node.rule.input_names, self.node.inputs, strict=False)
        return next((at for at, (key, name) in enumerate(known) if name and key in names), None)
