"""Sparse tensors in files stay sparse."""

import io
import json

import numpy as np
import pytest
import safetensors.numpy

import stridewise as sw

SHAPE = (3_000_000, 4_000_000)  # too large to densify
KEYS, VALUES = [5, 11_999_999_999_999], [0.5, -2.0]


@pytest.fixture
def sparse():
    return sw.sparse.from_keys(KEYS, VALUES, SHAPE)


@pytest.mark.parametrize("format", ["safetensors", "niutensor"])
@pytest.mark.parametrize("mmap", [False, True])
def test_sparse_and_dense_share_a_file(tmp_path, sparse, format, mmap):
    given = {"a": [1.0], "s": sparse, "none": sw.sparse.zeros((2, 2)), "z": [2.0]}
    sw.save(tmp_path / "x", given, format)
    loaded = sw.load_all(tmp_path / "x", mmap=mmap)
    assert list(loaded) == list(given)
    found = loaded["s"]
    assert (found.name, found.shape, found.dtype) == ("s", SHAPE, sw.float32)
    assert (found.keys.tolist(), found.values.tolist(), loaded["none"].nnz) == (KEYS, VALUES, 0)


def test_other_readers_see_keys_and_values(tmp_path, sparse):
    sw.save(tmp_path / "s.safetensors", sparse)
    with safetensors.safe_open(tmp_path / "s.safetensors", "np") as file:
        assert json.loads(file.metadata()["stridewise.sparse.v1"]) == {"s": list(SHAPE)}
        assert [file.get_tensor(f"s.{part}").tolist() for part in ("keys", "values")] == [
            KEYS,
            VALUES,
        ]


def test_a_full_sparse_record_is_still_marked_sparse():
    stream = io.StringIO()
    sw.save(stream, {"s": sw.sparse.from_dense([1.0, 2.0])}, "niutensor")
    assert stream.getvalue() == (
        "s order=1 dimsize=2 dtype=X_FLOAT dense=0.999999\n2 [0]1.00000000e+00 [1]2.00000000e+00 \n"
    )


def test_the_first_entries_are_reported_as_partial(tmp_path, sparse):
    sw.save(tmp_path / "x", sparse, "niutensor", count=1)
    with pytest.raises(sw.FormatError, match="1 of at least 2 entries"):
        sw.load(tmp_path / "x")
    assert sw.load(tmp_path / "x", partial=True).keys.tolist() == KEYS[:1]


@pytest.mark.parametrize("format", ["npy", "npz", "raw", "megdnn", "csv", "nntrainer"])
def test_other_formats_refuse(tmp_path, sparse, format):
    with pytest.raises(sw.FormatError, match=r"is sparse.*safetensors"):
        sw.save(tmp_path / "x", sparse, format)


def test_a_part_cannot_take_the_name_of_another_tensor(tmp_path, sparse):
    with pytest.raises(sw.FormatError, match=r"needs the name 's\.values'"):
        sw.save(tmp_path / "x.safetensors", {"s": sparse, "s.values": [1]})


@pytest.mark.parametrize(
    ("keys", "shape", "words"),
    [
        ([0, 4], [2, 2], "key 4 lies outside"),
        ([1, 0], [2, 2], "must ascend"),
        ([0], [2, 2], "one int64 key for each"),
        ([0, 1], "2x2", "not a list"),
        ([0, 1], [1 << 40] * 2, "too large"),
    ],
)
def test_damaged_parts_are_explained(tmp_path, keys, shape, words):
    parts = {"s.keys": np.array(keys), "s.values": np.ones(2)}
    metadata = {"stridewise.sparse.v1": json.dumps({"s": shape})}
    safetensors.numpy.save_file(parts, tmp_path / "x", metadata)
    with pytest.raises(sw.FormatError, match=words):
        sw.load(tmp_path / "x")
