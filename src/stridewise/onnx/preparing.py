"""Taking the work on weights out of the nodes that have some, so that it is done only once."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from stridewise.onnx.graph import Node
from stridewise.onnx.registry import Rule


def split_preparations(nodes: Sequence[Node]) -> Iterator[Node]:
    """Yield the nodes, each after one for its rule's `Preparation`, if it has that."""
    for node in nodes:
        if (preparation := node.rule.preparation) is None or not node.outputs:
            yield node
            continue
        rule, name = Rule(preparation.function), f"{node.outputs[0]}\0weight"
        taken = [node.inputs[at] if at < len(node.inputs) else "" for at in preparation.inputs]
        options = {key: x for key, x in node.attributes.items() if key in rule.signature.parameters}
        yield Node(node.name or node.outputs[0], node.operator, rule, taken, [name], options)
        left = ["" if at in preparation.inputs else x for at, x in enumerate(node.inputs)]
        left[preparation.inputs[0]] = name
        yield replace(node, inputs=left)
