"""The kinds of fault, and how each is planted."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from onnx import NodeProto

from benchmarks.ports.graphs import Graph
from benchmarks.ports.networks import Tensors

Edit = Callable[[Graph, NodeProto], None]


class InModel(NamedTuple):
    """A fault in one node of the model, before it is converted."""

    cause: str
    edit: Edit


class InQuantised(NamedTuple):
    """A fault in the QuantizeLinear and DequantizeLinear of one tensor."""

    cause: str
    edit: Callable[[Graph, NodeProto, NodeProto], None]


class InDumps(NamedTuple):
    """A fault in writing one tensor, given the dumps, its name, and another input's dumps."""

    cause: str
    edit: Callable[[Tensors, str, Tensors], Tensors]


def _attributes(**attributes: Any) -> Edit:
    return lambda graph, node: graph.set(node, **attributes)


def _before(op_type: str, *constants: Any, **attributes: Any) -> Edit:
    return lambda graph, node: graph.before(node, op_type, *constants, **attributes)


def _after(op_type: str, *constants: Any, **attributes: Any) -> Edit:
    return lambda graph, node: graph.after(node, op_type, *constants, **attributes)


def _weights(how: Callable[[np.ndarray], Any]) -> Edit:
    return lambda graph, node: graph.change(node, 1, how)


def _bias(how: Callable[[np.ndarray], Any]) -> Edit:
    def edit(graph: Graph, node: NodeProto) -> None:
        index = 2 if node.op_type != "Add" else int(graph.constant(node.input[0]) is None)
        graph.change(node, index, how)

    return edit


def _activation(op_type: str, *constants: Any, **attributes: Any) -> Edit:
    def edit(graph: Graph, node: NodeProto) -> None:
        source = node.input[0]
        while (earlier := graph.producer(source)).op_type == "Mul":  # of a GELU written out
            source = earlier.input[0]
        graph.replace(node, op_type, source, *constants, **attributes)

    return edit


def _skipped(graph: Graph, node: NodeProto) -> None:
    graph.replace(node, "Identity", node.input[0])


def _epsilon(value: float) -> Edit:
    def edit(graph: Graph, node: NodeProto) -> None:
        if node.op_type == "Sqrt":
            graph.change(graph.producer(node.input[0]), 1, lambda _: value)
        else:
            graph.set(node, epsilon=value)

    return edit


def _reflected_padding(graph: Graph, node: NodeProto) -> None:
    graph.set(node, pads=[0] * 4)
    graph.before(node, "Pad", [0, 0, 1, 1] * 2, mode="reflect")


def _average_for_max(graph: Graph, node: NodeProto) -> None:
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}
    graph.replace(node, "AveragePool", node.input[0], **window)


def _per_output(how: Callable[[np.ndarray], np.ndarray]) -> Edit:
    """Multiply each output's weights by a factor, found from all outputs' largest weights."""

    def scaled(weights: np.ndarray) -> np.ndarray:
        within = (1, 2, 3) if weights.ndim == 4 else 0
        return weights * how(abs(weights).max(within, keepdims=True))

    return _weights(scaled)


def _dead(every: int) -> Edit:
    """Zero one channel in so many, after a node whose second input has a value for each."""

    def edit(graph: Graph, node: NodeProto) -> None:
        weights = graph.constant(node.input[1])
        channels = weights.shape[1 if node.op_type == "MatMul" else 0]
        alive = np.float32(np.arange(channels) % every != 5)
        is_image = node.op_type in ("Conv", "BatchNormalization")
        graph.after(node, "Mul", alive[:, None, None] if is_image else alive)

    return edit


def _overflow(graph: Graph, node: NodeProto) -> None:
    """Make inputs over 3.4 infinite, as those over 256 become when float16 squares them."""
    graph.before(node, "Mul", 1e38)
    graph.before(node, "Div", 1e38)


def _late_positions(graph: Graph, node: NodeProto) -> None:
    graph.change(node, 0, lambda positions: np.roll(positions, -1))


def _interleaved_rotary(graph: Graph, node: NodeProto) -> None:
    pairs_to_halves = np.arange(64).reshape(32, 2).T.ravel()
    graph.after(graph.nearest(node.output[0], "Transpose"), "Gather", pairs_to_halves, axis=3)
    graph.after(node, "Gather", np.argsort(pairs_to_halves), axis=3)


def _scales(writing: float, reading: float) -> Callable[[Graph, NodeProto, NodeProto], None]:
    def edit(graph: Graph, quantise: NodeProto, dequantise: NodeProto) -> None:
        graph.change(quantise, 1, lambda scale: scale * writing)
        graph.change(dequantise, 1, lambda scale: scale * reading)

    return edit


def _no_zero_point(graph: Graph, quantise: NodeProto, dequantise: NodeProto) -> None:
    graph.change(quantise, 2, np.zeros_like)


def _exchanged(dumps: Tensors, name: str, other: Tensors) -> Tensors:
    later = list(dumps)[list(dumps).index(name) + 1 :]
    twin = next(key for key in later if dumps[key].shape == dumps[name].shape)
    return {name: dumps[twin], twin: dumps[name]}


def _last_quarter(dumps: Tensors, name: str, filling: np.ndarray) -> Tensors:
    values = dumps[name].copy()
    values.flat[-values.size // 4 :] = filling.flat[-values.size // 4 :]
    return {name: values}


def _stale(dumps: Tensors, name: str, other: Tensors) -> Tensors:
    return _last_quarter(dumps, name, other[name])


def _unwritten(dumps: Tensors, name: str, other: Tensors) -> Tensors:
    return _last_quarter(dumps, name, np.zeros_like(dumps[name]))


def _channels_last(dumps: Tensors, name: str, other: Tensors) -> Tensors:
    return {name: np.moveaxis(dumps[name], 1, -1).reshape(dumps[name].shape)}


FAULTS: dict[str, InModel | InQuantised | InDumps] = {
    "no_activation": InModel("activation", _activation("Identity")),
    "relu6_instead": InModel("activation", _activation("Clip", 0.0, 6.0)),
    "relu_instead": InModel("activation", _activation("Relu")),
    "leaky_relu_instead": InModel("activation", _activation("LeakyRelu", alpha=0.1)),
    "hard_swish_instead": InModel("activation", _activation("HardSwish")),
    "hard_sigmoid_instead": InModel("activation", _activation("HardSigmoid")),
    "tanh_gelu": InModel("activation", _attributes(approximate="tanh")),
    "extra_relu": InModel("activation", _after("Relu")),
    "no_bias": InModel("bias", _bias(np.zeros_like)),
    "bias_twice": InModel("bias", _bias(lambda bias: 2 * bias)),
    "one_sided_padding": InModel("padding", _attributes(pads=[0, 0, 1, 1])),
    "reflected_padding": InModel("padding", _reflected_padding),
    "epsilon_1e-3": InModel("epsilon", _epsilon(1e-3)),
    "epsilon_1e-5": InModel("epsilon", _epsilon(1e-5)),
    "softmax_axis": InModel("axis", _attributes(axis=2)),
    "norm_axis": InModel("axis", _attributes(axes=[1])),
    "ceil_mode": InModel("rounding", _attributes(ceil_mode=1)),
    "align_corners": InModel(
        "coordinates", _attributes(coordinate_transformation_mode="align_corners")
    ),
    "no_half_pixel": InModel(
        "coordinates", _attributes(coordinate_transformation_mode="asymmetric")
    ),
    "nearest_resize": InModel("interpolation", _attributes(mode="nearest")),
    "average_for_max": InModel("pooling", _average_for_max),
    "transposed_weights": InModel("weights", _weights(lambda w: w.swapaxes(-1, -2))),
    "flipped_kernel": InModel("weights", _weights(lambda w: w[..., ::-1, ::-1])),
    "hwio_weights": InModel(
        "weights", _weights(lambda w: w.transpose(2, 3, 1, 0).reshape(w.shape))
    ),
    "reshaped_weights": InModel("weights", _weights(lambda w: w.T.reshape(w.shape))),
    "no_mask": InModel("mask", _skipped),
    "mask_off_by_one": InModel("mask", _weights(lambda mask: np.triu(mask, 2))),
    "no_scale": InModel("scale", _skipped),
    "rolled_scales": InModel("scale", _per_output(lambda largest: np.roll(largest, 1) / largest)),
    "pixels_to_255": InModel("scale", _before("Mul", 255.0)),
    "interleaved_rotary": InModel("rotary", _interleaved_rotary),
    "no_residual": InModel("residual", _skipped),
    "late_positions": InModel("shift", _late_positions),
    "heads_not_transposed": InModel("layout", _attributes(perm=[0, 1, 2, 3])),
    "bgr": InModel("channel_order", _before("Gather", [2, 1, 0], axis=1)),
    "upside_down": InModel("flip", _before("Slice", [-1], [-(2**31)], [2], [-1])),
    "dead_channel": InModel("dead", _dead(every=10_000)),
    "dead_lane": InModel("dead", _dead(every=8)),
    "clamped": InModel("clamp", _after("Clip", -2.0, 2.0)),
    "overflow": InModel("overflow", _overflow),
    "narrow_range": InQuantised("clamp", _scales(1 / 4, 1 / 4)),
    "few_codes": InQuantised("coarse", _scales(48, 48)),
    "half_scale": InQuantised("scale", _scales(2, 1)),
    "no_zero_point": InQuantised("clamp", _no_zero_point),
    "exchanged_names": InDumps("names", _exchanged),
    "stale_part": InDumps("stale", _stale),
    "unwritten_part": InDumps("dead", _unwritten),
    "channels_last": InDumps("layout", _channels_last),
}
