"""The checked build stops an overrun of each kind of memory, and lets the last element through."""

import numpy as np
import pytest

import stridewise as sw
from stridewise.backends.buffer import Buffer
from stridewise.backends.cpu.device import CPU
from stridewise.ir.arrays import LINE_BYTES, WORKSPACE_BYTES, Array, local_array, workspace
from stridewise.ir.values import I64, POINTER, U8, Value, constant, select
from stridewise.kernels.cpu import blocking, contraction
from stridewise.kernels.lowering import lower
from stridewise.plans.maps import plan_copy
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from tests.checked import Overrun, checked_build
from tests.support import assert_same, dense, random_values

pytestmark = pytest.mark.usefixtures("checked")

WORDS = 16
OUT, SOURCE = (Operand(slot, sw.int64, (WORDS,), (1,)) for slot in (0, 1))


def read(k, out, x, index, *, lanes=1):
    out.store(0, x.load(index, lanes))


def write(k, out, index):
    out[index] = constant(7, I64)


def stream(k, out, index):
    k.emit("stream", out.advanced(index).pointer, constant(7, U8.vector(LINE_BYTES)))


def write_between_tables(k, out, index):
    _, middle, _ = (local_array(k, sw.int64, WORDS) for _ in range(3))
    write(k, middle, index)


def write_workspace(k, out, index):
    write(k, workspace(k, sw.int64), index)


def read_either(k, out, first, second, index):
    pointer = select(index < WORDS, first.pointer, second.pointer)
    read(k, out, Array(k, pointer, sw.int64, (), (1,)), index)


def write_in_parallel(k, out, index):
    with k.parallel(1000) as (i,):
        write(k, out, select(i.equals(999), index, 0))


def run(generator, inputs, index, **options):
    """Run a kernel on the middle of three equal parts of an array, whose ends must not change."""
    plan, memory = Plan(CPU.target, 2), CPU.pool.allocate(3 * 8 * WORDS).memory.view(np.int64)
    memory[:] = 0
    plan.launch(generator, OUT, *inputs(plan), index, work=1 << 30, **options)
    try:
        CPU.load(lower(plan)).run([Buffer(memory[WORDS:-WORDS]), Buffer(np.arange(WORDS))], [0, 0])
    finally:
        assert not memory[:WORDS].any() and not memory[-WORDS:].any()


def nothing(plan):
    return []


# The generator, its inputs, the last index that is in bounds, and the memory that is named.
PLANTED = {
    "result": (write, nothing, WORDS - 1, r"pointer 0 \(operand\), which has 128"),
    "streamed": (stream, nothing, WORDS - 8, r"64 bytes .* pointer 0 \(operand\)"),
    "threads": (write_in_parallel, nothing, WORDS - 1, r"pointer 0 \(operand\)"),
    "local": (write_between_tables, nothing, WORDS - 1, "a local array, which has 128"),
    "workspace": (write_workspace, nothing, WORKSPACE_BYTES // 8 - 1, "the workspace"),
    "input": (read, lambda plan: [SOURCE], WORDS - 1, r"pointer 1 \(operand\)"),
    "table": (read, lambda plan: [plan.table([1, 2, 3])], 2, r"\(table\), which has 24"),
    "temporary": (read, lambda plan: [plan.temporary(sw.int64, (5,))], 4, r"\(temporary\)"),
    "derived": (
        read,
        lambda plan: [plan.derived(sw.int64, (WORDS,), plan_copy, SOURCE)],
        WORDS - 1,
        r"\(derived\)",
    ),
}


@pytest.mark.parametrize("kind", PLANTED)
def test_an_access_past_either_end_is_stopped_and_named(kind):
    generator, inputs, last, memory = PLANTED[kind]
    for index in (0, last):
        run(generator, inputs, index)
    for index in (-8, last + 1, 1 << 40):
        with pytest.raises(Overrun, match=f"^{generator.__name__} would .*{memory}"):
            run(generator, inputs, index)


def test_a_vector_must_fit_whole():
    run(read, lambda plan: [plan.table(range(4))], 0, lanes=4)
    for length, index in [(4, 1), (3, 0)]:
        with pytest.raises(Overrun, match=f"read 32 bytes at offset {8 * index} "):
            run(read, lambda plan, length=length: [plan.table(range(length))], index, lanes=4)


def test_a_selected_pointer_is_held_to_the_memory_that_was_selected():
    def tables(plan):
        return [plan.table(range(2)), plan.table(range(WORDS + 1))]

    for index in (1, WORDS):
        run(read_either, tables, index)
    for index, pointer in [(2, 1), (WORDS + 1, 2)]:
        with pytest.raises(Overrun, match=f"pointer {pointer} "):
            run(read_either, tables, index)


def test_a_pointer_of_unknown_origin_is_refused():
    def forge(k, out, address):
        k.emit("store", Value("pointer", POINTER, (address,)), address)

    with pytest.raises(AssertionError, match="cannot tell which memory"):
        run(forge, nothing, 0)


def test_a_temporary_of_a_compiled_call_cannot_run_into_its_neighbour(monkeypatch):
    def two_products(x):
        return (x @ x) @ (x.T @ x)

    x, temporary = dense(np.eye(20, dtype=np.float32)), Plan.temporary
    assert_same(sw.compile(two_products)(x), x)

    def too_small(plan, *arguments):
        operand = temporary(plan, *arguments)
        plan.memory[-1] = plan.memory[-1]._replace(nbytes=plan.memory[-1].nbytes - 4)
        return operand

    monkeypatch.setattr(Plan, "temporary", too_small)
    with pytest.raises(Overrun):
        sw.compile(two_products)(x)


@pytest.mark.parametrize("dtype", [sw.int8, sw.uint8], ids=str)
@pytest.mark.parametrize("rows", [130, 160])
def test_bytes_packed_256_wide_keep_within_the_tables_of_rows(rng, dtype, rows):
    a, b = random_values(rng, (rows, 37), dtype), random_values(rng, (37, 256), dtype)
    with checked_build("avx512"):
        assert_same(dense(a) @ dense(b), a @ b)


def test_a_product_is_right_in_blocks_too_large_for_its_scratch(rng, monkeypatch):
    monkeypatch.setattr(contraction, "_choose_block", lambda *arguments: (6 << 20, 3 << 20))
    a, b = random_values(rng, (300, 400), sw.int64), random_values(rng, (400, 20), sw.int64)
    assert_same(dense(a) @ dense(b), a @ b)


def test_a_block_of_130_rows_is_stopped_at_the_end_of_a_table_of_128(monkeypatch):
    monkeypatch.setattr(blocking, "local_array", lambda k, dtype, rows: local_array(k, dtype, 128))
    monkeypatch.setattr(blocking, "MOST_ROWS", 256)
    monkeypatch.setattr(contraction, "_choose_block", lambda *arguments: (132, 256))
    monkeypatch.setattr(CPU.compiler, "_addresses", {})  # the true kernel may be loaded
    with checked_build("avx512"), pytest.raises(Overrun, match="offset 1024 of a local array"):
        sw.ones((130, 37), dtype=sw.int8) @ sw.ones((37, 256), dtype=sw.int8)
