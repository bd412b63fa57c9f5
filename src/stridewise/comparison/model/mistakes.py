"""The mistakes that ports usually make, by operator. A new one is a line here."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import permutations
from typing import Any

import numpy as np

from stridewise.comparison.model import spelled
from stridewise.comparison.model.network import is_float
from stridewise.comparison.model.rehearsal import MASKED, output_axis
from stridewise.comparison.model.site import UNFIT, Mistake, Mistakes, Site
from stridewise.core.dtypes import NDArray

_FLAG = (0, 1)
# Attributes, whatever the operator: the cause, and values beyond those that its rule lists.
_ATTRIBUTES: dict[str, tuple[str, tuple[Any, ...]]] = {
    "align_corners": ("coordinates", _FLAG),
    "antialias": ("interpolation", _FLAG),
    "auto_pad": ("padding", ()),
    "ceil_mode": ("rounding", _FLAG),
    "coordinate_transformation_mode": ("coordinates", ()),
    "count_include_pad": ("padding", _FLAG),
    "cubic_coeff_a": ("interpolation", (-0.5, -0.75)),
    "direction": ("flip", ()),
    "do_rotary": ("rotary", (0,)),
    "epsilon": ("epsilon", spelled.EPSILONS),
    "exclude_outside": ("interpolation", _FLAG),
    "interleaved": ("rotary", _FLAG),
    "is_causal": ("mask", _FLAG),
    "linear_before_reset": ("weights", _FLAG),
    "nearest_mode": ("rounding", ()),
    "padding_mode": ("padding", ()),
    "rotary_interleaved": ("rotary", _FLAG),
    "sampling_ratio": ("interpolation", (0, 1, 2)),
    "softcap": ("clamp", (0.0,)),
    "unidirectional": ("mask", _FLAG),
}
_CAUSE_OF_A_MODE = {"Pad": "padding", "DepthToSpace": "layout", "SpaceToDepth": "layout"}
_KERNEL_ORDERS = {"HWIO": (2, 3, 1, 0), "OHWI": (0, 2, 3, 1), "IOHW": (1, 0, 2, 3)}
_KERNEL_ORDERS |= {"IHWO": (1, 2, 3, 0), "HWOI": (2, 3, 0, 1)}
_MOST_GATES = 4


def mistakes_at(site: Site) -> Mistakes:
    """Yield what may have been done in place of a node. Some will not fit it, and raise."""
    own = (
        kind for operators, *kinds in _TABLE if site.operator in operators.split() for kind in kinds
    )
    for kind in (_attributes, _inputs, spelled.activation, *own):
        with suppress(*UNFIT):
            yield from kind(site)


def mistakes_in_input(x: NDArray) -> Mistakes:
    """Yield what may have been done to one of the model's inputs."""
    if x.ndim == 4:
        channels = 3 if x.shape[3] < x.shape[1] else 1
        rows, columns = (1, 2) if channels == 3 else (2, 3)
        for cause, said, axis in (
            ("channel_order", "has its channels reversed, as BGR has", channels),
            ("flip", "is upside down", rows),
            ("flip", "is mirrored", columns),
        ):
            yield Mistake(cause, f"the input {said}", partial(np.flip, x, axis))
        yield Mistake("layout", "the input is transposed", partial(x.swapaxes, rows, columns))
        yield from _misread("layout", "the input", x, "another layout", (0, 2, 3, 1), lambda y: y)
    if is_float(x):
        for said, factor in (("multiplied", 255), ("divided", 1 / 255)):
            yield Mistake("scale", f"the input is {said} by 255", partial(np.multiply, x, factor))
        yield Mistake("scale", "the input is moved to the range -1 to 1", lambda: 2 * x - 1)


def _misread(
    cause: str, what: str, x: NDArray, name: str, order: Any, then: Callable[[NDArray], NDArray]
) -> Mistakes:
    """Try elements that lie in one order and are read in another, both ways round."""
    stored = tuple(x.shape[axis] for axis in order)
    said = f"{what} lies in {name}, and is read as if it did not"
    yield Mistake(cause, said, lambda: then(x.transpose(order).reshape(x.shape)))
    said = f"{what} is read as if it lay in {name}"
    yield Mistake(cause, said, lambda: then(x.reshape(stored).transpose(np.argsort(order))))


def _attributes(site: Site) -> Mistakes:
    mode = _CAUSE_OF_A_MODE.get(site.operator, "interpolation")
    for name, (cause, values) in (_ATTRIBUTES | {"mode": (mode, ())}).items():
        for value in (values or site.node.rule.choices(name)) if site.takes(name) else ():
            own = site.attribute(name)
            if value not in (own, ""):
                said = f"{name} is {value}, not {f'{own:.3g}' if isinstance(own, float) else own}"
                no_pads = {"pads": None} if name == "auto_pad" else {}
                yield Mistake(cause, said, site.setting(**{name: value}, **no_pads))


def _resizing(site: Site) -> Mistakes:
    """Try PyTorch's modes, each of which differs from the others in two attributes."""
    for mode, grid in (
        ("nearest", "asymmetric"),
        ("linear", "half_pixel"),
        ("linear", "align_corners"),
    ):
        if mode != (own := site.attribute("mode")):
            setting = site.setting(
                mode=mode, coordinate_transformation_mode=grid, nearest_mode="floor"
            )
            yield Mistake("interpolation", f"mode is {mode} with {grid}, not {own}", setting)


def _inputs(site: Site) -> Mistakes:
    """Try the inputs that many operators have."""
    if (at := site.input_named("bias", "beta", "c")) is not None:
        yield from _bias(site, at)
    if (at := site.input_named("attn_mask", "attention_bias")) is not None:
        yield from _mask(site, at)
    if (at := site.input_named("position_ids")) is not None:
        yield from _positions(site, at)
    if "Normalization" in site.operator and (at := site.input_named("scale", "gamma")):
        yield from _factor(site, at)
    if site.operator.endswith("Attention") and site.takes("scale"):
        yield Mistake("scale", "the scores are not scaled", site.setting(scale=1.0))


def _times(factor: float) -> Callable[[NDArray], NDArray]:
    return partial(np.multiply, factor)


def _bias(site: Site, at: int) -> Mistakes:
    for said, factor in (("is missing", 0), ("is added twice", 2), ("has the wrong sign", -1)):
        yield Mistake("bias", f"the bias {said}", site.changing(at, _times(factor)))


def _factor(site: Site, at: int) -> Mistakes:
    x = site[at]
    what = f"the scale of {x.item():.4g}" if x.size == 1 else "the scale"
    yield Mistake("scale", f"{what} is missing", site.changing(at, np.ones_like))
    yield Mistake("scale", f"{what} is applied twice", site.changing(at, np.square))
    yield Mistake("scale", f"{what} is inverted", site.changing(at, np.reciprocal))
    if x.size > 1:
        yield Mistake("scale", "1 is added to the scale", site.changing(at, partial(np.add, 1)))
        yield Mistake(
            "scale", "1 is not added to the scale", site.changing(at, partial(np.add, -1))
        )


def _mask(site: Site, at: int) -> Mistakes:
    mask = site[at]
    is_chosen = site.operator == "Where" and np.size(site[1]) < np.size(site[2])
    seen = (not is_chosen) if mask.dtype == bool else 0  # what stands where nothing is masked
    hidden = (not seen) if mask.dtype == bool else mask.min(initial=0)

    def shifted(by: int, x: NDArray) -> NDArray:
        x = np.roll(x, by, -1)
        x[..., 0 if by > 0 else -1] = seen if by > 0 else hidden
        return x

    def causal(x: NDArray) -> NDArray:
        return np.where(np.tri(x.shape[-1], dtype=bool), x, hidden)

    changes: dict[str, Callable[[NDArray], NDArray]] = {
        "is missing": partial(np.full_like, fill_value=seen),
        "hides one position too few": partial(shifted, 1),
        "hides one position too many": partial(shifted, -1),
        "is transposed": lambda x: x.swapaxes(-1, -2),
        "is inverted": lambda x: np.where(x == seen, hidden, seen),
        "is causal": causal,
    }
    for said, how in changes.items():
        yield Mistake("mask", f"the mask {said}", site.changing(at, how))


def _positions(site: Site, at: int) -> Mistakes:
    for said, by in (("late", 1), ("early", -1)):
        moved = site.changing(at, partial(np.add, by))
        yield Mistake("shift", f"the positions start one too {said}", moved)


def _sum(site: Site) -> Mistakes:
    if not is_float(site.output):
        return
    for at in (0, 1):
        term = site[at]
        if term.size <= site[1 - at].size and term.min(initial=0) < MASKED:
            yield from _mask(site, at)
        elif not site.varies(at):
            yield from _bias(site, at)
        elif site.varies(1 - at):
            said = f"the term {site.node.inputs[at]} is left out"
            yield Mistake("residual", said, site.changing(at, np.zeros_like))


def _product(site: Site) -> Mistakes:
    for at in (0, 1) if is_float(site.output) else ():
        if not site.varies(at):
            yield from _factor(site, at)
        elif site.varies(1 - at):
            said = f"the factor {site.node.inputs[at]} is left out"
            yield Mistake("scale", said, site.changing(at, np.ones_like))


def _choice(site: Site) -> Mistakes:
    yield from _mask(site, 0)


def _weights(site: Site) -> Mistakes:
    at = site.input_named("weight", "weights") or int(site.varies(0))
    if (weight := site[at]).ndim < 2 or site.varies(at):
        yield Mistake("layout", "an operand is transposed", site.changing(at, np.matrix_transpose))
        return

    def using(other: NDArray) -> NDArray:
        return site.having({at: other})

    yield Mistake("weights", "the weight is transposed", site.changing(at, np.matrix_transpose))
    orders: dict[str, Any] = _KERNEL_ORDERS if weight.ndim == 4 else {}
    for name, order in (orders or {"reverse order": range(weight.ndim)[::-1]}).items():
        yield from _misread("weights", "the weight", weight, name, tuple(order), using)
    if "Conv" in site.operator:
        flipped = partial(np.flip, axis=tuple(range(2, weight.ndim)))
        yield Mistake("weights", "the kernel is flipped", site.changing(at, flipped))
        reversed_ = site.changing(at, partial(np.flip, axis=1))
        yield Mistake("weights", "the weight's input channels are reversed", reversed_)
    if is_float(weight):
        axis = output_axis(site.node, site.node.inputs[at], weight)
        peaks = np.abs(weight).max(tuple(np.delete(range(weight.ndim), axis)), keepdims=True)
        for said, scales in {
            "the previous channel's": np.roll(peaks, 1),
            "the next channel's": np.roll(peaks, -1),
            "the first channel's": peaks.flat[0],
        }.items():
            rescaled = site.changing(at, partial(np.multiply, np.nan_to_num(scales / peaks)))
            yield Mistake("scale", f"each channel's weights have {said} scale", rescaled)


def _gates(site: Site) -> Mistakes:
    """Try a recurrent layer's gates in every other order, as frameworks differ in theirs."""
    count = site[2].shape[1] // site[2].shape[2]

    def reordered(order: tuple[int, ...]) -> NDArray:
        changed = {}
        for at in (at for at in (1, 2, 3) if site[at] is not None):
            x = site[at]
            gates = x.reshape(len(x), 2 if at == 3 else 1, count, -1)
            changed[at] = gates[:, :, order].reshape(x.shape)
        return site.having(changed)

    for order in list(permutations(range(min(count, _MOST_GATES))))[1:]:
        yield Mistake("weights", f"the gates are in the order {order}", partial(reordered, order))


def _padding(site: Site) -> Mistakes:
    rank = site[0].ndim - 2
    pads = site.attribute("pads") or [0] * 2 * rank
    before, after, none = pads[:rank], pads[rank:], [0] * rank
    total = [a + b for a, b in zip(before, after, strict=True)]
    for other in (
        none + total,
        total + none,
        none + after,
        before + none,
        after + before,
        none * 2,
    ):
        if other != pads:
            yield Mistake("padding", f"pads are {other}, not {pads}", site.setting(pads=other))

    def filled(mode: Any) -> NDArray:
        widths = [(0, 0), (0, 0), *zip(before, after, strict=True)]
        return site.having({0: np.pad(site[0], widths, mode)}, pads=none * 2)

    modes = {"zeros": "constant", "a reflection": "reflect", "the edge": "edge", "wrap": "wrap"}
    for said, mode in modes.items() if any(pads) and site.operator != "ConvTranspose" else ():
        yield Mistake("padding", f"it pads with {said}", partial(filled, mode))
    if any(step > 1 for step in site.attribute("dilations") or ()):
        plain = site.setting(dilations=None, pads=None, auto_pad="SAME_UPPER")
        yield Mistake("padding", "the dilation is ignored", plain)


def _pooling(site: Site) -> Mistakes:
    own, other = ("Max", "Average") if "Max" in site.operator else ("Average", "Max")
    operator = site.operator.replace(own, other)
    counted = ({}, {"count_include_pad": 1}) if operator == "AveragePool" else ({},)
    for options in counted:
        said = f"{operator} takes the place of {site.operator}"
        yield Mistake("pooling", said, partial(site.as_operator, operator, **options))
    if own == "Average":
        window = site.attribute("kernel_shape") if site.takes("kernel_shape") else site[0].shape[2:]
        yield Mistake(
            "pooling", "the sum is not divided", lambda: site.output * int(np.prod(window))
        )


def _axis(site: Site) -> Mistakes:
    for axis in range(site[0].ndim):
        said = f"it works along axis {axis}"
        if site.takes("axis"):
            yield Mistake("axis", said, site.setting(axis=axis))
        elif site[1] is None:
            yield Mistake("axis", said, site.setting(axes=[axis]))
        else:
            yield Mistake("axis", said, partial(site.having, {1: np.array([axis])}))


def _softmax(site: Site) -> Mistakes:
    yield Mistake("activation", f"the {site.operator} is missing", lambda: site[0])
    other = "LogSoftmax" if site.operator == "Softmax" else "Softmax"
    yield Mistake("activation", f"it is a {other}", partial(site.as_operator, other))


def _layer_norm(site: Site) -> Mistakes:
    bias = 0 if site[2] is None else site[2]
    yield from spelled.statistics(site[0], site.attribute("epsilon"), lambda x: x * site[1] + bias)


def _norm(site: Site) -> Mistakes:
    yield Mistake("norm", "the normalisation is missing", lambda: site[0])


def _batch_norm(site: Site) -> Mistakes:
    x, others = site[0], (0, *range(2, site[0].ndim))
    yield Mistake("bias", "the mean is not subtracted", site.changing(3, np.zeros_like))
    zeros = {at: np.zeros_like(site[at]) for at in (2, 3)}
    yield Mistake("bias", "the folded bias is missing", partial(site.having, zeros))
    own = {3: x.mean(others), 4: x.var(others)}
    yield Mistake(
        "norm", "it takes the batch's statistics, as in training", partial(site.having, own)
    )


def _transposing(site: Site) -> Mistakes:
    said = "the Transpose is missing, or is a reshape"
    yield Mistake("layout", said, lambda: site[0].reshape(site.output.shape))


def _reshaping(site: Site) -> Mistakes:
    if site[0].ndim == 4 and is_float(site[0]):
        last = site.changing(0, lambda x: np.moveaxis(x, 1, -1).reshape(x.shape))
        yield Mistake("layout", "it is reshaped with its channels last", last)


def _joining(site: Site) -> Mistakes:
    if is_float(site.output) and (count := len(site.node.inputs)) > 1:
        others = {at: site[count - 1 - at] for at in range(count)}
        yield Mistake("order", "the parts are joined in reverse", partial(site.having, others))


def _lookup(site: Site) -> Mistakes:
    if is_float(site.output) and not site.varies(0):
        yield from _positions(site, 1)


def _counting(site: Site) -> Mistakes:
    yield Mistake("shift", "the positions start one too late", lambda: site.output + 1)


def _added_activation(site: Site) -> Mistakes:
    if is_float(site.output):
        yield Mistake("activation", "a ReLU follows it", lambda: site.output.clip(0))
        yield Mistake("activation", "a ReLU6 follows it", lambda: site.output.clip(0, 6))


# The operators, and the kinds of mistake that they are tried for.
_TABLE: tuple[tuple[str, *tuple[Callable[[Site], Mistakes], ...]], ...] = (
    ("Conv ConvTranspose ConvInteger QLinearConv", _weights, _padding),
    ("Gemm MatMul MatMulInteger", _weights),
    ("GRU LSTM", _gates),
    ("AveragePool MaxPool", _padding, _pooling),
    ("GlobalAveragePool GlobalMaxPool", _pooling),
    ("Resize", _resizing),
    ("Add Sub", _sum),
    ("Add", spelled.rotation),
    ("Mul Div", _product),
    ("Div", spelled.standardising),
    ("Sqrt", spelled.epsilon),
    ("Mul Pow ReduceSum MatMul", spelled.overflow),
    ("Where", _choice),
    ("Softmax LogSoftmax", _softmax, _axis),
    ("ArgMax LpNormalization ReduceL2 ReduceMax ReduceMean ReduceSum", _axis),
    ("LayerNormalization", _layer_norm, _norm),
    ("BatchNormalization", _batch_norm, _norm),
    ("GroupNormalization InstanceNormalization RMSNormalization", _norm),
    ("Transpose", _transposing),
    ("Flatten Reshape", _reshaping),
    ("Concat", _joining),
    ("Gather", _lookup),
    ("CumSum Range", _counting),
    ("Add BatchNormalization Conv ConvTranspose Gemm LayerNormalization MatMul", _added_activation),
)
