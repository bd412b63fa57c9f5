"""Backward kernels on other thread counts, vector widths and processors."""

import copy
import re

import pytest

import stridewise as sw
from stridewise.backends.cpu.device import CPU
from tests.gradients.kernels.oracle import check_function, ours, stored
from tests.gradients.kernels.test_normalization import NORMS
from tests.kernels.test_targets import FOREIGN
from tests.support import random_values

IMAGES, CHANNELS = (4, 66, 23, 29), (66,)

# A function, and shapes for its arguments that are large enough for threads.
FAMILIES = {
    "conv": (lambda F, x, weight: F.conv2d(x, weight, stride=2, padding=1), IMAGES, (67, 66, 3, 3)),
    "small weight": (lambda F, *tensors: F.conv2d(*tensors), (8, 3, 47, 53), (17, 3, 3, 3), (17,)),
    "depthwise": (lambda F, x, weight: F.conv2d(x, weight, groups=66), IMAGES, (66, 1, 3, 3)),
    "max pooling": (lambda F, x: F.max_pool2d(x, 3, 2, 1), IMAGES),
    "average pooling": (lambda F, x: F.avg_pool2d(x, 3, 2, 1), IMAGES),
    "batch norm": (NORMS["batch"][0], IMAGES, CHANNELS, CHANNELS),
    "layer norm": (NORMS["layer"][0], (1031, 131), (131,), (131,)),
    "group norm": (NORMS["group"][0], IMAGES, CHANNELS, CHANNELS),
    "activations": (lambda F, x: F.softmax(F.gelu(F.silu(F.relu(x))), 1), IMAGES),
}


def problem(rng, family, dtype=sw.float32):
    call, *shapes = FAMILIES[family]
    return call, [random_values(rng, shape, dtype) for shape in shapes], stored("NHWC")


@pytest.fixture(autouse=True)
def restore_thread_count():
    before = sw.get_num_threads()
    yield
    sw.set_num_threads(before)


@pytest.mark.parametrize("family", FAMILIES)
def test_gradients_have_the_same_bits_on_1_2_and_5_threads(kernels, rng, family):
    given = problem(rng, family)

    def bits(threads):
        sw.set_num_threads(threads)
        return [x.numpy().tobytes() for x in ours(copy.deepcopy(rng), *given)[1]]

    assert len({tuple(bits(threads)) for threads in (1, 2, 5)}) == 1


@pytest.mark.parametrize("family", FAMILIES)
def test_they_compile_for_aarch64_with_no_helper_routines(assemble, family):
    target, registers = FOREIGN["aarch64"]
    assembly = assemble(lambda rng: ours(rng, *problem(rng, family, sw.float16)), target)
    assert re.search(registers, assembly)
    assert not re.findall(r"\b__[a-z]+\d?\b", assembly)


@pytest.mark.parametrize("family", ["conv", "depthwise", "max pooling", "batch norm"])
def test_schedules_for_neons_registers_are_right(kernels, rng, torch, monkeypatch, family):
    target = CPU.target._replace(vector_bytes=16, vector_registers=32)
    monkeypatch.setattr(type(CPU), "target", target)
    check_function(rng, torch, *problem(rng, family))
