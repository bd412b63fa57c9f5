"""A native function that Python calls as it does a builtin, with NumPy's arrays as arguments.

Most kernels run for microseconds. Finding addresses in Python, and passing them through ctypes,
would take longer than that.
"""

import ctypes
from collections.abc import Callable
from typing import Any

from stridewise.backends.buffer import ARRAY_DATA
from stridewise.backends.cpu.render import THREAD_BYTES
from stridewise.ir.builder import Builder
from stridewise.ir.values import POINTER, Value, as_index, select

# A caller's memory is a thread's, then a table of slots, and then room for checks and temporaries.
MOST_SLOTS = 1024
SCRATCH_START, SCRATCH_BYTES = THREAD_BYTES + 8 * MOST_SLOTS, 2 << 20
CHECK_BYTES = 16

# The words of a program's header. Each slot then has two: an argument, and an offset into that.
STEPS, STEP_COUNT, SLOT_COUNT, CHECK_COUNT, PLACES = range(5)
HEADER, WORKSPACE, FIRST_OPERAND = range(3)  # the arguments

_METH_FASTCALL = 0x80


def enter_program(k: Builder) -> None:
    """Emit the builtin `enter(header, workspace, *arrays)`, which says if a check has failed."""
    own, arguments, _count = (k.parameter() for _ in range(3))

    def word(address: Value) -> Value:
        return k.emit("load", Value("pointer", POINTER, (address,)))

    def put(address: Value, value: Value | int) -> None:
        k.emit("store", Value("pointer", POINTER, (address,)), value)

    def data(position: Value | int) -> Value:
        return word(word(arguments + 8 * position) + ARRAY_DATA)

    context = word(own + ARRAY_DATA)  # the thread pool, the scheduler, and some of Python's C API
    pool, run, release_gil, take_gil, new_bool = (word(context + 8 * i) for i in range(5))
    header, workspace = data(HEADER), data(WORKSPACE)
    slots = workspace + THREAD_BYTES
    with k.loop(word(header + 8 * SLOT_COUNT)) as slot:
        place = header + 8 * PLACES + 16 * slot
        put(slots + 8 * slot, data(word(place)) + word(place + 8))
    first_check = workspace + SCRATCH_START
    checks_end = first_check + CHECK_BYTES * word(header + 8 * CHECK_COUNT)
    with k.loop(checks_end, start=first_check, step=8) as address:
        put(address, 0)
    steps, count = word(header + 8 * STEPS), word(header + 8 * STEP_COUNT)
    thread = k.emit("ask", release_gil)
    k.emit("call", run, pool, steps, count, slots, workspace)
    k.emit("call", take_gil, thread)
    failed = k.variable(0)
    with k.loop(checks_end, start=first_check, step=CHECK_BYTES) as check:
        failed.value |= word(check)
    k.emit("return", k.emit("ask", new_bool, select(failed.value.differs(0), as_index(1), 0)))


def as_builtin(definition: Any, address: int, own: object) -> Callable[..., object]:
    """Return native code as a builtin. `definition` is five zeroed words that are never freed."""
    empty_name = ctypes.addressof(definition) + 32
    definition[:3] = empty_name, address, _METH_FASTCALL
    signature = ctypes.PYFUNCTYPE(ctypes.py_object, *(ctypes.c_void_p,) * 3)
    new = signature(("PyCFunction_NewEx", ctypes.pythonapi))
    builtin: Callable[..., object] = new(ctypes.addressof(definition), id(own), None)
    return builtin
