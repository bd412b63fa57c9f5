from itertools import product

import pytest

from tests.checked import SCHEDULES, checked_build
from tests.kernels.conftest import guard_bytes  # noqa: F401 (new memory is full of NaN)


def pytest_generate_tests(metafunc):
    (dtypes,) = metafunc.definition.get_closest_marker("sweep").args
    cases = [*product(SCHEDULES, dtypes)]
    if not metafunc.config.getoption("full_sweep"):
        # The most lanes make the largest tiles, and so strain fixed scratch most.
        cases = [("avx512", min(dtypes, key=lambda dtype: dtype.itemsize))]
    metafunc.parametrize(("schedule", "dtype"), cases, ids=str)


@pytest.fixture(autouse=True)
def checked_schedule(kernels, schedule):
    with checked_build(schedule):
        yield
