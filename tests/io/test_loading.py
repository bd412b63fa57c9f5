"""Choosing a format and a tensor, and who owns the memory."""

import os
import subprocess
import sys

import numpy as np
import pytest

import stridewise as sw
from tests.io import oracles
from tests.io.oracles import ARCHIVES, FORMATS, assert_same
from tests.io.systems import posix_only

VALUES = np.array([4, 5, 6], np.float32)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("size", [3, 700_001])
def test_a_loaded_tensor_owns_its_memory(tmp_path, rng, format, size):
    array = rng.random(size, np.float32)
    path = oracles.write(tmp_path / f"x.{format}", x=array)
    x = sw.load(path)
    assert not x._buffer.shared
    x += 1
    assert_same(x, array + 1)
    assert_same(oracles.read(path)["x"], array)


@pytest.mark.parametrize("format", FORMATS)
def test_a_mapped_tensor_is_a_read_only_view_of_the_file(tmp_path, format):
    path = oracles.write(tmp_path / f"x.{format}", x=VALUES)
    x = sw.load(path, mmap=True)
    assert x._buffer.shared
    assert not x.numpy().flags.writeable
    with pytest.raises(sw.ReadOnlyError):
        x[0] = 1
    with open(path, "r+b") as file:
        file.seek(path.read_bytes().index(VALUES.tobytes()))
        file.write(np.float32(9).tobytes())
    assert x.tolist() == [9, 5, 6]


@pytest.mark.parametrize("name", ["a", "ab", "abc", "abcd"])
def test_mapped_npz_members_compute_at_any_alignment(tmp_path, rng, engine, name):
    array = rng.random((67, 67), np.float32)
    x = sw.load(oracles.write(tmp_path / "x.npz", **{name: array}), mmap=True)
    assert_same(x + x, array + array)
    np.testing.assert_allclose(x @ x, array @ array, rtol=1e-5)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("name", ["y", "y.bin", "y.npy", "y.npz", "y.safetensors"])
def test_content_decides_before_the_extension(tmp_path, format, name):
    path = oracles.write(tmp_path / f"x.{format}", x=VALUES).rename(tmp_path / name)
    assert_same(sw.load(str(path)), VALUES)


def test_a_named_format_decides_before_the_content(tmp_path):
    path = oracles.write(tmp_path / "x.npz", x=VALUES)
    assert_same(sw.load(path, format="npz"), VALUES)
    with pytest.raises(sw.FormatError, match="as npy: it starts with b'PK"):
        sw.load(path, format="npy")
    with pytest.raises(sw.ArgumentError, match=r"npy, .*safetensors.*, not 'hdf5'"):
        sw.load(path, format="hdf5")


def test_an_npy_tensor_is_named_after_its_file(tmp_path):
    path = oracles.write(tmp_path / "layer1.0.npy", x=VALUES)
    assert list(sw.load_all(path)) == [sw.load(path).name] == ["layer1.0"]


@pytest.mark.parametrize("format", ARCHIVES)
def test_a_missing_or_wrong_name_lists_the_names(tmp_path, format):
    path = oracles.write(tmp_path / f"x.{format}", **{"bias": VALUES, "w\x1b[2J": VALUES + 1})
    assert_same(sw.load(path, "w\x1b[2J"), VALUES + 1)
    for name, advice in [(None, "load_all"), ("bais", "Did you mean 'bias'"), (0, "named 0")]:
        with pytest.raises(sw.ArgumentError, match=advice) as caught:
            sw.load(path, name)
        assert r"'bias', 'w\x1b[2J'" in str(caught.value)


def test_a_long_list_of_names_is_cut(tmp_path):
    path = oracles.write(tmp_path / "x.npz", **{f"t{index}": VALUES for index in range(50)})
    with pytest.raises(sw.ArgumentError, match="'t19' and 30 more"):
        sw.load(path)


@pytest.mark.parametrize("format", ARCHIVES)
def test_a_file_may_hold_nothing(tmp_path, format):
    path = tmp_path / f"x.{format}"
    sw.save(path, {})
    assert sw.load_all(path) == oracles.read(path) == {}
    with pytest.raises(sw.ArgumentError, match="no tensors"):
        sw.load(path)


def test_an_unsupported_member_does_not_hide_the_others(tmp_path):
    path = oracles.write(tmp_path / "x.npz", x=VALUES, labels=np.array(["cat"]))
    assert_same(sw.load(path, "x"), VALUES)
    with pytest.raises(sw.FormatError, match=r"'labels'.*U3"):
        sw.load(path, "labels")
    with pytest.warns(UserWarning, match="skipped 'labels': it holds text"):
        assert list(sw.load_all(path)) == ["x"]


def test_what_is_not_a_tensor_file_is_explained(tmp_path):
    with pytest.raises(FileNotFoundError):
        sw.load(tmp_path / "absent.npy")
    with pytest.raises(IsADirectoryError):
        sw.load(tmp_path)
    with pytest.raises(sw.DTypeError, match="path"):
        sw.load(3)
    (tmp_path / "notes.dat").write_text("hello")
    with pytest.raises(sw.FormatError, match=r"notes\.dat.*no header.*spec="):
        sw.load(tmp_path / "notes.dat")


@posix_only
def test_a_named_pipe_is_not_loaded(tmp_path):
    os.mkfifo(tmp_path / "pipe.npy")
    with pytest.raises(sw.ArgumentError, match="not a regular file"):
        sw.load(tmp_path / "pipe.npy")


def test_importing_loads_nothing_for_files():
    script = (
        "import sys, numpy; before = set(sys.modules); import stridewise.io; "
        "print(*set(sys.modules) - before)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "stridewise.io" in loaded
    assert not loaded & {"zipfile", "json", "safetensors", "ml_dtypes", "tempfile", "llvmlite"}
