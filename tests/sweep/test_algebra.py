"""Fourier transforms, stacks of small matrices, and matrices times vectors."""

from itertools import cycle, product

import numpy as np
import pytest

import stridewise as sw
from stridewise.kernels.cpu import dots
from stridewise.plans.algebra import LARGEST_ELIMINATION, LONGEST_SPECTRUM
from tests.support import FLOATS, dense
from tests.sweep.values import around, assert_exact, lanes, whole_numbers


@pytest.mark.sweep([sw.float32])
@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft"])
def test_transforms_of_each_radix_cut_and_padded(rng, dtype, name):
    norms, count = cycle(["backward", "ortho", "forward"]), lanes(dtype) + 1
    for length, given in [(1, 3), (2, 2), (15, 4), (64, 70), (840, 840), (LONGEST_SPECTRUM, 9)]:
        real, imag = rng.standard_normal((2, 2, count, given), dtype)
        x, norm = real if name == "rfft" else real + 1j * imag, next(norms)
        result = getattr(sw.fft, name)(dense(x), length, norm=norm).numpy()
        exact = getattr(np.fft, name)(x.astype(np.result_type(x, float)), length, norm=norm)
        np.testing.assert_allclose(result, exact, atol=1e-6 * np.abs(exact).max(), rtol=0)


@pytest.mark.sweep([sw.float32])
def test_transforms_along_any_axis_of_any_layout(rng, dtype):
    x = rng.standard_normal((3, 6, 4), dtype)
    for axis, layout in [(0, "CHW"), (1, "WHC")]:
        result = sw.fft.fft(dense(x, layout), axis=axis).numpy()
        np.testing.assert_allclose(result, np.fft.fft(x, axis=axis), atol=1e-5)


@pytest.mark.sweep([sw.float32, sw.float64])
def test_small_matrices_that_need_pivoting(rng, dtype):
    for size in range(1, LARGEST_ELIMINATION + 1):
        x = rng.standard_normal((2, lanes(dtype) + 1, size, size)).astype(dtype)
        x[0] = np.eye(size)[::-1]
        for name in ("inv", "det"):
            result, exact = getattr(sw.linalg, name)(dense(x)), getattr(np.linalg, name)(x)
            np.testing.assert_allclose(result.numpy(), exact, rtol=1e-6, atol=1e-12)
        x[1, -1] = size > 1
        assert sw.linalg.det(dense(x))[1, -1].item() == 0
        with pytest.raises(sw.linalg.LinAlgError, match="Singular"):
            sw.linalg.inv(dense(x))


@pytest.mark.sweep(FLOATS)
def test_matrices_times_vectors(rng, dtype):
    depths = [*around(dots._SHORTEST), 5 * lanes(dtype) + 3]
    for rows, depth in product([1, *around(dots._ROWS)], depths):
        a, b = whole_numbers(rng, (2, rows, depth), dtype), whole_numbers(rng, (depth, 1), dtype)
        assert_exact(dense(a) @ dense(b), np.matmul, a, b)


@pytest.mark.sweep([sw.float32, sw.float64])
def test_a_singular_matrix_whose_last_pivot_is_only_rounding(dtype):
    stack = sw.asarray(np.tile(np.arange(1, 10).reshape(3, 3), (16, 1, 1)), dtype=dtype)
    assert sw.linalg.det(stack).tolist() == [0] * 16
    with pytest.raises(sw.linalg.LinAlgError):
        sw.linalg.inv(stack)
