"""What the kernels' launches and their machine code for an H100 say of their speed."""

from importlib.metadata import distributions

import pytest

from tests.devices.conftest import missing

MULTIPROCESSORS = 132
OPENCL_SHARED_BYTES = 32 << 10


@pytest.fixture
def bench(nvrtc):
    from benchmarks import machine_code

    return machine_code


@pytest.fixture
def code_of(bench):
    if not any(distributions(name="nvidia-cuda-nvdisasm")):
        missing("nvidia-cuda-nvdisasm is not installed")
    return lambda case: bench.MachineCode(bench.planned(case).launches[0])


@pytest.mark.parametrize(
    "case",
    [
        *("1x3072 @ 3072x768", "linear, 1 x 3072 to 768", "dot of two 64 MB vectors"),
        *("64 x 2^20 @ vector", "running sum of 64 MB", "attention of one token to 4096"),
    ],
)
def test_thin_work_fills_the_device_with_little_scratch(bench, case):
    launches, scratch = bench.planned(case)
    assert bench.blocks(launches[0]) >= MULTIPROCESSORS
    assert scratch < 1_000_000


def test_a_large_product_mostly_multiplies(code_of):
    code = code_of("4096 x 4096 matmul")
    assert code.fma_share >= 0.8
    assert (code.spills, code.store_bits) == (0, 128)
    assert 0 < code.shared_bytes <= OPENCL_SHARED_BYTES


def test_a_copy_moves_128_bits_at_once(code_of):
    code = code_of("copy of 64 MB")
    assert {"LDG.E.128", "STG.E.128"} <= set(code.instructions)
    assert code.spills == 0
