"""`to`, `physical` and `from_physical`: the same values, stored another way."""

import itertools

import numpy as np
import pytest

import stridewise as sw
from tests.tensors.support import assert_same, counting, stored

# The lanes in a block, and the axes in memory before them. C counts blocks.
BLOCKED = {
    "NCHW1c": (1, "NCHW"),
    "NCHW3c": (3, "NCHW"),
    "NCHW8c": (8, "NCHW"),
    "nchw16c": (16, "NCHW"),
    "NCHW44c": (44, "NCHW"),
    "NCHW4": (4, "NCHW"),
    "NCHW8": (8, "NCHW"),
    "NCHW32": (32, "NCHW"),
    "NCHW64": (64, "NCHW"),
    "NCHW44": (4, "NCHW"),
    "NCHW88": (8, "NCHW"),
    "CHWN4": (4, "CHWN"),
    "NHWCD4": (4, "NHCW"),
}


def pack(array, lanes, letters):
    sizes = dict(zip("NCHW", array.shape, strict=True))
    sizes["C"] = (sizes["C"] + lanes - 1) // lanes
    packed = np.zeros([*(sizes[letter] for letter in letters), lanes], array.dtype)
    for n, c, h, w in np.ndindex(array.shape):
        place = {"N": n, "C": c // lanes, "H": h, "W": w}
        packed[(*(place[letter] for letter in letters), c % lanes)] = array[n, c, h, w]
    return packed


def test_changing_layout_moves_the_data(engine):
    x = sw.arange(24).reshape(1, 2, 3, 4).to(layout="NHWC")
    assert x.physical().flat[:4].tolist() == [0, 12, 1, 13]
    assert_same(x, np.arange(24).reshape(1, 2, 3, 4))


def test_every_layout_converts_to_every_other():
    array = counting(2, 3, 4, 5)
    for source, goal in itertools.product(itertools.permutations(range(4)), repeat=2):
        x = stored(array, source).to(layout=goal, dtype=sw.int16)
        assert (x.layout, x.shape, x.is_dense) == (goal, array.shape, True)
        assert_same(x.physical(), array.transpose(goal).astype(np.int16))


def test_to_returns_the_tensor_itself_if_nothing_changes():
    x = sw.ones((2, 3, 4, 5), layout="NHWC")
    assert x.to() is x
    assert x.to("cpu", dtype=sw.float32, layout="nhwc") is x
    assert x.astype(sw.float32, copy=False) is x
    for copied in (x.to(copy=True), x.copy(), x.astype(sw.float32)):
        assert not np.shares_memory(copied.numpy(), x.numpy())


@pytest.mark.parametrize("layout", ["NCHW", "NHWC", "CHWN", "HWIO"])
def test_from_physical_and_physical_share_memory(layout):
    memory = counting(2, 3, 4, 5)
    x = sw.from_physical(memory, layout)
    logical = "OIHW" if "O" in layout else "NCHW"
    assert_same(x, np.einsum(f"{layout}->{logical}", memory))
    assert str(x.layout) == layout
    assert_same(x.physical(), memory)
    assert np.shares_memory(x.physical().numpy(), memory)


@pytest.mark.parametrize("key", [np.s_[:, ::2], np.s_[::-1], np.s_[..., 1:3], np.s_[:, :0]])
@pytest.mark.parametrize(("layout", "axes"), [(None, (0, 2, 3, 1)), ("CHWN", (1, 2, 3, 0))])
def test_physical_is_dense_whatever_the_view(key, layout, axes):
    array = counting(2, 3, 4, 5)
    memory = stored(array, "NHWC")[key].physical(layout)
    assert_same(memory, array[key].transpose(axes))
    assert memory.numpy().flags.c_contiguous


@pytest.mark.parametrize("name", BLOCKED)
@pytest.mark.parametrize("spare", [0, 1], ids=["whole", "padded"])
def test_blocked_layouts_match_a_plain_loop(name, spare, engine):
    lanes, letters = BLOCKED[name]
    channels = 2 * lanes + spare
    array = counting(2, channels, 3, 5)
    expected = pack(array, lanes, letters)
    for layout in ("NCHW", "NHWC"):
        packed = stored(array, layout).physical(name)
        assert_same(packed, expected)
        assert packed.numpy().flags.c_contiguous
    assert_same(sw.from_physical(expected, name, channels=channels), array)


@pytest.mark.parametrize("dtype", ["bool", "int8", "bfloat16", "float8_e5m2", "complex128"])
@pytest.mark.parametrize("shape", [(2, 5, 1, 3), (0, 5, 2, 3), (2, 0, 2, 3)])
def test_packing_handles_any_dtype_and_empty_tensors(dtype, shape):
    array = counting(*shape, dtype=getattr(sw, dtype))
    packed = sw.asarray(array).physical("CHWN4")
    assert_same(packed, pack(array, 4, "CHWN"))
    assert_same(sw.from_physical(packed, "CHWN4", channels=shape[1]), array)


def test_unpacking_keeps_the_padding_unless_told_the_channels():
    packed = counting(1, 2, 3, 3, 8)
    assert sw.from_physical(packed, "NCHW8c").shape == (1, 16, 3, 3)
    assert_same(sw.from_physical(packed, "NCHW8c", channels=10)[0, 9], packed[0, 1, :, :, 1])


def test_padding_lanes_are_zero_in_recycled_memory():
    x = sw.full((1, 5, 40, 40), -2.0)
    poisoned = [sw.full((1, 8, 40, 40), sw.nan) for _ in range(3)]
    del poisoned
    packed = x.physical("NCHW8c").numpy()
    assert (packed[..., :5] == -2).all()
    assert (packed[..., 5:] == 0).all()


def test_nchw44_matches_megengine(samples):
    folder = samples / "megengine" / "iodump"
    source, packed = (np.load(folder / f"nchw44_{name}.npy") for name in ("source", "packed"))
    assert_same(sw.asarray(source).physical("NCHW44"), packed)
    assert_same(sw.from_physical(packed, "NCHW44"), source)


@pytest.mark.parametrize(
    ("shape", "layout", "channels", "error"),
    [
        ((1, 2, 3, 3, 8), "NCHW8c", 17, sw.ShapeError),
        ((1, 2, 3, 3, 8), "NCHW8c", 8, sw.ShapeError),
        ((1, 2, 3, 3, 8), "NCHW4", None, sw.ShapeError),
        ((1, 2, 3, 8), "NCHW8c", None, sw.ShapeError),
        ((1, 2, 3, 3, 8), "NCHW0c", None, sw.LayoutError),
        ((1, 2, 3, 3, 8), "NCCW8", None, sw.LayoutError),
        ((1, 2, 3, 8), "NHWC", 8, sw.LayoutError),
        ((2, 3, 8), "NHWC", None, sw.LayoutError),
    ],
)
def test_memory_that_does_not_fit_the_layout_is_refused(shape, layout, channels, error):
    with pytest.raises(error):
        sw.from_physical(np.zeros(shape), layout, channels=channels)
