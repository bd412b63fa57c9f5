"""The manual's table for NumPy's users: both spellings give the same result."""

import re

import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F
from tests.clients.conftest import ROOT


def spellings(library):
    text = (ROOT / "docs" / "migrating.md").read_text("utf-8")
    rows = text.split(f"| {library} | Stridewise |")[1].split("\n\n")[0].splitlines()[2:]
    columns = [[re.findall("`(.*?)`", cell) for cell in row.split("|")[1:3]] for row in rows]
    return [pair for theirs, ours in columns for pair in zip(theirs, ours, strict=True)]


def evaluate(spelling, convert, **modules):
    x, y = np.random.default_rng(0).uniform(0.5, 1.5, (2, 2, 3, 4, 5)).astype(np.float32)
    operands = {"x": x, "y": y, "index": np.array([2, 0, 2])}
    return np.asarray(eval(spelling, modules | {k: convert(v) for k, v in operands.items()}))


def assert_ours_gives(expected, spelling):
    result = evaluate(spelling, sw.asarray, sw=sw, F=F)
    np.testing.assert_allclose(result, expected, 1e-5, strict=True)


@pytest.mark.parametrize(("theirs", "ours"), spellings("NumPy"))
def test_from_numpy(theirs, ours):
    assert_ours_gives(evaluate(theirs, np.asarray, np=np), ours)
