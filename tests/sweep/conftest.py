from itertools import cycle, islice, product

import pytest

from tests.checked import SCHEDULES, checked_build
from tests.kernels.conftest import guard_bytes  # noqa: F401 (new memory is full of NaN)


def pytest_generate_tests(metafunc):
    (dtypes,) = metafunc.definition.get_closest_marker("sweep").args
    # The most lanes make the largest tiles, and so strain fixed scratch most.
    narrowest, *others = sorted(dtypes, key=lambda dtype: dtype.itemsize)
    cases = [("avx512", narrowest)]
    if metafunc.config.getoption("all_pairs"):
        cases = [*product(SCHEDULES, dtypes)]
    elif metafunc.config.getoption("full_sweep"):
        # The other dtypes take the schedules in turn, and each test starts with another.
        turns = islice(cycle(SCHEDULES), len(metafunc.definition.name), None)
        cases = [*product(SCHEDULES, [narrowest]), *zip(turns, others, strict=False)]
    metafunc.parametrize(("schedule", "dtype"), cases, ids=str)


@pytest.fixture(autouse=True)
def checked_schedule(kernels, schedule):
    with checked_build(schedule):
        yield
