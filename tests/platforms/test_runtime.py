"""Threads, the cache of kernels, and what relies on the insides of Python and NumPy."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import stridewise as sw
from stridewise.backends.buffer import address_of
from stridewise.backends.pool import CachingPool
from tests.runtime.children import run_python


def test_python_threads_share_the_workers():
    def count_up(start):
        x = sw.asarray(np.full(1 << 17, start, np.int32))
        for _ in range(100):
            x += 1
        return np.unique(x.numpy()).tolist()

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(count_up, range(3))) == [[100], [101], [102]]


def test_a_check_that_fails_in_any_chunk_is_raised(kernels):
    x = sw.asarray(np.zeros((9, 300), np.float32))
    for at in (0, 1500, -1):
        rows = np.zeros(3000, np.int64)
        rows[at] = 77
        with pytest.raises(IndexError, match="77"):
            x[rows]


def test_a_second_process_compiles_nothing():
    assert sw.asarray(np.arange(1 << 20)).max().item() == (1 << 20) - 1
    code = """
        print(sw.asarray(np.arange(1 << 20)).max().item() + 1)
        print(CPU.compiler.has_started, CPU.compiler.compiled)
    """
    assert run_python(code).split() == [str(1 << 20), "True", "0"]


def test_an_arrays_address_is_where_its_struct_should_have_it():
    array = np.arange(10)[::-2]
    assert address_of(array) == array.ctypes.data


def test_spare_memory_serves_again_only_when_its_last_view_is_gone():
    pool = CachingPool(capacity=0)
    view = pool.spare(1 << 15)[100:]
    first = view.ctypes.data - 100
    assert pool.spare(1 << 15).ctypes.data != first
    del view
    assert (pool.spare(1 << 15).ctypes.data, pool.requests) == (first, 2)


def test_a_compiled_function_sees_a_variable_change(kernels):
    offsets = [1.0]

    @sw.compile
    def shifted(x):
        return x * 2 + offsets[0]

    for offsets[0] in (1.0, 1.0, 1.0, 5.0):
        assert shifted(sw.asarray([1.0, 2.0])).tolist() == [2 + offsets[0], 4 + offsets[0]]
