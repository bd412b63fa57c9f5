"""Layouts: their names, how views and results carry them, and how imports infer them."""

import itertools
import pickle

import numpy as np
import pytest

import stridewise as sw
from tests.tensors.support import counting, stored

ORDERS = {
    "NCHW": (0, 1, 2, 3),
    "NHWC": (0, 2, 3, 1),
    "CHWN": (1, 2, 3, 0),
    "HWC": (1, 2, 0),
    "NWC": (0, 2, 1),
    "NLC": (0, 2, 1),
    "NDHWC": (0, 2, 3, 4, 1),
    "OIHW": (0, 1, 2, 3),
    "HWIO": (2, 3, 1, 0),
    "OHWI": (0, 2, 3, 1),
}


@pytest.mark.parametrize(("name", "order"), ORDERS.items())
def test_names_spell_permutations_in_any_case(name, order):
    layout = sw.Layout(name.lower())
    assert (layout.order, layout.ndim, str(layout)) == (order, len(order), name)
    assert layout == name
    assert layout == name.title()
    assert layout == order
    assert hash(layout) == hash(sw.Layout(order))


def test_only_the_permutation_is_compared():
    assert sw.Layout("OHWI") == sw.Layout("NHWC")
    assert sw.Layout("NHWC") != sw.Layout("NCHW")
    assert sw.Layout("CHW") != sw.Layout("NCHW")


@pytest.mark.parametrize("other", ["", "nonsense", "NCHW8c", None, 4, (0, 0), ("N", "C")])
def test_comparing_with_what_is_no_layout_is_false(other):
    assert sw.Layout("NCHW") != other


@pytest.mark.parametrize("spec", ["", "NNHW", "NXHW", "NIHW", "NCHW8c", (0, 2), (0, 0), (-1, 0)])
def test_a_bad_layout_is_refused_by_name(spec):
    with pytest.raises(sw.LayoutError) as caught:
        sw.Layout(spec)
    assert repr(spec) in str(caught.value)


@pytest.mark.parametrize("spec", ["NHWC", "HWIO", "NLC", (), (5, 0, 3, 1, 2, 4)])
def test_a_layout_survives_repr_and_pickle_with_its_letters(spec):
    layout = sw.Layout(spec)
    for twin in (eval(repr(layout), {"Layout": sw.Layout}), pickle.loads(pickle.dumps(layout))):
        assert (twin.order, twin.axes) == (layout.order, layout.axes)


def test_tensors_spelled_differently_keep_their_own_letters():
    names = ["NHWC", "OHWI", "NHWC"]
    tensors = [sw.zeros((2, 3, 4, 5), layout=name) for name in names]
    assert [str((x + 1).layout) for x in tensors] == names


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        (np.s_[:, 1:, ::2, ::-1], "NHWC"),
        (np.s_[:1, :1, :1, :1], "NHWC"),
        (np.s_[:0], "NHWC"),
        (np.s_[0], "HWC"),
        (np.s_[:, :, 0], "NWC"),
        (np.s_[:, 0], (0, 1, 2)),
        (np.s_[0, :, 0], (1, 0)),
        (np.s_[0, 0, 0, 0], ()),
        (np.s_[None], (0, 1, 3, 4, 2)),
    ],
)
def test_indexing_carries_the_layout(key, expected):
    assert sw.zeros((2, 3, 4, 5), layout="NHWC")[key].layout == expected


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("axis", range(4))
def test_picking_along_one_axis_with_a_list_keeps_the_layout(layout, axis):
    x = sw.zeros((2, 3, 4, 5), layout=layout)
    assert x[(*[slice(None)] * axis, [1, 0])].layout == layout


def test_a_new_leading_axis_is_outermost():
    image = sw.zeros((3, 4, 5), layout="HWC")
    assert image[None].layout == "NHWC"
    assert sw.expand_dims(image, 0).layout == "NHWC"
    assert sw.broadcast_to(image, (2, 3, 4, 5)).layout == "NHWC"
    assert image[None].squeeze(0).layout == "HWC"


@pytest.mark.parametrize("layout", ["NCHW", "NHWC", "CHWN"])
def test_permuting_permutes_the_layout(layout):
    x = sw.zeros((2, 3, 4, 5), layout=layout)
    ambiguous = sw.zeros((1, 1, 1, 1), layout=layout)
    for axes in itertools.permutations(range(4)):
        by_stride = tuple(np.argsort(x.numpy().transpose(axes).strides)[::-1])
        assert x.permute(axes).layout == by_stride
        assert ambiguous.permute(axes).layout == by_stride


def test_a_reshape_that_copies_is_row_major_and_a_view_keeps_the_order():
    x = sw.zeros((2, 3, 4, 5), layout="NHWC")
    assert x.reshape(6, 4, 5).layout == (0, 1, 2)
    assert x.reshape(2, 3, 20).layout == "NWC"
    assert x.reshape(2, 3, 10, 2).layout == "NHWC"


@pytest.mark.parametrize("shape", [(2, 8, 4, 4), (2, 1, 4, 4), (2, 8, 1, 1)])
def test_layout_is_remembered_where_strides_are_ambiguous(shape):
    x = stored(counting(*shape), "NHWC")
    mean = x.mean((2, 3), keepdims=True)
    for result in (x, x.copy(), x.astype(sw.int32), sw.ones_like(x), mean, mean * x):
        assert result.layout == "NHWC"


def test_an_elementwise_result_follows_the_first_operand_of_its_shape_or_else_rank():
    last, first = (sw.zeros((2, 3, 4, 5), layout=name) for name in ("NHWC", "NCHW"))
    assert (last + first).layout == "NHWC"
    assert (first + last).layout == "NCHW"
    assert (first[:, :, :1] + last).layout == "NHWC"
    assert (first[0] + last[:, :, :1] + 1).layout == "NHWC"
    assert (last[:, :1] + first[:, :, :1]).layout == "NHWC"


def test_an_import_orders_axes_by_absolute_stride():
    memory = counting(2, 3, 4, 5)
    for axes in itertools.permutations(range(4)):
        view = memory[::-1, :, ::2, ::-1].transpose(axes)
        assert sw.asarray(view).layout == tuple(np.argsort(axes))
        assert sw.asarray(view, copy=True).layout == tuple(np.argsort(axes))


@pytest.mark.parametrize("shape", [(2, 1, 4, 5), (1, 1, 1, 1), (2, 3, 1, 1), (2, 0, 4, 5)])
def test_an_import_breaks_ties_in_logical_order(shape):
    assert sw.asarray(np.zeros(shape)).layout == "NCHW"


def test_an_imported_image_with_a_new_batch_axis_is_channels_last():
    assert sw.asarray(np.zeros((4, 5, 3)).transpose(2, 0, 1)[None]).layout == "NHWC"


@pytest.mark.parametrize(
    ("shape", "layout", "expected"),
    [
        ((2, 3, 4, 5), "NCHW", (2, 3, 4, 5)),
        ((2, 3, 4, 5), "CHWN", (2, 3, 4, 5)),
        ((2, 3, 4, 5), "HWIO", (2, 3, 4, 5)),
        ((2, 3, 6, 4, 5), "NDHWC", (2, 3, 4, 5)),
        ((3, 4, 5), "HWC", (1, 3, 4, 5)),
        ((2, 3, 5), "NWC", (2, 3, 1, 5)),
        ((2, 3), "NC", (2, 3, 1, 1)),
        ((4, 5), None, (1, 1, 4, 5)),
        ((), None, (1, 1, 1, 1)),
    ],
)
def test_named_sizes_follow_the_letters(shape, layout, expected):
    x = sw.zeros(shape, layout=layout)
    assert (x.batch, x.channels, x.height, x.width) == expected


def test_six_axes_have_no_named_sizes():
    with pytest.raises(sw.LayoutError, match="6 axes"):
        _ = sw.zeros((1,) * 6).channels
