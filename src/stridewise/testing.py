"""Assertions for tests."""

from typing import Any

from stridewise.comparison.compare import compare

__all__ = ["assert_close"]


def assert_close(
    actual: Any,
    expected: Any,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    symmetric: bool = False,
    exact: bool = False,
) -> None:
    """Raise an `AssertionError` that says where and why, unless `sw.compare` finds a match."""
    __tracebackhide__ = True  # pytest then points at the caller's line
    comparison = compare(actual, expected, rtol=rtol, atol=atol, symmetric=symmetric, exact=exact)
    if not comparison:
        raise AssertionError(str(comparison))
