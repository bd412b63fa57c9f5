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
    """Raise an `AssertionError` that says where and why, unless `sw.compare` finds a match.

    Args:
        actual: A tensor, dense or sparse, or anything that `asarray` takes.
        expected: The right values, in the same shape. Layouts, devices and dtypes may differ.
        rtol: The error allowed as a share of `|expected|`; 0 if only `atol` is given.
        atol: The error allowed besides; 0 if only `rtol` is given. With neither, they suit the
            coarser dtype, and integers must be equal.
        symmetric: Allow `atol`, or `rtol` of the larger magnitude, in place of their sum.
        exact: Allow no difference at all.

    Example:
        >>> sw.testing.assert_close(sw.asarray([0.1]) + 0.2, [0.3])
        >>> sw.testing.assert_close([1, 2], [1, 3])
        Traceback (most recent call last):
        AssertionError: 1 of 2 elements are not equal
          worst at (1,): 2, expected 3
          SQNR 10.0 dB, cosine 0.989949
    """
    __tracebackhide__ = True  # pytest then points at the caller's line
    comparison = compare(actual, expected, rtol=rtol, atol=atol, symmetric=symmetric, exact=exact)
    if not comparison:
        raise AssertionError(str(comparison))
