"""Descriptors, pipes, and streams that take or give only part of what they are asked to."""

import io
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import stridewise as sw
from stridewise.io import streams
from stridewise.io.table import FORMATS
from tests.io.oracles import assert_same
from tests.io.systems import posix_only

SMALL = np.arange(60, dtype=np.float32).reshape(6, 10)
LARGE = np.arange(40_000, dtype=np.float32).reshape(-1, 10)  # more than a pipe holds
every_format = pytest.mark.parametrize("format", [row.name for row in FORMATS if row.write])


def content(array, format):
    sw.save(stream := io.BytesIO(), {"x": array}, format)
    return stream.getvalue()


class Trickle(io.RawIOBase):
    """Moves seven bytes at a time."""

    def __init__(self, data=b""):
        self.held = io.BytesIO(data)
        self.seek = self.held.seek

    readable = writable = seekable = lambda self: True

    def write(self, data):
        return self.held.write(data[:7])

    def readinto(self, buffer):
        return self.held.readinto(memoryview(buffer)[:7])


@every_format
def test_short_writes_and_reads_lose_nothing(format):
    sw.save(stream := Trickle(), {"x": SMALL}, format)
    assert stream.held.getvalue() == content(SMALL, format)
    stream.seek(0)
    assert_same(sw.load(stream, spec="6x10", format=format), SMALL)


def test_short_reads_of_an_image_and_a_checkpoint(torch):
    Image.fromarray(SMALL).save(image := io.BytesIO(), "TIFF")
    torch.save(torch.from_numpy(SMALL[None]), checkpoint := io.BytesIO())
    for stream in (image, checkpoint):
        assert_same(sw.load(Trickle(stream.getvalue())), SMALL[None])


def test_a_text_layer_hides_no_short_write():
    sw.save(stream := io.TextIOWrapper(Trickle(), "utf-8", write_through=True), SMALL, "csv")
    assert stream.buffer.held.getvalue() == content(SMALL, "csv")


@every_format
@pytest.mark.parametrize("buffering", [0, -1])
@posix_only
def test_a_pipe_that_does_not_block_gets_everything(format, buffering):
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    with ThreadPoolExecutor() as pool, open(reading, "rb") as source:
        received = pool.submit(source.read)
        with open(writing, "wb", buffering) as stream:
            sw.save(stream, {"x": LARGE}, format)
        assert received.result() == content(LARGE, format)


@posix_only
def test_a_pipe_that_nobody_reads_is_an_error(monkeypatch):
    monkeypatch.setattr(streams, "PATIENCE", 0.05)
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    with open(reading, "rb"), open(writing, "wb", 0) as stream, pytest.raises(BlockingIOError):
        sw.save(stream, LARGE, "npy")


@every_format
@posix_only
def test_a_named_pipe_is_written_to(tmp_path, format):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor() as pool:
        received = pool.submit(pipe.read_bytes)
        sw.save(pipe, {"x": LARGE}, format)
    assert received.result() == content(LARGE, format)
    assert pipe.is_fifo()


@pytest.mark.parametrize("mode", ["ab", "r+b"])
@posix_only
def test_a_descriptor_is_added_to_and_stays_open(tmp_path, mode):
    (log := tmp_path / "log").write_bytes(b"before\n")
    with open(log, mode, 0) as file:
        (link := tmp_path / "link").symlink_to(f"/dev/fd/{file.fileno()}")
        sw.save(link, SMALL, "csv")
        with pytest.raises(sw.FormatError, match="whole file"):
            sw.save(link, SMALL, "npz")
        file.write(b"after\n")
    assert log.read_bytes() == b"before\n" + content(SMALL, "csv") + b"after\n"


@posix_only
def test_convert_appends_to_standard_output_and_says_nothing_there(tmp_path):
    np.save(tmp_path / "x.npy", SMALL)
    (log := tmp_path / "log.txt").write_bytes(b"before\n")
    command = [sys.executable, "-m", "stridewise.cli", "convert", tmp_path / "x.npy", "/dev/stdout"]
    with open(log, "ab") as file:
        subprocess.run([*command, "--to-format", "text"], stdout=file, check=True)
    assert log.read_bytes() == b"before\n" + content(SMALL, "text")


@posix_only
def test_a_terminal_is_written_to():
    controller, terminal = os.openpty()
    with open(controller, "rb", 0) as screen, open(terminal, "rb"):
        sw.save(os.ttyname(terminal), [[1, 2]], "csv")
        assert screen.read(3) == b"1,2"
