from tests.kernels.conftest import guard_bytes
from tests.kernels.test_targets import assemble

__all__ = ["assemble", "guard_bytes"]
