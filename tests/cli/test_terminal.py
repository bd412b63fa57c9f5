import io
import subprocess
import sys
import threading

import numpy as np
import pytest

import stridewise as sw
from stridewise.cli import COMMANDS, terminal


def test_help_lists_every_command_and_version_is_the_packages(run):
    commands = run("--help").stdout.partition("Commands:")[2]
    assert [line.split()[0] for line in commands.strip().splitlines()] == list(COMMANDS)
    assert run("--version").stdout == f"stridewise {sw.__version__}\n"


def test_a_mistaken_command_line_has_status_2(run):
    assert "No such command" in run("list", status=2).stderr
    assert "--nothing" in run("ls --nothing", status=2).stderr


def test_info_has_devices_threads_and_the_cache(run, tmp_path, monkeypatch):
    (tmp_path / "kernel.swk1").write_bytes(bytes(2048))
    monkeypatch.setenv("STRIDEWISE_CACHE_DIR", str(tmp_path))
    rows = dict(line.split(maxsplit=1) for line in run("info").stdout.splitlines())
    assert set(map(str, sw.devices())) <= set(rows)
    assert {"cuda", "cuda:0"} & set(rows)
    assert rows["threads"].startswith(f"{sw.get_num_threads()},")
    assert rows["cache"].startswith(f"{tmp_path}: 1 kernel, 2.0 KiB")


class Screen(io.StringIO):
    def __init__(self, is_terminal):
        super().__init__()
        self.isatty = lambda: is_terminal
        self.has_bar = threading.Event()

    def write(self, text):
        if "[bold]work" in text and "50%" in text:
            self.has_bar.set()
        return super().write(text)


def test_long_work_shows_progress_on_a_terminal(monkeypatch):
    monkeypatch.setattr(sys, "stderr", screen := Screen(is_terminal=True))
    monkeypatch.setattr(terminal, "PATIENCE", 0)
    monkeypatch.setenv("TERM", "xterm")
    with terminal.progress("[bold]work", 2) as advance:
        advance()
        assert screen.has_bar.wait(60)


@pytest.mark.parametrize(("is_terminal", "patience"), [(False, 0), (True, 600)])
def test_quick_work_and_pipes_get_no_progress(monkeypatch, is_terminal, patience):
    monkeypatch.setattr(sys, "stderr", screen := Screen(is_terminal))
    monkeypatch.setattr(terminal, "PATIENCE", patience)
    with terminal.progress("work", 2) as advance:
        advance()
    assert screen.getvalue() == ""


def test_a_closed_pipe_ends_the_command_quietly(tmp_path):
    np.savez(tmp_path / "x", **{f"x{i}": np.arange(10_000) for i in range(9)})
    command = [sys.executable, "-m", "stridewise.cli", "show", tmp_path / "x.npz", "--all"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        assert child.stdout.readline().startswith(b"x0: int64")
        child.stdout.close()
        assert child.stderr.read() == b""
    assert child.returncode == 141
