import shlex

import numpy as np
import pytest
from typer.testing import CliRunner

from stridewise.cli import app


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command line in an empty folder, and check its exit status."""
    monkeypatch.chdir(tmp_path)

    def invoke(line, status=0, charset="utf-8"):
        result = CliRunner(charset=charset).invoke(app, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == status, result.output
        assert "Traceback" not in result.stderr, result.stderr
        return result

    return invoke


@pytest.fixture
def model(tmp_path, rng):
    """The arrays of model.npz, in that folder."""
    arrays = {
        "conv.weight": rng.normal(size=(2, 3, 4, 5)).astype(np.float32),
        "conv.bias": np.array([0.5, -2], np.float32),
        "steps": np.array(2**53 + 1),
    }
    np.savez(tmp_path / "model.npz", **arrays)
    return arrays


@pytest.fixture
def partial_dump(tmp_path):
    """The name of a NiuTensor dump that has two of its six values."""
    header = "w order=2 dimsize=2,3 dtype=X_FLOAT dense=1.000000"
    (tmp_path / "dump.txt").write_text(f"{header}\n1.500000e+00 2.500000e+00\n")
    return "dump.txt"
