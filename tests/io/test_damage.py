"""Damaged files give `FormatError`, and nothing is run or allocated on their word."""

import struct
import tracemalloc
import zipfile

import numpy as np
import pytest

import stridewise as sw
from tests.io import oracles
from tests.io.oracles import entry, npy_bytes, safetensors_bytes

BLOCK = np.arange(24, dtype=np.float32).reshape(1, 2, 3, 4)
KINDS = ["npy", "npz", "compressed.npz", "safetensors"]
mapped_or_not = pytest.mark.parametrize("mmap", [False, True])


def healthy(folder, kind):
    path = folder / f"x.{kind}"
    if kind == "compressed.npz":
        np.savez_compressed(path, a=BLOCK, b=np.arange(3))
    else:
        x = sw.asarray(BLOCK, layout="NHWC")
        sw.save(path, x if kind == "npy" else {"a": x, "b": np.arange(3)})
    return path


def failure(path, mmap=False):
    with pytest.raises(sw.FormatError) as caught:
        sw.load_all(path, mmap=mmap)
    message = str(caught.value)
    assert str(path) in message
    assert message.isprintable()
    return message


def zipped(path, members, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


@mapped_or_not
@pytest.mark.parametrize("kind", ["npy", "safetensors"])
@pytest.mark.parametrize(("change", "fault"), [(-4, "cut short"), (4, "left over")])
def test_a_wrong_length_gives_both_sizes(tmp_path, kind, change, fault, mmap):
    path = healthy(tmp_path, kind)
    whole = path.read_bytes()
    path.write_bytes((whole + bytes(4))[: len(whole) + change])
    message = failure(path, mmap)
    assert fault in message
    assert f"expected {len(whole)} bytes" in message
    assert f"found {len(whole) + change}" in message


@mapped_or_not
@pytest.mark.parametrize("kind", KINDS)
def test_a_file_cut_anywhere_is_refused(tmp_path, kind, mmap):
    path = healthy(tmp_path, kind)
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        message = failure(path, mmap)
        assert f"found {length}" in message or f"its {length} bytes" in message


# NumPy and Python's parser warn about some headers before they accept or refuse them.
@pytest.mark.filterwarnings("ignore")
@mapped_or_not
@pytest.mark.parametrize("kind", KINDS)
def test_random_damage_gives_only_our_errors(tmp_path, rng, kind, mmap):
    path = healthy(tmp_path, kind)
    whole, messages = path.read_bytes(), []
    for _ in range(500):
        damaged = bytearray(whole)
        for place in rng.integers(len(whole), size=rng.integers(1, 4)):
            choices = [rng.bytes(1), rng.bytes(4), b"\xff" * 4, b"-", b"9", b"[", b'"', b"\0"]
            patch = choices[rng.integers(len(choices))]
            damaged[place : place + (len(patch) if rng.random() < 0.9 else 0)] = patch
        path.write_bytes(damaged)
        try:
            for tensor in sw.load_all(path, mmap=mmap).values():
                tensor.tolist()
        except sw.FormatError as error:
            messages.append(str(error))
    assert len(messages) > 100
    assert all(str(path) in message and message.isprintable() for message in messages)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (npy_bytes((1 << 40,)), f"expected {128 + (4 << 40)} bytes"),
        (npy_bytes((-1,)), "not an integer from 0"),
        (npy_bytes((True,), data=bytes(4)), "not an integer from 0"),
        (npy_bytes((0, 1 << 62, 1 << 62)), "too large"),
        (npy_bytes((1,) * 65, data=bytes(4)), "65 axes"),
        (npy_bytes((1,), [("\x1b[2J", "<f4")], bytes(4)), "cannot hold its dtype"),
        (npy_bytes((1,), "<M8[s]", bytes(8)), "datetime64"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff{", "expected at least 4294967307"),
        (b"\x93NUMPY\x01\x00\xff\xff" + bytes(0xFFFF), "up to 10000"),
        (b"\x93NUMPY\x01\x00\x03\x00(((", "header is damaged"),
        (b"\x93NUMPY\x04\x00", "version 4.0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@mapped_or_not
def test_bad_npy_headers(tmp_path, content, words, mmap):
    (tmp_path / "x.npy").write_bytes(content)
    assert words in failure(tmp_path / "x.npy", mmap)
    assert words in failure(zipped(tmp_path / "x.npz", {"x.npy": content}), mmap)


@pytest.mark.parametrize(
    ("header", "words"),
    [
        ({"x": entry([1 << 40], 0, 8)}, f"expected {4 << 40} bytes"),
        ({"x": entry([1 << 40], 0, 4 << 40)}, "cut short"),
        ({"x": entry([2.0], 0, 8)}, "not an integer"),
        ({"x": entry([10**4000] * 2, 0, 8)}, "not an integer"),
        ({"x": entry([2], 8, 0)}, "lacks a valid"),
        ({"x": entry([2], 0, 8, ["F32"])}, "lacks a valid"),
        ({"x": None}, "lacks a valid"),
        ({"x": entry([16], 0, 8, "F3")}, "dtype, 'F3'"),
        ({"x": entry([18], 0, 8, "F4")}, "expected 9 bytes"),
        ({"x": entry([2], 0, 8), "\x1b[2J": entry([1], 4, 8)}, "overlap"),
        ({"x": entry([1], 4, 8)}, "gaps"),
        ({"__metadata__": {"stridewise.layouts.v1": "{"}}, "metadata"),
        ('{"x": 1, "x": 2}', "'x' appears twice"),
        ('{"x":' + "[" * 100_000, "header is damaged"),
        ("[]", "not a JSON object"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_bad_safetensors_headers(tmp_path, header, words):
    (tmp_path / "x.safetensors").write_bytes(safetensors_bytes(header, bytes(8)))
    assert words in failure(tmp_path / "x.safetensors")


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_zip_directory_cannot_claim_more_than_the_file_holds(tmp_path, method):
    header = npy_bytes((1 << 28,))
    path = zipped(tmp_path / "x.npz", {"x.npy": header}, method)
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, content.index(b"PK\x01\x02") + 24, len(header) + (1 << 30))
    path.write_bytes(content)
    tracemalloc.start()
    try:
        assert "more than its" in failure(path)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


def test_a_zip_directory_cannot_lose_members(tmp_path):
    path = healthy(tmp_path, "npz")
    content = bytearray(path.read_bytes())
    # The first member's comment now swallows the entry of the second.
    struct.pack_into("<H", content, content.index(b"PK\x01\x02") + 32, 200)
    path.write_bytes(content)
    assert "expected 2 members, found 1" in failure(path)


def test_changed_npz_data_fails_its_checksum(tmp_path):
    path = oracles.write(tmp_path / "x.npz", x=np.zeros(100_000))
    content = bytearray(path.read_bytes())
    content[len(content) // 2] = 1
    path.write_bytes(content)
    assert "CRC" in failure(path)


def test_other_zip_archives_are_explained(tmp_path):
    path, one = tmp_path / "x.npz", npy_bytes((), data=bytes(4))
    assert "no .npy files" in failure(zipped(path, {"notes/readme": b""}))
    assert "two members named 'x'" in failure(zipped(path, {"x.npy": one, "x": one}))
    assert "zip method 12" in failure(zipped(path, {"x.npy": one}, zipfile.ZIP_BZIP2))


class Marker:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize("format", ["npy", "npz"])
def test_pickles_are_never_run(tmp_path, format):
    path = oracles.write(tmp_path / f"x.{format}", x=np.array([Marker(tmp_path / "ran")]))
    assert "pickled" in failure(path)
    assert not (tmp_path / "ran").exists()
