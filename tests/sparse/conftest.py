from tests.devices.conftest import device  # noqa: F401
from tests.kernels.conftest import guard_bytes  # noqa: F401
