"""The suite's own instruments: if these fail, the other tests prove little."""

import numpy as np
import pytest

import stridewise as sw
from stridewise.backends.cpu.device import CPU
from tests.support import GuardedAllocator, assert_close, assert_same, random_operand


@pytest.mark.parametrize(("offset", "side"), [(-1, "before"), (10, "after")])
def test_a_write_next_to_a_buffer_is_noticed(offset, side):
    allocator = GuardedAllocator(CPU.allocate)
    address = allocator(10).address + offset
    allocator.check()
    sw.from_pointer(address, (1,), sw.uint8, owner=allocator).numpy()[0] ^= 1
    with pytest.raises(AssertionError, match=side):
        allocator.check()


def test_new_memory_is_full_of_nan():
    assert np.isnan(sw.empty((5,), dtype=sw.float32).numpy()).all()


def test_random_operands_have_gaps_reversals_repeats_and_many_layouts(rng):
    operands = [random_operand(rng, (2, 3, 5)) for _ in range(300)]
    for values, x in operands:
        assert_same(x, values)
    assert {int(np.sign(min(x.strides))) for _, x in operands} == {-1, 0, 1}
    assert any(min(x.strides) > x.itemsize for _, x in operands)
    assert any(x.is_dense for _, x in operands)
    assert len({x.layout for _, x in operands}) == 6


@pytest.mark.parametrize(
    ("actual", "expected"),
    [(1 + 2**-23, 1), (np.nan, 1), (1, np.nan), (np.inf, 3e38), (3e38, np.inf), (np.inf, -np.inf)],
)
def test_the_comparison_refuses_a_wrong_value(actual, expected):
    with pytest.raises(AssertionError, match="wrong"):
        assert_close(np.float32([actual]), [expected], sw.float32)
