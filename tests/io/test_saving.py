"""Saving replaces a file whole or not at all."""

import os
import stat
import subprocess
import sys

import numpy as np
import pytest

import stridewise as sw
from tests.io import oracles
from tests.io.oracles import ARCHIVES, FORMATS
from tests.io.systems import posix_only


def values(path):
    return oracles.read(path)["x"].tolist()


@pytest.mark.parametrize("format", FORMATS)
def test_a_mapped_tensor_can_be_saved_over_its_own_file(tmp_path, format):
    path = tmp_path / f"x.{format}"
    sw.save(path, sw.asarray([4, 5, 6]))
    x = sw.load(path, mmap=True)
    sw.save(path, x)
    assert values(path) == x.tolist() == [4, 5, 6]
    sw.save(path, sw.asarray([7]))
    assert (values(path), x.tolist()) == ([7], [4, 5, 6])


@pytest.mark.parametrize("format", FORMATS)
@posix_only
def test_a_save_that_fails_midway_leaves_the_old_file(tmp_path, format):
    path = oracles.write(tmp_path / f"x.{format}", x=np.array([4, 5, 6]))
    script = (
        "import resource, sys, numpy, stridewise as sw\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))\n"
        "sw.save(sys.argv[1], numpy.ones(10_000))"
    )
    run = subprocess.run([sys.executable, "-B", "-c", script, path], capture_output=True, text=True)
    assert f"File too large: {str(path)!r}" in run.stderr
    assert values(path) == [4, 5, 6]
    assert list(tmp_path.iterdir()) == [path]


def test_an_interrupted_save_leaves_nothing(tmp_path, monkeypatch):
    def interrupt(descriptor):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        sw.save(tmp_path / "x.npy", [1])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o755])
@posix_only
def test_an_existing_file_keeps_its_permissions(tmp_path, mode):
    path = tmp_path / "x.npy"
    path.touch()
    path.chmod(mode)
    sw.save(path, [1])
    assert (stat.S_IMODE(path.stat().st_mode), values(path)) == (mode, [1])


def test_a_new_file_has_the_usual_permissions(tmp_path):
    (tmp_path / "usual").touch()
    sw.save(tmp_path / "x.npy", [1])
    assert (tmp_path / "x.npy").stat().st_mode == (tmp_path / "usual").stat().st_mode


def test_a_write_protected_file_is_not_replaced(tmp_path, monkeypatch):
    path = oracles.write(tmp_path / "x.npy", x=np.array([4]))
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # no mode would stop root
    with pytest.raises(PermissionError):
        sw.save(path, [1])
    assert values(path) == [4]


@posix_only
def test_a_link_is_followed(tmp_path):
    (tmp_path / "store").mkdir()
    link = tmp_path / "link.npy"
    link.symlink_to("store/x.npy")
    for value in (1, 2):  # dangling at first
        sw.save(link, [value])
        assert link.is_symlink()
        assert values(tmp_path / "store/x.npy") == [value]


def test_a_path_that_can_be_no_file_gives_the_usual_error(tmp_path):
    with pytest.raises(IsADirectoryError):
        sw.save(tmp_path, [1], format="npy")
    with pytest.raises(FileNotFoundError, match=r"absent[/\\]+x\.npy"):
        sw.save(tmp_path / "absent/x.npy", [1])


def test_the_format_comes_from_the_option_or_the_extension(tmp_path):
    sw.save(tmp_path / "a.NPY", [1])
    sw.save(tmp_path / "b.npz", [2], format="npy")
    assert [np.load(tmp_path / name).tolist() for name in ("a.NPY", "b.npz")] == [[1], [2]]
    with pytest.raises(sw.ArgumentError, match="format="):
        sw.save(tmp_path / "c.dat", [3])


@pytest.mark.parametrize("format", ARCHIVES)
def test_a_lone_tensor_is_stored_under_its_name(tmp_path, format):
    sw.save(tmp_path / f"x.{format}", sw.asarray([1], name="bias"))
    assert list(oracles.read(tmp_path / f"x.{format}")) == ["bias"]


@pytest.mark.parametrize("format", FORMATS)
def test_saving_is_repeatable_and_leaves_the_tensor_unshared(tmp_path, format):
    x = sw.ones((2, 3), layout="WH")
    first, second = tmp_path / f"a.{format}", tmp_path / f"b.{format}"
    sw.save(first, {"x": x})
    sw.save(second, {"x": x})
    assert first.read_bytes() == second.read_bytes()
    assert not x._buffer.shared


@pytest.mark.parametrize(
    ("format", "given", "error", "words"),
    [
        ("npy", {"a": [1], "b": [2]}, sw.FormatError, "one tensor, not 2"),
        ("npy", {}, sw.FormatError, "one tensor, not 0"),
        ("npz", {1: [1]}, sw.DTypeError, "must be a str"),
        ("npz", {"a": "text"}, sw.DTypeError, "'a'"),
        ("npz", {"a": {"nested": [1]}}, sw.DTypeError, "'a'"),
        ("npz", {"a\0b": [1]}, sw.FormatError, "cannot keep that name"),
        ("npz", {"a" * 70_000: [1]}, sw.FormatError, "cannot keep that name"),
        ("npz", {"\ud800": [1]}, sw.FormatError, "UTF-8"),
        ("safetensors", {"__metadata__": [1]}, sw.FormatError, "reserves"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(tmp_path, format, given, error, words):
    with pytest.raises(error, match=words):
        sw.save(tmp_path / f"x.{format}", given)
    assert not list(tmp_path.iterdir())
