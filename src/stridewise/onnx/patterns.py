"""Finding our operations where an exporter has spelled them out.

Shapes are not known yet, so a fused rule may give NotImplemented: its nodes then run as written.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import stridewise as sw
import stridewise.nn.functional as F
from stridewise.core.dtypes import DType, arithmetic_dtype, kind
from stridewise.core.errors import ShapeError
from stridewise.onnx.graph import Node
from stridewise.onnx.matching import Match, Matcher, Op, Pattern
from stridewise.onnx.registry import Rule, Scalar
from stridewise.tensors.tensor import Tensor

_SWALLOWS_SCORES = -1e30  # adding so low a mask to a score is the same as replacing the score


class Fusion(NamedTuple):
    """A pattern, and the rule that replaces it. The rule's inputs have the variables' names."""

    operator: str
    pattern: Pattern
    rule: Rule
    attributes: Callable[[Match, Matcher], dict[str, Any] | None] = lambda match, matcher: {}


def _gelu_pattern(gate: Pattern) -> Pattern:
    """x * (1 + gate) / 2, in any order."""
    doubled = Op("Add", gate, 1.0)
    return [
        Op("Mul", Op("Mul", "x", doubled), 0.5),
        Op("Mul", Op("Mul", "x", 0.5), doubled),
        Op("Mul", "x", Op("Mul", doubled, 0.5)),
    ]


def _gelu(x: Tensor, *, approximate: Any) -> Tensor:
    return F.gelu(x, approximate=approximate)


def _silu(x: Tensor) -> Tensor:
    return F.silu(x)


_ERF = Op("Erf", [Op("Div", "x", math.sqrt(2)), Op("Mul", "x", math.sqrt(0.5))])
_CUBE: Pattern = [Op("Pow", "x", 3.0), Op("Mul", Op("Mul", "x", "x"), "x")]
_TANH = Op("Tanh", Op("Mul", Op("Add", "x", Op("Mul", _CUBE, 0.044715)), math.sqrt(2 / math.pi)))


def _over_root_mean_square(x: Pattern) -> Pattern:
    squares = Op("ReduceMean", [Op("Pow", x, 2.0), Op("Mul", x, x)], label="squares")
    root = Op("Sqrt", Op("Add", squares, "epsilon"))
    return [Op("Div", x, root), Op("Mul", x, [Op("Reciprocal", root), Op("Div", 1.0, root)])]


_STANDARDISED = _over_root_mean_square(Op("Sub", "x", Op("ReduceMean", "x", label="mean")))
_WEIGHTED = Op("Mul", _STANDARDISED, "weight")
_LAYER_NORM: Pattern = [Op("Add", _WEIGHTED, "bias"), _WEIGHTED, _STANDARDISED]
_RMS_NORM: Pattern = [Op("Mul", _over_root_mean_square("x"), "weight"), _over_root_mean_square("x")]


def _reduced_axes(reductions: Collection[Node], matcher: Matcher) -> list[int] | None:
    """Return the axes of some reductions, if all have the same ones and keep them."""
    first, *others = (
        matcher.constant(x.inputs[1]) if len(x.inputs) > 1 else x.attributes.get("axes")
        for x in reductions
    )
    keeps_axes = all(x.attributes.get("keepdims", 1) for x in reductions)
    is_alike = first and isinstance(first, list) and all(axes == first for axes in others)
    return first if keeps_axes and is_alike else None


def _norm_attributes(match: Match, matcher: Matcher) -> dict[str, Any] | None:
    axes = _reduced_axes(match.labelled.values(), matcher)
    return {"axes": axes, "is_centred": "mean" in match.labelled} if axes else None


def _norm(
    x: Tensor,
    epsilon: Scalar,
    weight: Tensor | None,
    bias: Tensor | None,
    *,
    axes: list[int],
    is_centred: bool,
) -> Any:
    last, shape = [*range(-len(axes), 0)], x.shape[-len(axes) :]
    is_last = sorted(axis - x.ndim * (axis >= 0) for axis in axes) == last
    if not (is_last and isinstance(epsilon, float) and epsilon >= 0):
        return NotImplemented
    if bias is not None and bias.shape != shape:  # such as a residual
        return _norm(x, epsilon, weight, None, axes=axes, is_centred=is_centred) + bias
    if weight is not None and weight.shape != shape:
        y = _norm(x, epsilon, None, None, axes=axes, is_centred=is_centred) * weight
        return y if bias is None else y + bias
    if is_centred:
        return F.layer_norm(x, shape, weight, bias, epsilon)
    return F.rms_norm(x, shape, weight, epsilon)


_SHIFTED = Op("Sub", "x", Op("ReduceMax", "x", label="largest"))
_TOTAL = Op("ReduceSum", Op("Exp", _SHIFTED), label="total")
_LOG_SOFTMAX = Op("Sub", _SHIFTED, Op("Log", _TOTAL))  # as written, it rounds small results to 0


def _log_softmax_attributes(match: Match, matcher: Matcher) -> dict[str, Any] | None:
    axes = _reduced_axes(match.labelled.values(), matcher)
    return {"axis": axes[0]} if axes and len(axes) == 1 else None


def _log_softmax(x: Tensor, *, axis: int) -> Tensor:
    return F.log_softmax(x, axis)


def _perhaps_cast(x: Pattern) -> Pattern:
    return [Op("Cast", x), x]


_PRODUCT = Op("MatMul", [Op("Mul", "q", "q_factor"), "q"], [Op("Mul", "k", "k_factor"), "k"])
_SCALED: Pattern = [Op("Div", _PRODUCT, "divisor"), Op("Mul", _PRODUCT, "factor"), _PRODUCT]
_CHOSEN: Pattern = [Op("Where", "allowed", _SCALED, "fill"), Op("Where", "barred", "fill", _SCALED)]
_SCORES: Pattern = [Op("Add", [_CHOSEN, _perhaps_cast(_SCALED)], "mask"), _CHOSEN, _SCALED]
_SOFTMAX = _perhaps_cast(Op("Softmax", _perhaps_cast(_SCORES), label="softmax"))
_ALL_BARRED = Op("Equal", Op("ReduceMax", "mask", label="row"), Op("CastLike", "lowest", "mask"))
# PyTorch and ONNX's own function give zeros to a query that is allowed no key, as we do.
_WEIGHTS: Pattern = [
    Op("Where", Op("IsNaN", _SOFTMAX), "zero", _SOFTMAX),
    Op("Where", _ALL_BARRED, Op("CastLike", "zero", _SOFTMAX), _SOFTMAX),
    _SOFTMAX,
]


def _attention_attributes(match: Match, matcher: Matcher) -> dict[str, Any] | None:
    softmax = match.labelled["softmax"]
    default = softmax.rule.signature.parameters["axis"].default
    if "zero" in match.values and matcher.constant(match.values["zero"]) not in (0, [0]):
        return None
    if row := match.labelled.get("row"):
        is_last = _reduced_axes([row], matcher) == [-1]
        if not is_last or matcher.constant(match.values["lowest"]) not in (-math.inf, [-math.inf]):
            return None
    casts = {node.attributes["to"] for node in match.nodes if node.operator == "Cast"}
    return {"axis": softmax.attributes.get("axis", default), "casts": casts}


def _attention(
    q: Scalar,
    q_factor: Scalar | None,
    k: Scalar,
    k_factor: Scalar | None,
    v: Tensor,
    factor: Scalar | None,
    divisor: Scalar | None,
    allowed: Tensor | None,
    barred: Any,
    fill: Scalar | None,
    mask: Tensor | None,
    *,
    axis: int,
    casts: set[DType],
) -> Any:
    (q, q_scale), (k, k_scale) = _unscaled(q, q_factor), _unscaled(k, k_factor)
    is_one_dtype = all(x is None or x.dtype == q.dtype for x in (v, mask))
    if not (is_one_dtype and casts <= {q.dtype, arithmetic_dtype(q.dtype)}):
        return NotImplemented
    if isinstance(factor, Tensor) or isinstance(divisor, Tensor) or divisor == 0:
        return NotImplemented
    scale = q_scale * k_scale * (1 if factor is None else factor) / (divisor or 1)
    if fill is not None:
        if isinstance(fill, Tensor) or not fill <= _SWALLOWS_SCORES or q.itemsize < 4:
            return NotImplemented
        zero = sw.zeros((), dtype=q.dtype)
        bars = sw.where(barred, fill, zero) if allowed is None else sw.where(allowed, zero, fill)
        mask = bars if mask is None else bars + mask
    rank = max(q.ndim, k.ndim)
    is_plain = kind(q.dtype) == "f" and (mask is None or mask.ndim <= rank)
    if not (is_plain and min(q.ndim, k.ndim, v.ndim) >= 2 and axis in (-1, rank - 1)):
        return NotImplemented
    try:
        return F.scaled_dot_product_attention(q, k.mT, v, mask, scale=scale)
    except ShapeError:  # such as a mask that is larger than the scores
        return NotImplemented


def _unscaled(a: Any, b: Any) -> tuple[Tensor, float]:
    """Return a product, or a lone factor, as a tensor and a number."""
    a, b = (a, b) if isinstance(a, Tensor) or b is None else (b, a)
    return (a * b, 1.0) if isinstance(b, Tensor) else (sw.asarray(a), 1.0 if b is None else b)


def _linear(x: Tensor, weight: Tensor, bias: Tensor) -> Any:
    is_layer = x.ndim > 1 and weight.ndim == 2 and bias.shape == weight.shape[1:]
    return F.linear(x, weight.T, bias) if is_layer else NotImplemented


NORMALIZATIONS = (
    Fusion("LayerNormalization", _LAYER_NORM, Rule(_norm), _norm_attributes),
    Fusion("RMSNormalization", _RMS_NORM, Rule(_norm), _norm_attributes),
)
_FUSIONS = (
    Fusion("Attention", Op("MatMul", _WEIGHTS, "v"), Rule(_attention), _attention_attributes),
    *NORMALIZATIONS,
    Fusion("LogSoftmax", _LOG_SOFTMAX, Rule(_log_softmax), _log_softmax_attributes),
    Fusion("Gelu", _gelu_pattern(_ERF), Rule(partial(_gelu, approximate="none"))),
    Fusion("Gelu", _gelu_pattern(_TANH), Rule(partial(_gelu, approximate="tanh"))),
    Fusion("Swish", Op("Mul", "x", Op("Sigmoid", "x")), Rule(_silu)),
    Fusion("Gemm", Op("Add", Op("MatMul", "x", "weight"), "bias"), Rule(_linear)),
)


def fuse_patterns(
    nodes: Sequence[Node],
    kept: Collection[str],
    known: Mapping[str, Tensor],
    fusions: Sequence[Fusion] = _FUSIONS,
) -> list[Node]:
    """Return fewer nodes that compute the same `kept` values."""
    matcher, positions = Matcher(nodes, known), {node: at for at, node in enumerate(nodes)}
    readers = defaultdict[str, set[Node | None]](set, {name: {None} for name in kept})
    for node in nodes:
        for name in node.reads:
            readers[name].add(node)

    def fused(last: Node) -> Node:
        for fusion in fusions:
            for match in matcher.matches(fusion.pattern, last.outputs[0]):
                inner = {name for node in match.nodes - {last} for name in node.outputs}
                is_private = inner.isdisjoint(match.values.values()) and all(
                    readers[name] <= match.nodes for name in inner
                )
                if is_private and (attributes := fusion.attributes(match, matcher)) is not None:
                    return replace(
                        last,
                        operator=fusion.operator,
                        rule=fusion.rule,
                        inputs=[match.values.get(name, "") for name in fusion.rule.input_names],
                        attributes=attributes,
                        spelled=sorted(match.nodes, key=positions.__getitem__),
                        is_exact=all(node.is_exact for node in match.nodes),
                    )
        return last

    result, absorbed = [], set[Node]()
    for node in reversed(nodes):  # so that the longest pattern is met first
        if node not in absorbed:
            result.append(fused(node))
            absorbed.update(result[-1].spelled)
    return result[::-1]
