"""Convolution, pooling, normalisation, resizing and detection, on seeded random attributes."""

import numpy as np
import pytest

import stridewise as sw
from tests.onnx.support import assert_agrees, one_node


def normal(rng, *shape):
    return rng.normal(size=shape).astype(np.float32)


def integers(rng, low, high, count):
    return rng.integers(low, high + 1, count).tolist()


def windows(rng, rank, *, dilates=True):
    """Return the lengths of an input, and the attributes of windows that fit in it."""
    sizes = integers(rng, 1, 4, rank)
    options = {"kernel_shape": sizes, "strides": [int(rng.integers(1, n + 1)) for n in sizes]}
    if rng.random() < 0.3:
        options["auto_pad"] = str(rng.choice(["VALID", "SAME_UPPER", "SAME_LOWER"]))
    else:
        options["pads"] = [int(rng.integers(n)) for n in sizes * 2]
        options |= {"dilations": integers(rng, 1, 2, rank)} if dilates else {}
    return integers(rng, 7, [200, 30, 9][rank - 1], rank), options


def conv(rng):
    (lengths, options), group = windows(rng, rng.integers(1, 4)), int(rng.choice([1, 1, 2, 8]))
    inner, outer = rng.choice([1, 3, 40], 2) if group < 8 else (1, 1)
    weight = normal(rng, group * outer, inner, *options["kernel_shape"]) / 8
    inputs = [normal(rng, 2, group * inner, *lengths), weight, normal(rng, len(weight))]
    return one_node("Conv", inputs, stored=(1, 2), group=group, **options)


def conv_transpose(rng):
    (lengths, options), group = windows(rng, rng.integers(1, 4)), int(rng.choice([1, 2]))
    inner, outer = rng.choice([1, 3, 20], 2)
    options["output_padding"] = [int(rng.integers(step)) for step in options["strides"]]
    if rng.random() < 0.3:
        axes = zip(lengths, options["strides"], strict=True)
        options["output_shape"] = [n * step - int(rng.integers(3)) for n, step in axes]
    weight = normal(rng, group * inner, outer, *options["kernel_shape"]) / 8
    inputs = [normal(rng, 2, len(weight), *lengths), weight, normal(rng, group * outer)]
    return one_node("ConvTranspose", inputs, group=group, **options)


def deform_conv(rng):
    x, weight = normal(rng, 2, 12, 9, 8), normal(rng, 6, 4, 3, 2)
    others = 2 * normal(rng, 2, 24, 5, 7), normal(rng, 6), normal(rng, 2, 12, 5, 7)
    options = {"strides": [2, 1], "pads": [2, 1, 0, 0], "dilations": [1, 2]}
    return one_node(
        "DeformConv", [x, weight, *others], opset=22, group=3, offset_group=2, **options
    )


def col2im(rng):
    options = {"strides": [2, 1], "pads": [2, 1, 0, 0], "dilations": [1, 2]}
    return one_node("Col2Im", [normal(rng, 2, 18, 35), [9, 8], [3, 2]], **options)


def pool(operator, rng, *, dilates=True, **more):
    lengths, options = windows(rng, rng.integers(1, 4), dilates=dilates)
    options |= {} if "auto_pad" in options else {"ceil_mode": int(rng.integers(2))}
    return one_node(operator, [normal(rng, 2, rng.choice([3, 20]), *lengths)], **options, **more)


def max_pool(rng):
    return pool("MaxPool", rng, outputs=2, storage_order=int(rng.integers(2)))


def average_pool(rng):
    counts_padding = int(rng.integers(2))
    return pool("AveragePool", rng, dilates=not counts_padding, count_include_pad=counts_padding)


def lp_pool(rng):
    return pool("LpPool", rng, p=int(rng.integers(1, 4)))


def global_pool(rng):
    x = normal(rng, 2, 5, *integers(rng, 1, 9, rng.integers(1, 4)))
    return one_node(f"Global{rng.choice(['Average', 'Max', 'Lp'])}Pool", [x])


def normalization(rng):
    x = normal(rng, 2, 12, *integers(rng, 2, 20, 2)) + 1
    scale, bias, mean = normal(rng, 3, 12)
    choices = [
        ("BatchNormalization", [x, scale, bias, mean, scale**2], {"opset": 9, "epsilon": 0.1}),
        ("InstanceNormalization", [x, scale, bias], {"epsilon": 0.1}),
        ("GroupNormalization", [x, scale, bias], {"num_groups": 3}),
        ("LayerNormalization", [x, x[0, 0], x[1, 1]], {"axis": 2, "outputs": 3}),
        ("LayerNormalization", [x, x[0, :, :, :1]], {}),
        ("RMSNormalization", [x, x[0, 0, 0]], {"axis": -2, "opset": 23}),
        ("LRN", [x], {"size": 5, "alpha": 0.3, "beta": 0.6, "bias": 2.0}),
        ("LpNormalization", [x * (x > 1)], {"axis": 0, "p": int(rng.integers(1, 3))}),
        ("MeanVarianceNormalization", [x], {}),
    ]
    operator, inputs, options = choices[rng.integers(len(choices))]
    return one_node(operator, inputs, **options)


def resize(rng):
    x = normal(rng, 1, 3, *integers(rng, 4, 30, 2))
    mode = str(rng.choice(["nearest", "linear", "cubic"]))
    ways = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    options = {"mode": mode, "coordinate_transformation_mode": str(rng.choice(ways))}
    if mode == "nearest":
        options["nearest_mode"] = str(rng.choice(["floor", "ceil", "round_prefer_floor"]))
    if rng.random() < 0.5:
        return one_node("Resize", [x, None, None, [1, 3, *integers(rng, 2, 40, 2)]], **options)
    scales = np.float32([1, 1, *rng.choice([0.3, 0.5, 0.7, 1, 1.5, 2, 3], 2)])
    return one_node("Resize", [x, None, scales], stored=(2,), **options)


def upsample(rng):
    operator, opset, least = [("Upsample", 9, 2), ("Resize", 10, 0)][rng.integers(2)]
    scales = np.float32([1, 1, *rng.choice([0.5, 0.75, 1, 1.5, 2, 3][least:], 2)])
    mode = str(rng.choice(["nearest", "linear"]))
    return one_node(operator, [normal(rng, 1, 3, 9, 14), scales], opset=opset, mode=mode)


def regions(rng, count):
    starts = rng.uniform(-10, 50, (count, 2))
    return np.hstack([starts, starts + rng.uniform(0, 40, (count, 2))]).astype(np.float32)


def roi_align(rng):
    inputs = [normal(rng, 2, 5, 25, 30), regions(rng, 12), rng.integers(2, size=12)]
    options = {"mode": str(rng.choice(["avg", "max"])), "sampling_ratio": int(rng.integers(3))}
    options |= {"output_height": 3, "output_width": 4, "spatial_scale": 0.5}
    return one_node("RoiAlign", inputs, opset=int(rng.choice([11, 16])), **options)


def max_roi_pool(rng):
    rois = np.hstack([rng.integers(2, size=(9, 1)), regions(rng, 9)], dtype=np.float32)
    x = normal(rng, 2, 5, 25, 30)
    return one_node("MaxRoiPool", [x, rois], pooled_shape=[3, 4], spatial_scale=0.5)


def non_max_suppression(rng):
    boxes, scores = regions(rng, 400).reshape(2, -1, 4), normal(rng, 2, 3, 200).round(1)
    boxes[:, ::3] = boxes[:, ::3, ::-1]
    limits = [[rng.choice([0, 5, 20, 2**63 - 1])], np.float32([rng.random()]), np.float32([0.5])]
    centred = int(rng.integers(2))
    inputs = [abs(boxes) if centred else boxes, scores, *limits[: rng.integers(1, 4)]]
    return one_node("NonMaxSuppression", inputs, center_point_box=centred)


FAMILIES = [
    *(conv, conv_transpose, deform_conv, col2im, max_pool, average_pool, lp_pool, global_pool),
    *(normalization, resize, upsample, roi_align, max_roi_pool, non_max_suppression),
]


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
def test_it_agrees_with_onnx_runtime(request, family):
    is_full = request.config.getoption("full_sweep")
    for seed in range(40 if is_full else 1):
        assert_agrees(*family(np.random.default_rng(seed)), calls=1 + is_full, atol=1e-4)


def test_a_sample_at_a_pixels_centre_is_that_pixel_whatever_the_rounding():
    for rounding in ("floor", "ceil"):
        inputs = [np.arange(7, dtype=np.float32), None, None, [41]]
        model, feed = one_node("Resize", inputs, nearest_mode=rounding)
        assert sw.onnx.load(model)(**feed)[20] == 3


def test_a_dilated_average_has_the_gradient_of_its_own_taps():
    x = np.zeros((1, 1, 5), np.float32)
    model = sw.onnx.load(one_node("AveragePool", [x], kernel_shape=[2], dilations=[3])[0])
    gradient = sw.grad(lambda x: model(x).sum())(sw.asarray(x))
    assert gradient.tolist() == [[[0.5, 0.5, 0, 0.5, 0.5]]]


def test_running_statistics_are_buffers():
    inputs = [np.ones((1, 2, 3), np.float32), *np.ones((4, 2), np.float32)]
    model = sw.onnx.load(one_node("BatchNormalization", inputs, stored=(1, 2, 3, 4))[0])
    assert sorted(name for name, _ in model.named_parameters()) == ["x1", "x2"]
    assert {"x3", "x4"} <= dict(model.named_buffers()).keys()
    assert model.to(dtype=sw.float64).state_dict()["x3"].dtype == sw.float64


IMAGE, FILTER = np.ones((1, 2, 4, 4), np.float32), np.ones((2, 2, 3, 3), np.float32)
BOX = np.float32([[0, 0, 1e9, 1e9]])


@pytest.mark.parametrize(
    ("operator", "inputs", "options", "message"),
    [
        ("Conv", [IMAGE, FILTER], {"kernel_shape": [2, 2]}, r"kernel_shape=\[2, 2\]"),
        ("Conv", [IMAGE, FILTER], {"pads": [1, 1]}, "pads must be 4 integers"),
        ("Conv", [IMAGE, FILTER], {"strides": [0, 1]}, "strides must be 2 integers from 1"),
        ("MaxPool", [IMAGE], {"kernel_shape": [2, 2], "pads": [2] * 4}, "hold a whole window"),
        ("Resize", [IMAGE, None, np.float32([1, 1, 1, 1e12])], {}, "too large"),
        ("RoiAlign", [IMAGE, BOX, [1]], {}, "image 1 of a batch of 1"),
        ("RoiAlign", [IMAGE, BOX, [0]], {}, "needs .* samples"),
    ],
)
def test_a_bad_node_is_named_with_its_fault(operator, inputs, options, message):
    model, feed = one_node(operator, inputs, **options)
    with pytest.raises(sw.Error, match=f"{operator} node.*{message}"):
        sw.onnx.load(model).run(feed)
