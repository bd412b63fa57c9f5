"""Data-parallel training on real, local ranks."""

import sys

import numpy as np
import pytest

import stridewise as sw


def test_the_checks_on_two_ranks(mpiexec, device):
    assert mpiexec(2, "-m", "tests.clients.ranks", device).strip() == "both passed"


def test_the_example_reaches_the_same_weights_on_one_rank_and_two(mpiexec, tmp_path):
    weights = []
    for ranks in (1, 2):
        path = tmp_path / f"{ranks}.safetensors"
        said = mpiexec(ranks, "examples/data_parallel.py", "--epochs", 1, "--output", path)
        assert said.startswith(f"Ranks: {ranks}. ")
        assert float(said.split()[4].rstrip("%")) > 80
        weights.append(np.concatenate(list(sw.load_all(path).values()), axis=None))
    np.testing.assert_allclose(*weights, atol=1e-5)


def test_without_mpi4py_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[mpi\]"'):
        sw.optim.average_gradients([])
