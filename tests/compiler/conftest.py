import math

import pytest

from stridewise.tensors.calls import kernels_from
from tests.kernels.conftest import guard_bytes  # noqa: F401


@pytest.fixture(autouse=True)
def eager_runs_in_numpy():
    """Keep the oracle apart from the generated kernels, which compiled functions always use."""
    with kernels_from(math.inf):
        yield
