"""Choosing the number of threads, and calling in from several at once."""

import os
import sys

import numpy as np
import pytest

import stridewise as sw
from stridewise.backends.cpu.compiler import Compiler
from stridewise.backends.cpu.cores import usable_cores
from stridewise.backends.cpu.threads import ThreadPool
from tests.runtime.children import run_python


@pytest.fixture
def restore_threads():
    before = sw.get_num_threads()
    yield
    sw.set_num_threads(before)


def test_results_have_the_same_bits_on_any_number_of_threads(rng, restore_threads):
    array = rng.normal(size=(601, 503)).astype(np.float32)
    x, found = sw.asarray(array), set()
    for count in (1, 2, 5, np.int64(3), 1):
        sw.set_num_threads(count)
        assert sw.get_num_threads() == count
        found.add(tuple(y.numpy().tobytes() for y in (x.sum(), x.var(0), x @ x.T)))
    assert len(found) == 1


@pytest.mark.parametrize(
    ("count", "error"),
    [(0, ValueError), (-1, ValueError), (10**6, ValueError), (2.0, TypeError), ("2", TypeError)],
)
def test_a_bad_count_is_refused_and_changes_nothing(count, error):
    before = sw.get_num_threads()
    with pytest.raises(error, match=str(count)) as caught:
        sw.set_num_threads(count)
    assert isinstance(caught.value, sw.Error)
    assert sw.get_num_threads() == before


@pytest.mark.parametrize(("setting", "expected"), [("3", 3), (" 7 ", 7), ("", None)])
def test_the_environment_sets_the_count(setting, expected, monkeypatch):
    monkeypatch.setenv("STRIDEWISE_NUM_THREADS", setting)
    assert ThreadPool(Compiler()).count == (expected or usable_cores())


@pytest.mark.parametrize("setting", ["0", "-2", "2.5", "many", "1000000", "²"])
def test_a_bad_setting_is_refused_by_name(setting, monkeypatch):
    monkeypatch.setenv("STRIDEWISE_NUM_THREADS", setting)
    with pytest.raises(sw.ArgumentError, match=f"STRIDEWISE_NUM_THREADS is '{setting}'"):
        _ = ThreadPool(Compiler()).count


def test_a_bad_setting_spares_the_import_and_can_be_overridden():
    code = """
        try:
            sw.ones(1 << 20)
        except sw.ArgumentError:
            sw.set_num_threads(2)
            print(int(sw.ones(1 << 20).sum()))
    """
    assert run_python(code, STRIDEWISE_NUM_THREADS="many") == str(1 << 20)


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_workers_start_when_needed_and_are_reused():
    code = """
        before = len(os.listdir("/proc/self/task"))
        for count in (1, 4, 2, 4):
            sw.set_num_threads(count)
            sw.ones(1 << 20)
            print(len(os.listdir("/proc/self/task")) - before)
    """
    assert run_python(code).split() == ["0", "3", "3", "3"]


def test_python_threads_compile_and_compute_at_once_while_the_count_changes(tmp_path):
    code = """
        from concurrent.futures import ThreadPoolExecutor
        import stridewise.nn.functional as F

        sys.setswitchinterval(1e-5)
        matrix = np.arange(64 * 256, dtype=np.float32).reshape(64, 256) % 3
        weight = sw.asarray(matrix.tolist())

        def compute(seed):
            array = np.random.default_rng(seed).integers(-3, 4, (300, 256)).astype(np.float32)
            product = np.einsum("ik,jk->ij", array, matrix)
            x = sw.asarray(array)
            for step in range(30):
                sw.set_num_threads(1 + (seed + step) % 4)
                assert np.array_equal(x * step, array * step)
                assert np.array_equal(x.sum(0), array.sum(0))
                assert np.array_equal(F.linear(x, weight), product)
                assert (sw.ones(3) / 0).tolist() == [np.inf] * 3
            return seed

        with ThreadPoolExecutor(4) as pool:
            print(*pool.map(compute, range(4)))
    """
    assert run_python(code, STRIDEWISE_CACHE_DIR=tmp_path) == "0 1 2 3"


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs affinity masks")
def test_more_threads_than_cores_still_finish():
    code = """
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print(sw.get_num_threads())
        sw.set_num_threads(16)
        x = sw.zeros(1 << 19)
        for _ in range(100):
            x += 1
        print(*set(x.tolist()))
    """
    assert run_python(code, STRIDEWISE_NUM_THREADS=None).split() == ["1", "100.0"]


def test_a_kernel_with_much_scratch_runs_on_threads_with_small_stacks():
    code = """
        import threading

        def add_up():
            columns = [sw.ones((300, 300), dtype=sw.float64).T for _ in range(30)]
            start = sw.ones((300, 300), dtype=sw.float64)
            print(*np.unique(sw.compile(lambda xs, y: sum(xs, y))(columns, start)))

        threading.stack_size(128 << 10)
        threading.Thread(target=add_up).start()
    """
    assert run_python(code, STRIDEWISE_NUM_THREADS=2) == "31.0"
