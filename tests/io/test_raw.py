"""Files without headers, and specs applied to those with one."""

import numpy as np
import pytest

import stridewise as sw
from stridewise.io.formats.raw import decode
from stridewise.io.listing import TensorFile
from tests.io.oracles import assert_same

BLOCK = np.arange(120, dtype=np.float32).reshape(2, 3, 4, 5)
PADDED = np.pad(BLOCK, ((0, 0), (0, 1), (0, 0), (0, 0))).reshape(2, 1, 4, 4, 5)
PHYSICAL = {
    "NCHW": BLOCK,
    "NHWC": BLOCK.transpose(0, 2, 3, 1),
    "CHWN": BLOCK.transpose(1, 2, 3, 0),
    "NCHW4c": PADDED.transpose(0, 1, 3, 4, 2),
    "CHWN4": PADDED.transpose(1, 3, 4, 0, 2),
    "NHWCD4": PADDED.transpose(0, 3, 1, 4, 2),
}
mapped_or_not = pytest.mark.parametrize("mmap", [False, True])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "x.raw"


@pytest.mark.parametrize("layout", PHYSICAL)
@pytest.mark.parametrize("dtype", ["<f4", ">i2"])
@pytest.mark.parametrize(("offset", "padding"), [(0, 0), (3, 0), (8, 5)])
def test_every_field_of_a_spec_places_the_bytes(path, layout, dtype, offset, padding):
    stored = PHYSICAL[layout].astype(dtype, order="C")
    rows = stored.reshape(np.prod(stored.shape[: layout.index("H") + 1]), -1)
    content = bytes(offset) + b"".join(row.tobytes() + bytes(padding) for row in rows)
    pitch = rows[0].nbytes + padding if padding else None
    spec = sw.Spec(BLOCK.shape, dtype=dtype, layout=layout, offset=offset, row_pitch=pitch)
    sw.save(path, BLOCK, spec=spec)
    assert path.read_bytes() == content
    assert spec.file_size == len(content)
    for given in (spec, str(spec.replace(batch=-1)) if layout[0] == "N" else spec):
        for mmap in (False, True):
            x = sw.load(path, spec=given, mmap=mmap)
            assert_same(x, BLOCK.astype(dtype[1:]))
            assert x.writable != mmap
            spec.check(x)
    assert_same(decode(np.frombuffer(content, np.uint8), spec), BLOCK.astype(dtype[1:]))


@mapped_or_not
@pytest.mark.parametrize("padding", [0, 8])
def test_quantised_blocks_load_as_real_numbers(path, rng, padding, mmap):
    stored = rng.integers(-128, 128, (1, 2, 3, 3, 8), np.int8)
    stored[0, 1, 2, 0, 1] = 6
    rows = np.pad(stored.reshape(6, 24), ((0, 0), (0, padding)), constant_values=99)
    rows.tofile(path)
    spec = f"1x10x3x3 NCHW8c int8 scale=0.5 zero_point=-4 row_pitch={24 + padding}"
    x = sw.load(path, spec=spec, mmap=mmap)
    assert x[0, 9, 2, 0].item() == 5.0
    assert_same(
        x, (stored.transpose(0, 1, 4, 2, 3).reshape(1, 16, 3, 3)[:, :10] + np.float32(4)) / 2
    )


def test_quantising_rounds_saturates_and_pads_with_the_zero_point(path):
    spec = "1x5x1x1 NCHW8c uint8 scale=2 zero_point=7"
    sw.save(path, np.reshape([1.0, 3.0, 3.1, -99.0, np.inf], (1, 5, 1, 1)), spec=spec)
    assert list(path.read_bytes()) == [7, 9, 9, 0, 255, 7, 7, 7]


@pytest.mark.parametrize(
    ("values", "spec", "words"),
    [
        ([np.nan], "1 uint8 scale=2", "NaN"),
        ([256], "1 uint8", "cannot hold its value 256"),
        ([0.5], "1 int32", "cannot hold its value 0.5"),
        ([1, 2], "3 int64", r"expected shape \(3,\)"),
        ([1], {"y": "1 int64"}, "no entry for 'x'"),
    ],
)
def test_values_that_a_spec_would_lose_are_refused(path, values, spec, words):
    with pytest.raises(sw.Error, match=words):
        sw.save(path, values, spec=spec)
    assert not path.exists()


def test_a_tensor_keeps_its_layout_and_an_array_is_row_major(path):
    x = sw.asarray(BLOCK, layout="NHWC")[:, ::-1]
    sw.save(path, x)
    assert path.read_bytes() == BLOCK[:, ::-1].transpose(0, 2, 3, 1).tobytes()
    assert_same(sw.load(path, spec=x.spec), BLOCK[:, ::-1])
    for array in (np.asfortranarray(BLOCK), np.broadcast_to(BLOCK[0, 0, 0], (3, 5))):
        sw.save(path, array)
        assert path.read_bytes() == array.tobytes()


@mapped_or_not
@pytest.mark.parametrize(("size", "fault"), [(476, "cut short"), (484, "left over"), (0, "short")])
def test_a_wrong_size_gives_path_and_both_sizes(path, size, fault, mmap):
    path.write_bytes(bytes(size))
    with pytest.raises(sw.FormatError, match=rf"x\.raw.*{fault}.*expected 480 .*found {size}\."):
        sw.load(path, spec=sw.Spec(BLOCK.shape), mmap=mmap)


def test_a_mapped_raw_tensor_survives_saving_over_its_file(path):
    sw.save(path, [4.0, 5.0, 6.0])
    x = sw.load(path, dtype=sw.float32, mmap=True)
    sw.save(path, x[::-1])
    assert (x.tolist(), np.fromfile(path, "f4").tolist()) == ([4, 5, 6], [6, 5, 4])


@mapped_or_not
def test_scalars_empty_tensors_and_booleans(path, mmap):
    path.write_bytes(b"")
    assert sw.load(path, spec="0x3 row_pitch=16", mmap=mmap).shape == (0, 3)
    path.write_bytes(b"\x00\x02")
    assert sw.load(path, spec="scalar int16 byte_order=big", mmap=mmap).item() == 2
    assert sw.load(path, dtype=">u2", mmap=mmap).tolist() == [2]
    assert sw.load(path, dtype=sw.bool).numpy().tobytes() == b"\x00\x01"


def test_values_that_look_like_a_header_yield_to_an_exact_spec(path):
    path.write_bytes(b"\x93NUMPY")
    assert sw.load(path, spec="6 uint8").tolist() == list(b"\x93NUMPY")


def test_a_listing_tells_headerless_from_damaged(path):
    BLOCK.tofile(path)
    with TensorFile(path) as file:
        assert (file.headerless, file.names, file.bytes.tobytes()) == (True, [], BLOCK.tobytes())
    path.write_bytes(b"Float32 1 9\n")
    with pytest.raises(sw.FormatError, match="cut short"):
        TensorFile(path)


@pytest.mark.parametrize("stored", [BLOCK, PHYSICAL["NHWC"], PHYSICAL["NHWC"].ravel()])
def test_a_spec_explains_an_array_in_logical_or_memory_order(tmp_path, stored):
    np.save(tmp_path / "x.npy", stored.astype(np.uint8))
    x = sw.load(tmp_path / "x.npy", spec="?x4x5x3 NHWC uint8 scale=2")
    assert_same(x, 2 * BLOCK)
    assert x.layout == "NHWC"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"spec": "3x3x3 HWC"}, "both as it is and in memory order"),
        ({"spec": "9x3"}, "does not fit"),
        ({"spec": "3x3x3 int32"}, "holds float32"),
        ({"spec": "3x3x3 offset=4"}, "for raw files"),
        ({"dtype": "float16"}, "holds float32"),
        ({"dtype": "float32", "spec": "3x3x3"}, "not both"),
    ],
)
def test_a_spec_that_contradicts_a_header_is_refused(tmp_path, options, words):
    np.save(tmp_path / "x.npy", np.zeros((3, 3, 3), np.float32))
    with pytest.raises(sw.Error, match=words):
        sw.load(tmp_path / "x.npy", **options)


def test_several_raw_tensors_lie_end_to_end(path):
    specs = {"a": "2 int16", "b": "1 uint8 offset=1"}
    sw.save(path, {"a": [1, 2], "b": [3]}, spec=specs)
    assert path.read_bytes() == bytes([1, 0, 2, 0, 0, 3])
    assert {k: x.tolist() for k, x in sw.load_all(path, specs).items()} == {"a": [1, 2], "b": [3]}


WEIGHTS = {"w": "1x1x2x3 NCHW float32", "b": "1x1x1x3 NCHW float32"}
TRAILER = np.array([7, 900], np.uint32).tobytes()


@pytest.mark.parametrize(
    ("rest", "extras"),
    [
        (b"", {}),
        (TRAILER, {"epoch": 7, "iteration": 900}),
        (
            b"adam" + np.ones(18, "f4").tobytes() + TRAILER,
            {"adam": [1] * 18, "epoch": 7, "iteration": 900},
        ),
    ],
    ids=["bare", "trailer", "adam"],
)
def test_nntrainer_sections_are_found_and_written_back(path, rest, extras):
    content = BLOCK.ravel()[:9].tobytes() + rest
    path.write_bytes(content)
    loaded = sw.load_all(path, WEIGHTS, "nntrainer")
    weights = {"w": [[[[0, 1, 2], [3, 4, 5]]]], "b": [[[[6, 7, 8]]]]}
    assert {name: x.tolist() for name, x in loaded.items()} == weights | extras
    sw.save(path, loaded, "nntrainer")
    assert path.read_bytes() == content


@pytest.mark.parametrize(
    ("size", "specs", "words"),
    [
        (32, WEIGHTS, "'b': it is cut short"),
        (48, WEIGHTS, "cover 36 of its 48 bytes"),
        (4, {"w": "4 int8"}, "not int8"),
        (4, None, "spec="),
    ],
)
def test_nntrainer_specs_must_account_for_the_file(path, size, specs, words):
    path.write_bytes(bytes(size))
    with pytest.raises(sw.FormatError, match=words):
        sw.load_all(path, specs, "nntrainer")


@pytest.mark.parametrize("mmap", [False, True])
def test_channels_padded_as_ncnn_pads_them(tmp_path, mmap):
    x = np.arange(2 * 3 * 49, dtype="f4").reshape(2, 3, 7, 7)
    stored = np.pad(x.reshape(2, 3, 49), ((0, 0), (0, 0), (0, 3))).tobytes()
    sw.save(path := tmp_path / "x.raw", x, spec="2x3x7x7 channel_pitch=208")
    assert path.read_bytes() == stored
    for data in (stored, stored[:-12]):
        path.write_bytes(data)
        for spec in ("2x3x7x7 channel_pitch=208", "?x3x7x7 channel_pitch=208"):
            assert sw.load(path, spec=spec, mmap=mmap).tolist() == x.tolist()


def test_rows_and_blocks_of_channels_may_both_be_padded(tmp_path):
    x = np.arange(1, 49, dtype="u1").reshape(1, 8, 2, 3)
    rows = x.reshape(2, 4, 2, 3).transpose(0, 2, 3, 1).reshape(2, 2, 12)
    stored = np.pad(np.pad(rows, ((0, 0), (0, 0), (0, 1))).reshape(2, 26), ((0, 0), (0, 6)))
    spec = "1x8x2x3 NCHW4c uint8 row_pitch=13 channel_pitch=32"
    sw.save(path := tmp_path / "x.raw", x, spec=spec)
    assert path.read_bytes() == stored.tobytes()
    assert sw.load(path, spec=spec).tolist() == x.tolist()


@pytest.mark.parametrize(
    ("layout", "given", "axis"),
    [
        ("NCHW", None, 1),
        ("NHWC", None, 1),
        ("NCHW4c", None, 1),
        ("NCHW4c", 2, 2),
        ("HWIO", None, 0),
    ],
)
def test_each_channel_may_have_its_own_scale(tmp_path, rng, layout, given, axis):
    codes = rng.integers(-128, 128, (3, 3, 3, 2)).astype("i1")
    scale, zero = np.array([0.5, 0.25, 4]), np.array([0, -3, 7])
    x = np.moveaxis((np.moveaxis(codes, axis, -1) - zero) * scale, -1, axis).astype("f4")
    plain = sw.Spec(x.shape, dtype="int8", layout=layout)
    spec = plain.replace(scale=scale, zero_point=zero, scale_axis=given)
    assert sw.Spec.parse(str(spec)) == spec != spec.replace(scale_axis=(axis + 1) % 3)
    sw.save(path := tmp_path / "x.raw", x, spec=spec)
    assert sw.load(path, spec=plain).tolist() == codes.tolist()
    assert sw.load(path, spec=spec).tolist() == x.tolist()


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("1x3x7x7 channel_pitch=100", "takes 196"),
        ("1x7x7x3 NHWC channel_pitch=16", "needs a layout such as NCHW"),
        ("1x3x7x7 int8 scale=0,5", "scale has 2 values, but axis 1"),
        ("1x2x7x7 int8 scale=0,5", "must not be 0"),
        ("2x2 int8 scale=1,2", "give scale_axis"),
    ],
)
def test_pitches_and_scales_must_fit_their_channels(spec, message):
    with pytest.raises(sw.Error, match=message):
        sw.Spec.parse(spec)
