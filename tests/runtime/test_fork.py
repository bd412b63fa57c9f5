"""A forked child computes and compiles, whatever its parent's threads were doing."""

import os
import sys

import pytest

from tests.runtime.children import run_python

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

# The alarm ends a child that hangs, which the limit on its parent would leave running.
FORKING = """
        import signal, threading, warnings
        warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)

        def in_child(check):
            if (pid := os.fork()) == 0:
                signal.alarm(30)
                os._exit(0 if check() else 1)
            return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

        def sums():
            return sw.ones(1 << 22).sum().item() == 4_194_304

        def compiles():
            before = CPU.compiler.compiled
            result = sw.asarray(np.full(1 << 20, 6, np.uint16)) ^ 3
            return (result.numpy() == 5).all() and CPU.compiler.compiled > before
"""


def run_forking(code, **variables):
    return run_python(FORKING + code, STRIDEWISE_NUM_THREADS=3, **variables)


def test_a_child_and_its_parent_both_work_after_a_threaded_sum(tmp_path):
    code = """
        print(sums(), in_child(lambda: sums() and compiles() and in_child(sums) == 0), sums())
    """
    assert run_forking(code, STRIDEWISE_CACHE_DIR=tmp_path) == "True 0 True"


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_a_child_starts_workers_of_its_own():
    code = """
        print(sums(), in_child(lambda: sums() and len(os.listdir("/proc/self/task")) == 3))
    """
    assert run_forking(code) == "True 0"


def test_forking_while_another_thread_compiles(tmp_path):
    code = """
        from stridewise.backends.cpu import compiler
        translate, compiling, forking = compiler.translate, threading.Event(), threading.Event()

        def translate_during_fork(*arguments):
            compiling.set()
            forking.wait()
            return translate(*arguments)

        compiler.translate = translate_during_fork
        os.register_at_fork(before=forking.set)
        thread = threading.Thread(target=lambda: sw.exp(np.ones(1 << 16, np.float32)))
        thread.start()
        compiling.wait()
        print(in_child(lambda: sums() and compiles()))
        thread.join()
    """
    assert run_forking(code, STRIDEWISE_CACHE_DIR=tmp_path) == "0"


def test_forking_while_another_thread_allocates_and_computes():
    code = """
        done = threading.Event()

        def compute():
            while not done.is_set():
                assert sums()

        sums()
        thread = threading.Thread(target=compute)
        thread.start()
        print({in_child(sums) for _ in range(8)})
        done.set()
        thread.join()
    """
    assert run_forking(code) == "{0}"


def test_children_draw_other_numbers_unless_the_generator_was_seeded():
    code = """
        def distinct(draw):
            read, write = os.pipe()
            for _ in range(3):
                in_child(lambda: os.write(write, draw().numpy().tobytes()))
            return len({draw().item(), *np.frombuffer(os.read(read, 24), np.int64).tolist()})

        def by_default():
            return sw.random.integers(1 << 62)

        own, compiled = sw.random.Generator(), sw.compile(by_default)
        compiled()
        print(distinct(by_default), distinct(compiled), distinct(lambda: own.integers(1 << 62)))
        sw.random.seed(1)
        own.state.copy_from(sw.random.Generator(2).state)
        print(distinct(by_default), distinct(compiled), distinct(lambda: own.integers(1 << 62)))
    """
    assert run_forking(code).split() == ["4"] * 3 + ["1"] * 3
