"""Ctrl-C, wherever it lands, raises KeyboardInterrupt and leaves the library working."""

import signal

import pytest

from tests.runtime.children import run_python

pytestmark = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a fine timer")


def test_the_pool_works_after_thousands_of_interruptions():
    code = """
        import random, signal

        def interrupt(*arguments):
            if is_working:
                raise KeyboardInterrupt

        signal.signal(signal.SIGALRM, interrupt)
        sys.unraisablehook = lambda lost: None  # Python only prints what a finaliser raises
        random.seed(0)
        x, is_working = sw.ones(1 << 14) + sw.ones(1 << 14), False
        for _ in range(4000):
            try:
                is_working = True
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 2e-4))
                for _ in range(5):
                    x + x, sw.empty(random.randrange(1 << 13, 1 << 15))
                CPU.pool.trim(100_000)
                is_working = False
            except KeyboardInterrupt:
                is_working = False
        CPU.pool.trim()
        print(CPU.pool.cached, (x + x).sum().item())
    """
    assert run_python(code, limit=30) == "0 65536.0"


def test_an_interruption_waits_until_llvm_is_done(tmp_path):
    code = """
        import signal
        from stridewise.backends.cpu import compiler
        signal.signal(signal.SIGINT, signal.default_int_handler)
        x, translate = sw.ones(1 << 22)[: 1 << 16], compiler.translate

        def interrupted(*arguments):
            signal.raise_signal(signal.SIGINT)
            print("compiled")
            return translate(*arguments)

        compiler.translate = interrupted
        try:
            sw.exp(x)
        except KeyboardInterrupt:
            print("interrupted", signal.getsignal(signal.SIGINT) is signal.default_int_handler)
        print(np.allclose(sw.exp(x), np.e))
    """
    output = run_python(code, STRIDEWISE_CACHE_DIR=tmp_path)
    assert output.split() == ["compiled", "interrupted", "True", "True"]
