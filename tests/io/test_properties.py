"""Whatever is done to a file, our parsers give tensors or a `FormatError` that names it."""

import io
import struct
import subprocess
import sys

import numpy as np
import pytest

import stridewise as sw
from tests.io.oracles import assert_same, entry, safetensors_bytes

BLOCK = np.arange(-3, 3, dtype=np.float32).reshape(2, 3) / 4
IO_DUMP = struct.pack("<10I", 9, 0, 7, 2, 3, 0, 0, 0, 0, 0) + b"var={x:1}" + BLOCK.tobytes()
PATCHES = [b"", b"-", b"9" * 19, b"0", b" ", b"\n", b"\r", b",", b"[", b"e", b"\0", b"\xff", b"#"]


def healthy(format):
    if format == "iodump":
        return IO_DUMP
    stream, sparse = io.BytesIO(), sw.sparse.from_dense(BLOCK)
    given = {
        "niutensor": {"a": BLOCK, "s": sparse, "i": [1, 2], "h": BLOCK.astype("f2")},
        "safetensors": sparse,
        "megdnn": {"a": BLOCK, "b": np.array([True, False])},
        "text": BLOCK[None],
        "csv": BLOCK,
    }
    sw.save(stream, given[format], format)
    return stream.getvalue() + (b"IntB2 1 5\n\xe4\3" if format == "megdnn" else b"")


@pytest.mark.parametrize("format", ["niutensor", "megdnn", "iodump", "text", "csv", "safetensors"])
def test_random_damage_gives_only_our_errors(rng, format):
    whole, messages = healthy(format), []
    assert sw.load_all(io.BytesIO(whole))
    for trial in range(400):
        damaged = bytearray(whole[: rng.integers(len(whole))] if trial % 10 == 0 else whole)
        for place in rng.integers(len(whole), size=rng.integers(1, 4)):
            patch = PATCHES[rng.integers(len(PATCHES))] if rng.random() < 0.8 else rng.bytes(1)
            damaged[place : place + rng.integers(2)] = patch
        try:
            sw.load_all(io.BytesIO(damaged), format=format, partial=True)
        except sw.FormatError as error:
            messages.append(str(error))
    assert len(messages) > 100
    assert all("'stream'" in message and message.isprintable() for message in messages)


def test_an_io_dump_gives_its_values_or_both_sizes():
    assert_same(sw.load(io.BytesIO(IO_DUMP)), BLOCK)
    with pytest.raises(sw.FormatError, match=r"iodump.*expected 73 bytes.*found 69"):
        sw.load(io.BytesIO(IO_DUMP[:-4]))


def test_listing_reads_no_data_and_imports_no_dtype(tmp_path):
    path, size = tmp_path / "x.safetensors", 1 << 31
    with open(path, "wb") as file:
        header = safetensors_bytes({"x": entry([size // 2], 0, size, "BF16")})
        file.write(header)
        file.truncate(len(header) + size)  # a hole, which takes no room
    script = (
        "import sys; from stridewise.io.listing import TensorFile\n"
        "x = TensorFile(sys.argv[1]).describe('x')\n"
        "print(x.dtype_name, x.shape[0] * x.itemsize, 'ml_dtypes' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, path], text=True)
    assert printed.split() == ["bfloat16", str(size), "False"]
