"""The Python half of the thread pool: it starts the workers and hands programs to the scheduler."""

import ctypes
import os
import sys
import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from stridewise.backends.buffer import address_of
from stridewise.backends.cpu import entry, scheduler
from stridewise.backends.cpu.compiler import Compiler
from stridewise.backends.cpu.cores import usable_cores
from stridewise.backends.cpu.render import THREAD_BYTES
from stridewise.backends.pool import request_from_host
from stridewise.core.errors import ArgumentError, OutOfMemoryError
from stridewise.core.shapes import as_integer

MAX_THREADS = 1024
_ADDRESS = ctypes.c_void_p


class _Caller(threading.local):
    """The workspace of each Python thread that runs kernels. Pages cost nothing until used."""

    def __init__(self) -> None:
        block = request_from_host(entry.SCRATCH_START + entry.SCRATCH_BYTES)
        self.memory = block.memory[block.address - address_of(block.memory) :]


caller = _Caller()


class ThreadPool:
    """Native threads that run kernels beside the caller. They start with the first program."""

    # Takes the address of a program's steps, their number, the slots' packed addresses, and
    # the address of the caller's workspace.
    run: Callable[[int, int, bytes, int], None]
    # Takes a program's header, the caller's memory, and arrays: see `entry.py`.
    enter: Callable[..., object]

    def __init__(self, compiler: Compiler) -> None:
        self._compiler = compiler
        self._count = 0
        self._forget_workers()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget_workers)

    @property
    def count(self) -> int:
        """The number of threads, the caller's included."""
        if not self._count:
            setting = os.environ.get("STRIDEWISE_NUM_THREADS", "").strip()
            if setting and not (setting.isdecimal() and 1 <= int(setting) <= MAX_THREADS):
                raise ArgumentError(
                    f"STRIDEWISE_NUM_THREADS is {setting!r}; it must be from 1 to {MAX_THREADS}."
                )
            self._count = int(setting) if setting else min(usable_cores(), MAX_THREADS)
        return self._count

    def resize(self, count: int) -> None:
        """Use `count` threads from the next program on. Spare workers sleep."""
        if not 1 <= as_integer(count, "the number of threads") <= MAX_THREADS:
            raise ArgumentError(
                f"the number of threads must be from 1 to {MAX_THREADS}, not {count}."
            )
        with self._compiler.lock:
            self._count = int(count)
            self.run, self.enter = self._start_and_run, self._start_and_enter

    def _forget_workers(self) -> None:
        """Start afresh, as a forked child must: it inherits none of its parent's threads."""
        self._words: Any = None
        self._started = 1
        self.run, self.enter = self._start_and_run, self._start_and_enter

    def _start_and_enter(self, *arrays: object) -> object:
        with self._compiler.lock:
            self._start()
            self.enter = enter = _builtin(self._compiler, ctypes.addressof(self._words))
        return enter(*arrays)

    def _start_and_run(self, steps: int, count: int, slots: bytes, workspace: int) -> None:
        with self._compiler.lock:
            self._start()
            prototype = ctypes.CFUNCTYPE(
                None, _ADDRESS, _ADDRESS, ctypes.c_int64, ctypes.c_char_p, _ADDRESS
            )
            native = prototype(self._compiler.routine(scheduler.run_program))
            self.run = run = partial(native, ctypes.addressof(self._words))
        run(steps, count, slots, workspace)

    def _start(self) -> None:
        """Start the workers that are missing, under the compiler's lock."""
        if self._words is None:
            self._words = _new_pool()
        while self._started < self.count:
            # Counted first, or after Ctrl-C a second worker could get the same workspace.
            self._started += 1
            if not self._start_worker(self._started - 1):
                self._started -= 1
                break
        self._words[scheduler.THREADS] = min(self.count, self._started)

    def _start_worker(self, rank: int) -> bool:
        """Start one more thread, unless the system refuses, in which case fewer will do."""
        address = self._words[scheduler.WORKERS] + rank * 8 * scheduler.WORKER_WORDS
        worker = (ctypes.c_int64 * scheduler.WORKER_WORDS).from_address(address)
        lock = _python("PyThread_allocate_lock", _ADDRESS)()
        _python("PyThread_acquire_lock", ctypes.c_int, _ADDRESS, ctypes.c_int)(lock, 1)
        worker[scheduler.LOCK], worker[scheduler.RANK] = lock, rank
        worker[scheduler.WORKSPACE] = ctypes.addressof(_immortal_words(THREAD_BYTES // 8))
        worker[scheduler.POOL] = ctypes.addressof(self._words)
        start = _python("PyThread_start_new_thread", ctypes.c_long, _ADDRESS, _ADDRESS)
        return bool(start(self._compiler.routine(scheduler.run_worker), address) != -1)


@cache
def _builtin(compiler: Compiler, pool: int) -> Callable[..., object]:
    """Return `ThreadPool.enter` for the pool whose words are at an address."""
    api = ctypes.pythonapi
    helpers = (api.PyEval_SaveThread, api.PyEval_RestoreThread, api.PyBool_FromLong)
    words = [pool, compiler.routine(scheduler.run_program)]
    own = np.array(words + [ctypes.cast(f, _ADDRESS).value for f in helpers], np.uint64)
    return entry.as_builtin(_immortal_words(5), compiler.routine(entry.enter_program), own)


def _python(name: str, result: Any, *arguments: Any) -> Any:
    """Return a function of Python's C API, leaving the shared `ctypes.pythonapi` as it is."""
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


def _immortal_words(count: int) -> Any:
    """Return zeroed, aligned words that are never freed: workers outlive the interpreter."""
    calloc = _python("PyMem_RawCalloc", _ADDRESS, ctypes.c_size_t, ctypes.c_size_t)
    address = calloc(count + 16, 8)
    if not address:
        raise OutOfMemoryError(f"cannot allocate {8 * count} bytes for the threads.")
    return (ctypes.c_int64 * count).from_address(address + -address % 128)


def _new_pool() -> Any:
    if sys.platform == "win32":
        give_way = ctypes.windll.kernel32.SwitchToThread
    else:
        give_way = ctypes.CDLL(None).sched_yield
    words = _immortal_words(scheduler.POOL_WORDS)
    words[scheduler.WORKERS] = ctypes.addressof(
        _immortal_words(MAX_THREADS * scheduler.WORKER_WORDS)
    )
    for word, function in [
        (scheduler.ACQUIRE, ctypes.pythonapi.PyThread_acquire_lock),
        (scheduler.RELEASE, ctypes.pythonapi.PyThread_release_lock),
        (scheduler.YIELD, give_way),
    ]:
        words[word] = ctypes.cast(function, _ADDRESS).value
    return words
