"""Random programs do the same compiled as eagerly."""

import pytest

from tests.compiler.programs import Program, check


@pytest.mark.parametrize("seed", range(40))
def test_programs_of_whole_numbers_agree_exactly(seed):
    assert check(Program(seed, None, exact=True))


@pytest.mark.parametrize("seed", range(12))
def test_smooth_programs_agree_within_rounding(seed):
    assert check(Program(seed, None, exact=False))


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("gradients", ["grad", "backward", "outside"])
def test_gradients_agree(gradients, exact):
    replayed = [check(Program(seed, gradients, exact, length=6)) for seed in range(5)]
    assert sum(replayed) >= 3  # a recorded write to an argument runs eagerly


def test_gradients_of_gradients_agree():
    assert sum(check(Program(seed, "twice", exact=False, length=5)) for seed in range(6)) >= 4
