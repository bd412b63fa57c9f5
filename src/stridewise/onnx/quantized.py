"""Finding integer arithmetic in a quantised graph.

A product of two dequantised tensors becomes one of their codes, even before it is compiled, so its
weights never exist as floats, and every call gives the same codes. Nor does a dequantised
matrix that meets floats.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Any

import stridewise as sw
from stridewise.core.dtypes import kind
from stridewise.onnx.graph import Graph, Node, leading_to
from stridewise.onnx.registry import Rule
from stridewise.onnx.requantizing import without_divisions
from stridewise.onnx.rules.integer_products import conv_integer, matmul_integer
from stridewise.onnx.rules.quantization import spread
from stridewise.tensors.dispatch import apply
from stridewise.tensors.primitives.arithmetic import multiply_add
from stridewise.tensors.primitives.integer_products import MOST_TERMS, MatMulByCodes, are_codes
from stridewise.tensors.tensor import Tensor

# Where an operator takes its weight's zero point, which it has less work without.
_ZERO_POINTS = {
    "ConvInteger": 3,
    "DequantizeLinear": 2,
    "DynamicQuantizeMatMul": 3,
    "MatMulInteger": 3,
    "MatMulIntegerToFloat": 5,
    "QGemm": 5,
    "QLinearConv": 5,
    "QLinearMatMul": 5,
}


def symmetric_zero_points(graph: Graph, values: Mapping[str, Tensor]) -> set[str]:
    """Return the names of the zero points that are 0 throughout."""
    names = {_zero_point(node) for node in graph.all_nodes()}
    return {name for name in names if _is_zero(values.get(name))}


def in_integers(
    nodes: Sequence[Node], kept: Collection[str], known: Mapping[str, Tensor]
) -> list[Node]:
    """Return nodes that compute the same `kept` values, with products of codes where they can."""
    sources: dict[str, Node] = {}
    result: list[Node] = []
    for node in without_divisions(nodes, known):
        if _is_zero(known.get(_zero_point(node))):
            at = _ZERO_POINTS[node.operator]
            node = replace(node, inputs=[*node.inputs[:at], "", *node.inputs[at + 1 :]])
        if node.operator == "DequantizeLinear" and not node.attributes.get("block_size"):
            sources[node.outputs[0]] = node
        elif node.operator in _PRODUCTS and all(name in sources for name in node.inputs[:2]):
            a, b = (sources[name] for name in node.inputs[:2])
            if _has_plain_codes(a, known) and "output_dtype" not in a.attributes | b.attributes:
                result += _of_codes(node, a, b)
                continue
        elif node.operator in ("Gemm", "MatMul") and node.inputs[1] in sources:
            node = _by_codes(node, sources[node.inputs[1]], known)
        result.append(node)
    return leading_to(result, kept)


def _zero_point(node: Node) -> str:
    at = _ZERO_POINTS.get(node.operator, len(node.inputs))
    return node.inputs[at] if at < len(node.inputs) else ""


def _is_zero(x: Tensor | None) -> bool:
    return x is not None and are_codes(x.dtype) and not x._array.any()


def _has_plain_codes(node: Node, known: Mapping[str, Tensor]) -> bool:
    """Whether a DequantizeLinear has one float32 scale, and codes that may be of 8 bits."""
    scale, zero = known.get(node.inputs[1]), known.get(_zero_point(node))
    is_plain = scale is None or (scale.size == 1 and scale.dtype == sw.float32)
    return is_plain and (zero is None or are_codes(zero.dtype))


def _of_codes(node: Node, a: Node, b: Node) -> tuple[Node, Node]:
    """Return a node for the scale of the sums, which is found only once, and one for the rest."""
    inputs = [name for x in (a, b) for name in (*x.inputs, "")[:3]]
    scales, inputs[4] = inputs[1::3], f"{node.outputs[0]}\0factor"
    options = {"axis": b.attributes.get("axis", 1), "options": node.attributes}
    factor = replace(b, rule=_FACTOR, inputs=scales, outputs=[inputs[4]], attributes={})
    return factor, replace(
        node,
        operator=f"quantised {node.operator}",
        rule=_PRODUCTS[node.operator],
        inputs=[*inputs, *node.inputs[2:]],
        attributes=options,
        spelled=[replace(a), replace(b), node],  # copies, since others may read the originals
    )


def _by_codes(node: Node, b: Node, known: Mapping[str, Tensor]) -> Node:
    """Return a product that takes its weight as codes, if a scale may go with each column."""
    scale, zero = known.get(b.inputs[1]), known.get(_zero_point(b))
    is_by_column = b.attributes.get("axis", 1) % 2 != node.attributes.get("transB", 0)
    is_shared = is_by_column or (scale is not None and scale.size == 1)
    if (
        not (is_shared and (zero is None or are_codes(zero.dtype)))
        or "output_dtype" in b.attributes
    ):
        return node
    return replace(
        node,
        operator=f"quantised {node.operator}",
        rule=Rule(_matmul_by_codes),
        inputs=[node.inputs[0], *(*b.inputs, "")[:3], *node.inputs[2:]],
        attributes={"options": node.attributes},
        spelled=[replace(b), node],
    )


def _factor(a_scale: Tensor, b_scale: Tensor) -> Tensor:
    suits = a_scale.size == 1 and a_scale.dtype == b_scale.dtype
    return a_scale.reshape(()) * b_scale if suits else b_scale


def _suit(
    a: Tensor, a_scale: Tensor, b: Tensor, factor: Tensor, axis: int, outputs: int, depth: int
) -> bool:
    """Whether the scales are the same throughout each sum, and int32 holds that sum."""
    is_shared = factor.size == 1 or (b.ndim > 1 and axis % b.ndim == outputs % b.ndim)
    are_plain = a_scale.dtype == factor.dtype == sw.float32 and are_codes(a.dtype, b.dtype)
    return are_plain and is_shared and a_scale.size == 1 and depth <= MOST_TERMS


def _conv(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor | None,
    weight: Tensor,
    factor: Tensor,
    w_zero: Tensor | None,
    bias: Tensor | None = None,
    *,
    axis: int,
    options: dict[str, Any],
) -> Any:
    if x.ndim > 4 or not _suit(x, x_scale, weight, factor, axis, 0, prod(weight.shape[1:])):
        return NotImplemented
    sums = conv_integer(x, weight, x_zero, w_zero, **options)
    factor = spread(factor, sums, axis=1)
    if bias is None:
        return sums * factor
    return apply(multiply_add, sums, factor, spread(bias, sums, axis=1))


def _matmul(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor | None,
    b: Tensor,
    factor: Tensor,
    b_zero: Tensor | None,
    c: Tensor | None = None,
    *,
    axis: int,
    options: dict[str, Any],
) -> Any:
    if min(a.ndim, b.ndim) < 2:
        return NotImplemented
    a = a.mT if options.get("transA") else a
    if not _suit(a, a_scale, b, factor, axis, -2 if options.get("transB") else -1, a.shape[-1]):
        return NotImplemented
    sums = matmul_integer(a, b.mT if options.get("transB") else b, a_zero, b_zero)
    return _finished(sums, spread(factor, sums, axis=-1), c, options)


def _matmul_by_codes(
    a: Tensor,
    b: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    c: Tensor | None = None,
    *,
    options: dict[str, Any],
) -> Any:
    are_plain = are_codes(b.dtype) and (zero is None or zero.dtype == b.dtype)
    if a.ndim < 2 or b.ndim != 2 or not are_plain or kind(a.dtype) != "f":
        return NotImplemented
    a, b = a.mT if options.get("transA") else a, b.T if options.get("transB") else b
    zeros = [] if zero is None else [spread(zero, b, axis=1)]
    sums = apply(MatMulByCodes(), a, b, *zeros)
    return _finished(sums, spread(scale, sums, axis=-1), c, options).to(dtype=a.dtype)


def _finished(sums: Tensor, factor: Tensor, c: Tensor | None, options: dict[str, Any]) -> Tensor:
    alpha, beta = options.get("alpha", 1), options.get("beta", 1)
    y = sums * (factor if alpha == 1 else factor * alpha)
    if c is None or beta == 0:
        return y
    return y + sw.broadcast_to(c if beta == 1 else c * beta, y.shape)


_FACTOR = Rule(_factor)
_PRODUCTS = {"Conv": Rule(_conv), "Gemm": Rule(_matmul), "MatMul": Rule(_matmul)}
