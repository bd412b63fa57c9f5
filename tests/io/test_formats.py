"""Values, dtypes, layouts and order, against other readers and writers."""

import json

import numpy as np
import pytest
import safetensors

import stridewise as sw
from stridewise.core.dtypes import EXTENDED_NAMES
from tests.io import oracles
from tests.io.oracles import ARCHIVES, FORMATS, assert_same, entry, safetensors_bytes

DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8"]
BLOCK = np.arange(120, dtype=np.float32).reshape(2, 3, 4, 5)
VIEWS = {
    "fortran": lambda: sw.asarray(np.asfortranarray(BLOCK)),
    "reversed": lambda: sw.asarray(BLOCK)[::-1, :, ::-1],
    "gaps": lambda: sw.asarray(BLOCK)[:, 1:, :, ::2],
    "broadcast": lambda: sw.broadcast_to(sw.asarray(BLOCK[0, 0, 0]), (3, 2, 5)),
    "nhwc": lambda: sw.asarray(BLOCK, layout="NHWC"),
    "one strided": lambda: sw.asarray(BLOCK)[1:, 0, 0, 3],
}
mapped_or_not = pytest.mark.parametrize("mmap", [False, True])


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_others_read_ours_and_we_read_theirs(tmp_path, format, dtype):
    for shape in [(), (0,), (3, 0, 2), (7,), (2, 3, 4), (1, 2, 1, 2, 1, 2, 1, 2)]:
        array = np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype)
        path = tmp_path / f"x.{format}"
        sw.save(path, sw.asarray(array))
        assert_same(oracles.read(path)["x"], array)
        path = oracles.write(tmp_path / f"theirs{len(shape)}{array.size}.{format}", x=array)
        assert_same(sw.load(path), array)
        assert_same(sw.load(path, mmap=True), array)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("view", VIEWS)
def test_any_view_is_saved_in_logical_order(tmp_path, format, view):
    x, path = VIEWS[view](), tmp_path / f"x.{format}"
    sw.save(path, x)
    theirs = oracles.read(path)["x"]
    assert theirs.flags.c_contiguous
    assert_same(x, theirs)
    assert_same(sw.load(path), theirs)


@mapped_or_not
@pytest.mark.parametrize("format", ["npy", "npz"])
def test_fortran_order_loads_as_a_layout(tmp_path, format, mmap):
    path = oracles.write(tmp_path / f"x.{format}", x=np.asfortranarray([[1, 2, 3], [4, 5, 6]]))
    x = sw.load(path, mmap=mmap)
    assert x.tolist() == [[1, 2, 3], [4, 5, 6]]
    assert x.layout == (1, 0)


@mapped_or_not
@pytest.mark.parametrize("format", ["npy", "npz"])
@pytest.mark.parametrize("dtype", [">f4", ">f2", ">c16"])
def test_big_endian_files_give_their_values(tmp_path, format, dtype, mmap):
    path = oracles.write(tmp_path / f"x.{format}", x=np.array([1, 2.5, -4], dtype))
    x = sw.load(path, mmap=mmap)
    assert (x.tolist(), x.sum().item()) == ([1, 2.5, -4], -0.5)
    assert x.dtype.isnative
    assert x.writable != mmap


@pytest.mark.parametrize("format", FORMATS)
def test_big_endian_arrays_are_saved_by_value(tmp_path, format):
    sw.save(tmp_path / f"x.{format}", np.array([1, 2.5, -4], ">f4"))
    assert oracles.read(tmp_path / f"x.{format}")["x"].tolist() == [1, 2.5, -4]


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_every_npy_version_loads(tmp_path, version):
    with open(tmp_path / "x.npy", "wb") as file:
        np.lib.format.write_array(file, BLOCK, version)
    assert_same(sw.load(tmp_path / "x.npy"), BLOCK)


@mapped_or_not
def test_compressed_npz_loads_even_at_the_greatest_ratio(tmp_path, mmap):
    zeros = np.zeros(20_000_003, np.uint8)
    np.savez_compressed(tmp_path / "x.npz", block=BLOCK, zeros=zeros)
    loaded = sw.load_all(tmp_path / "x.npz", mmap=mmap)
    assert_same(loaded["block"], BLOCK)
    assert_same(loaded["zeros"], zeros)
    assert loaded["block"].writable != mmap


@mapped_or_not
@pytest.mark.parametrize("dtype", EXTENDED_NAMES)
def test_narrow_floats_round_trip_in_safetensors(tmp_path, dtype, mmap):
    sw.save(tmp_path / "x.safetensors", sw.asarray([1, -3], dtype))
    x = sw.load(tmp_path / "x.safetensors", mmap=mmap)
    assert (x.dtype.name, x.astype(sw.float32).tolist()) == (dtype, [1, -3])


@pytest.mark.parametrize("dtype", EXTENDED_NAMES)
def test_pytorch_reads_our_narrow_floats(tmp_path, torch, dtype):
    sw.save(tmp_path / "x.safetensors", sw.asarray([1, -3], dtype))
    with safetensors.safe_open(tmp_path / "x.safetensors", "pt") as file:
        theirs = file.get_tensor("x")
    assert (theirs.dtype, theirs.float().tolist()) == (getattr(torch, dtype), [1, -3])


@pytest.mark.parametrize("format", ["npy", "npz"])
@pytest.mark.parametrize("dtype", EXTENDED_NAMES)
def test_numpy_formats_refuse_narrow_floats(tmp_path, format, dtype):
    with pytest.raises(sw.FormatError, match=f"no {dtype}.*safetensors"):
        sw.save(tmp_path / f"x.{format}", sw.asarray([1, -3], dtype))
    assert not list(tmp_path.iterdir())


def test_opaque_pairs_of_bytes_are_never_taken_for_float16(tmp_path):
    path = oracles.write(tmp_path / "x.npy", x=np.array([1, -3], sw.bfloat16))
    with pytest.raises(sw.FormatError, match=r"opaque 2-byte.*dtype="):
        sw.load(path)
    assert sw.load(path, dtype=sw.bfloat16).tolist() == [1, -3]
    assert sw.load(path, spec="2 bfloat16").tolist() == [1, -3]


def test_complex128_fits_npy_but_not_safetensors(tmp_path):
    x = sw.asarray([1 + 2j], sw.complex128)
    sw.save(tmp_path / "x.npy", x)
    assert_same(x, np.load(tmp_path / "x.npy"))
    with pytest.raises(sw.FormatError, match="no complex128"):
        sw.save(tmp_path / "x.safetensors", x)


@pytest.mark.parametrize(
    ("shape", "layout"),
    [
        ((2, 3, 4, 5), "NHWC"),
        ((2, 1, 1, 1), "CHWN"),
        ((2, 3, 4, 5), "HWIO"),
        ((2, 3, 4, 5), "OIHW"),
        ((0, 3, 4), "NWC"),
        ((2, 1, 2, 3, 1, 2), (5, 0, 3, 1, 2, 4)),
    ],
)
def test_safetensors_keeps_the_layout_and_its_letters(tmp_path, rng, shape, layout):
    array, path = rng.random(shape, np.float32), tmp_path / "x.safetensors"
    x = sw.empty(shape, layout=layout).copy_from(array)
    sw.save(path, x)
    loaded, mapped = sw.load(path), sw.load(path, mmap=True)
    assert (str(loaded.layout), loaded.strides) == (str(x.layout), x.strides)
    assert loaded.writable
    assert not loaded._buffer.shared
    assert mapped.layout == tuple(range(x.ndim))
    assert mapped.layout.axes == x.layout.axes
    assert_same(loaded, array)
    assert_same(mapped, array)


def test_layouts_are_ordinary_metadata(tmp_path):
    sw.save(tmp_path / "x.safetensors", {"a": VIEWS["nhwc"](), "b": BLOCK})
    with safetensors.safe_open(tmp_path / "x.safetensors", "np") as file:
        assert file.metadata() == {"stridewise.layouts.v1": '{"a": "NHWC"}'}


@pytest.mark.parametrize("layouts", [{"v1": "NHWC"}, {"v1": 0.5}, {"v1": [1, 1]}, {"v2": "WH"}])
def test_a_stale_or_newer_layout_is_passed_over(tmp_path, layouts):
    metadata = {f"stridewise.layouts.{key}": json.dumps({"x": v}) for key, v in layouts.items()}
    header = {"__metadata__": metadata, "x": entry([2, 2], 0, 4, "U8")}
    (tmp_path / "x").write_bytes(safetensors_bytes(header, bytes([1, 2, 3, 4])))
    x = sw.load(tmp_path / "x")
    assert (x.tolist(), x.layout) == ([[1, 2], [3, 4]], "HW")


@mapped_or_not
@pytest.mark.parametrize("format", ARCHIVES)
def test_names_and_their_order_survive(tmp_path, format, mmap):
    names = ["z", "a/b", "", "file", "x.npy", "é\n猫", "layer10", "layer2"]
    arrays = {name: np.arange(3).astype(dtype) for name, dtype in zip(names, DTYPES, strict=False)}
    sw.save(tmp_path / f"x.{format}", arrays)
    loaded = sw.load_all(tmp_path / f"x.{format}", mmap=mmap)
    assert list(loaded) == [tensor.name for tensor in loaded.values()] == names
    theirs = oracles.read(tmp_path / f"x.{format}")
    for name, array in arrays.items():
        assert_same(loaded[name], array)
        assert_same(theirs[name], array)


def test_safetensors_keeps_every_tensor_aligned(tmp_path):
    sw.save(tmp_path / "x.safetensors", {dtype: np.ones(3, dtype) for dtype in DTYPES})
    mapped = sw.load_all(tmp_path / "x.safetensors", mmap=True)
    assert all(x.numpy().ctypes.data % x.itemsize == 0 for x in mapped.values())
