"""The number of threads changes no bit of any result."""

import copy

import pytest

import stridewise as sw
from tests.kernels.families import FAMILIES


@pytest.fixture(autouse=True)
def restore_thread_count():
    before = sw.get_num_threads()
    yield
    sw.set_num_threads(before)


@pytest.mark.parametrize("family", FAMILIES)
def test_results_have_the_same_bits_on_1_2_and_5_threads(kernels, rng, family):
    sw.set_num_threads(1)
    alone = list(family(copy.deepcopy(rng)))
    for result, check in alone:
        check(result)
    for count in (2, 5):
        sw.set_num_threads(count)
        for (result, _), (expected, _) in zip(family(copy.deepcopy(rng)), alone, strict=True):
            identical = result.numpy().tobytes() == expected.numpy().tobytes()
            assert identical, f"{result.dtype} {result.shape} differs on {count} threads"
