from tests.kernels.conftest import guard_bytes

__all__ = ["guard_bytes"]
