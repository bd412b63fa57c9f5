"""Replacing calls of functions by their bodies, which `onnx` does once the limits are checked."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any

import onnx
import onnx.inliner

from stridewise.core.errors import UnsupportedError
from stridewise.io.input_file import library_errors
from stridewise.onnx.registry import find_rule

MOST_NODES = 1_000_000  # after inlining: a small file of nested calls can stand for billions
DEEPEST_NESTING = 32  # of bodies and calls


def opsets_of(model: Any) -> dict[str, int]:
    """Return the version of each domain, with "" for the standard one."""
    return {domain_of(x): x.version for x in model.opset_import}


def domain_of(proto: Any) -> str:
    """Return the domain of a node or an import."""
    return "" if proto.domain == "ai.onnx" else str(proto.domain)


def inline_functions(model: Any) -> Any:
    """Return a model without local functions, or composite operators that have no rule."""
    _check_size(model)
    if model.functions:
        with library_errors("its functions cannot be inlined"):
            model = onnx.inliner.inline_local_functions(model, convert_version=True)
    tried = set[tuple[str, str]]()
    while composites := _composites(model) - tried:  # a body may have more of them
        tried |= composites
        # Some bodies depend on their inputs' types. Without those the node stays, to be refused.
        with suppress(RuntimeError, onnx.shape_inference.InferenceError):
            model = onnx.inliner.inline_selected_functions(
                onnx.shape_inference.infer_shapes(model),
                sorted(tried),
                inline_schema_functions=True,
            )
    return model


def has_body(domain: str, name: str, opset: int) -> bool:
    """Whether the standard defines an operator in terms of others."""
    if not onnx.defs.has(name, opset, domain):
        return False
    schema = onnx.defs.get_schema(name, opset, domain)
    return bool(schema.has_function or schema.has_context_dependent_function)


def _composites(model: Any) -> set[tuple[str, str]]:
    opsets = opsets_of(model)
    used = {(domain_of(node), node.op_type) for node in _with_nested(model.graph.node)}
    versioned = ((domain, name, opsets.get(domain, 0)) for domain, name in used)
    return {key[:2] for key in versioned if not find_rule(*key) and has_body(*key)}


def _bodies(node: Any) -> list[Any]:
    return [x.g for x in node.attribute if x.type == onnx.AttributeProto.GRAPH]


def _with_nested(nodes: Iterable[Any]) -> Iterator[Any]:
    for node in nodes:
        yield node
        for body in _bodies(node):
            yield from _with_nested(body.node)


def _check_size(model: Any) -> None:
    functions = {(x.domain, x.name, x.overload): x for x in model.functions}

    @cache
    def called(key: tuple[str, str, str], depth: int) -> int:
        return count(functions[key].node, depth) if key in functions else 1

    def count(nodes: Iterable[Any], depth: int) -> int:
        if depth > DEEPEST_NESTING:
            raise UnsupportedError(f"its bodies and calls nest more than {DEEPEST_NESTING} deep.")
        return sum(
            called((node.domain, node.op_type, node.overload), depth + 1)
            + sum(count(body.node, depth + 1) for body in _bodies(node))
            for node in nodes
        )

    if (total := count(model.graph.node, 0)) > MOST_NODES:
        raise UnsupportedError(f"it has {total:,} nodes once inlined; the limit is {MOST_NODES:,}.")
