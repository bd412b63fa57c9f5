"""The demo, as a user runs it."""

import re
import subprocess
import sys

import pytest

import stridewise as sw


def test_the_demo_reaches_97_percent_without_pytorch(digits, tmp_path):
    # With -X importtime, stderr names every module that is loaded.
    command = [sys.executable, "-X", "importtime", digits.__file__, "--output", "new/net.npz"]
    run = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert run.returncode == 0, run.stderr
    assert "torch" not in run.stderr.split()
    right, count = map(int, re.search(r"accuracy: .*\((\d+) of (\d+)\)", run.stdout).groups())
    assert count == 359
    assert right / count >= 0.97
    assert re.findall(r"(\d) at \d+%", run.stdout) == re.findall(r"label (\d)", run.stdout) != []
    assert digits.network().load_state_dict(sw.load_all(tmp_path / "new/net.npz")) == ([], [])


@pytest.mark.parametrize(
    ("output", "words"), [("net.pt", "'net.pt'"), ("file/net.npz", "cannot make the folder")]
)
def test_a_bad_output_is_refused_before_training(digits, command, tmp_path, output, words):
    (tmp_path / "file").touch()
    status, out, (error,) = command(digits, "--output", output)
    assert (status, out) == (1, [])
    assert words in error


def test_epochs_must_be_positive(digits, capsys):
    with pytest.raises(SystemExit, match="2"):
        digits.main(["--epochs", "0"])
    assert "--epochs: must be at least 1, not 0" in capsys.readouterr().err
