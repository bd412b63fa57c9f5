"""A kernel loads wherever the free pages are."""

import sys

import pytest

from tests.runtime.children import run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="knows where Linux puts pages")


@pytest.mark.parametrize("uses_jit_link", [True, False], ids=["JITLink", "the linker for Windows"])
def test_kernels_load_when_the_free_pages_lie_6_gib_apart(uses_jit_link):
    code = f"""
        import ctypes, mmap
        from stridewise.backends.cpu import compiler

        compiler._USES_JIT_LINK = {uses_jit_link}
        libc, WALL = ctypes.CDLL(None), 6 << 30
        libc.mmap.restype = ctypes.c_size_t

        def reserve(nbytes):
            flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
            return libc.mmap(None, ctypes.c_size_t(nbytes), 0, flags, -1, ctypes.c_long(0))

        def leave_free_above_a_wall(pages):
            wall, nbytes = reserve(WALL), pages * mmap.PAGESIZE
            while reserve(mmap.PAGESIZE) > wall:  # the highest free page is taken first
                pass
            libc.munmap(ctypes.c_size_t(wall + WALL - nbytes), ctypes.c_size_t(nbytes))

        x = sw.ones(1 << 15) + 1
        for pages, name in enumerate(["exp", "log", "tanh", "sin"], 1):
            leave_free_above_a_wall(pages)
            print(np.allclose(getattr(sw, name)(x), getattr(np, name)(2)))
    """
    assert run_python(code).split() == ["True"] * 4
