"""Records in open files, reading into existing tensors, and MegDNN's records."""

import io

import numpy as np
import pytest

import stridewise as sw
from tests.io.oracles import assert_same

A, B = np.arange(6, dtype=np.float32).reshape(2, 3), np.array([7, 8], np.int32)


@pytest.mark.parametrize("format", ["niutensor", "megdnn", "npy", "raw"])
def test_records_are_appended_and_read_in_turn(tmp_path, format):
    path = tmp_path / "log"
    for name, array in {"a": A, "b": B}.items():
        with open(path, "ab") as file:
            sw.save(file, {name: array}, format)
    spec_a, spec_b = ("2x3", "? int32") if format == "raw" else (None, None)
    out = sw.zeros((2, 3), layout="WH")
    with open(path, "rb") as file:
        assert sw.load(file, "a", spec_a, out=out) is out
        assert_same(sw.load(file, "b", spec_b), B)
        assert file.tell() == path.stat().st_size
        for named in (None, format):
            with pytest.raises(EOFError):
                sw.load(file, spec=spec_b, format=named)
    assert_same(out, A)
    assert out.layout == "WH"


@pytest.mark.parametrize(
    ("name", "shape", "dtype", "error", "words"),
    [
        ("b", (2, 3), "f4", sw.FormatError, "expected the label 'b' at byte 0, found 'a'"),
        ("a", (3, 2), "f4", sw.ShapeError, r"\(2, 3\), but out has \(3, 2\)"),
        ("a", (1, 2, 3), "f4", sw.ShapeError, "out has"),
        ("a", (2, 3), "i4", sw.DTypeError, "float32, but out is int32"),
    ],
)
def test_a_mismatch_changes_neither_stream_nor_tensor(name, shape, dtype, error, words):
    stream, out = io.BytesIO(), sw.ones(shape, dtype=dtype)
    sw.save(stream, {"a": A, "b": B}, "niutensor")
    stream.seek(0)
    with pytest.raises(error, match=words):
        sw.load(stream, name, out=out)
    assert sw.all(out == 1)
    assert_same(sw.load(stream), A)


def test_a_path_loads_into_a_tensor_too(tmp_path):
    np.savez(tmp_path / "x.npz", a=A, b=B)
    out = sw.zeros((4, 3))
    sw.load(tmp_path / "x.npz", "a", out=out[::2])
    assert out.tolist() == [[0, 1, 2], [0, 0, 0], [3, 4, 5], [0, 0, 0]]


def test_out_stands_in_for_the_spec_of_raw_data(tmp_path):
    A.tofile(tmp_path / "x.raw")
    for given in (tmp_path / "x.raw", io.BytesIO(A.tobytes() + b"next")):
        assert_same(sw.load(given, out=sw.zeros((3, 2), layout="WH")), A.T)


def test_a_failed_save_adds_nothing():
    stream = io.BytesIO()
    with pytest.raises(sw.FormatError, match="'b': the format has no float64"):
        sw.save(stream, {"a": A, "b": np.ones(2)}, "megdnn")
    assert stream.getvalue() == b""


@pytest.mark.parametrize("format", ["npz", "safetensors"])
def test_an_archive_fills_a_stream_and_cannot_be_appended_to(format):
    stream = io.BytesIO()
    sw.save(stream, {"a": A, "b": B}, format)
    with pytest.raises(sw.FormatError, match="whole file"):
        sw.save(stream, {"c": B}, format)
    assert_same(sw.load(io.BytesIO(stream.getvalue()), "b"), B)
    assert list(sw.load_all(io.BytesIO(stream.getvalue()))) == ["a", "b"]


def test_the_wrong_kind_of_stream_is_explained():
    with pytest.raises(sw.ArgumentError, match='"rb"'):
        sw.load(io.StringIO("1 2"))
    with pytest.raises(sw.ArgumentError, match='"wb"'):
        sw.save(io.StringIO(), A, "npy")
    with pytest.raises(sw.ArgumentError, match="needs a path"):
        sw.load(io.BytesIO(b"1 2 3"), mmap=True)


@pytest.mark.parametrize(
    ("values", "named", "content"),
    [
        (np.float32(1), None, b"Float32 1 1\n\0\0\x80\x3f"),
        (np.array([[1, 2], [3, 4]], np.uint8, order="F"), None, b"Uint8 2 2 2\n\1\2\3\4"),
        (np.array([1, -1, -1, 1, 1, 1, 1, 1, 1], np.int8), "IntB1", b"IntB1 1 9\n\xf9\1"),
        (np.array([-3, -1, 1, 3, 3], np.int8), "IntB2", b"IntB2 1 5\n\xe4\3"),
        (np.array([-15, 15, 1], np.int8), "IntB4", b"IntB4 1 3\n\xf0\x08"),
        (np.array([1, 15, 2], np.uint8), "UintB4", b"UintB4 1 3\n\xf1\2"),
    ],
)
def test_megdnn_bytes(values, named, content):
    stream = io.BytesIO()
    sw.save(stream, values, "megdnn", megdnn_dtype=named)
    assert stream.getvalue() == content
    assert_same(sw.load(io.BytesIO(content)), np.atleast_1d(values))


@pytest.mark.parametrize(
    ("values", "named", "words"),
    [([0], "IntB1", r"\[-1, 1\], not 0"), ([1.0], "Int8", "Cast"), ([1], "int4", "one of Float32")],
)
def test_megdnn_refuses_what_it_would_change(values, named, words):
    with pytest.raises(sw.Error, match=words):
        sw.save(io.BytesIO(), values, "megdnn", megdnn_dtype=named)


@pytest.mark.parametrize(
    ("rest", "words"),
    [
        (b"Float32 2 2", "expected 2 sizes, found 1"),
        (b"Float32 1 2", "the end of the file"),
        (b"Uint8 1 1\r\n\1", "text mode"),
        (b"Uint8 1 999999999999\n", "cut short"),
        (b"Uint8 8 1 1 1 1 1 1 1 1\n\1", "8 axes"),
        (b"Float64 1 0\n", "'Float64' is none of"),
        (b"junk", "expected a header"),
    ],
)
def test_a_damaged_megdnn_record_is_no_clean_end(rest, words):
    with pytest.raises(sw.FormatError, match=f"record at byte 11.*{words}"):
        sw.load_all(io.BytesIO(b"Uint8 1 1\n\7" + rest))
