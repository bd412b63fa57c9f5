"""The interpreter exits cleanly, whatever its threads are doing."""

import sys

import pytest

from tests.runtime.children import run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="delays the exit through glibc")

# Other libraries take time to shut down. Here threads run on after Python and LLVM are gone.
SLOW_EXIT = """
        import atexit, ctypes, threading, time
        libc = ctypes.CDLL(None)
        libc.__cxa_atexit(libc.usleep, ctypes.c_void_p(100_000), None)
        started = threading.Event()
"""


@pytest.mark.parametrize("threads", [1, 3])
def test_exit_while_a_daemon_thread_is_in_a_kernel(threads):
    code = """
        def multiply():
            a = sw.ones((900, 900))
            while True:
                a @ a
                started.set()

        threading.Thread(target=multiply, daemon=True).start()
        started.wait()
        time.sleep(0.005)
        print("done")
    """
    assert run_python(SLOW_EXIT + code, STRIDEWISE_NUM_THREADS=threads) == "done"


def test_exit_waits_for_a_daemon_thread_that_is_compiling(tmp_path):
    code = """
        from stridewise.backends.cpu import compiler
        translate, exiting = compiler.translate, threading.Event()

        def translate_during_exit(*arguments):
            started.set()
            exiting.wait()
            code = translate(*arguments)
            print("compiled")
            return code

        compiler.translate = translate_during_exit
        atexit.register(exiting.set)
        threading.Thread(target=sw.exp, args=[np.ones(1 << 16)], daemon=True).start()
        started.wait()
    """
    assert run_python(SLOW_EXIT + code, STRIDEWISE_CACHE_DIR=tmp_path).startswith("compiled")


def test_an_exit_handler_can_wait_for_a_thread_that_still_needs_a_kernel():
    code = """
        import atexit, threading
        from stridewise.backends.cpu.compiler import Compiler

        def finish():
            exiting.set()
            thread.join()

        def compute():
            exiting.wait()
            print(sw.ones(1 << 16).sum().item())

        atexit.register(finish)
        CPU.compiler = Compiler()  # as if we were imported later, so that our handler runs first
        exiting, thread = threading.Event(), threading.Thread(target=compute, daemon=True)
        thread.start()
    """
    assert run_python(code, limit=30) == "65536.0"
