"""Every family of kernels is accepted by NVIDIA's compiler, which needs no driver."""

import pytest

import stridewise as sw
import stridewise.nn.functional as F
from stridewise.backends.buffer import DeviceBuffer
from stridewise.backends.gpu.device import GpuDevice, gpu_target
from stridewise.backends.gpu.render import Source
from stridewise.backends.pool import request_from_host
from tests.devices.families import FAMILIES, operands

pytestmark = pytest.mark.usefixtures("nvrtc")

ARCHITECTURES = ("sm_75", "sm_90")


class Collector(GpuDevice):
    """Keeps the text of each kernel, and runs none."""

    def __init__(self, name):
        # Calls are cached by device, so each collector needs a name of its own.
        super().__init__(f"collector:{name}", gpu_target("cuda", "sm_75", 256), 0)
        self.sources = []

    def request_block(self, size):
        return request_from_host(size)._replace(on_host=False)

    def upload(self, buffer, offset, source):
        pass

    def download(self, buffer, offset, nbytes):
        return sw.zeros(nbytes, dtype=sw.uint8).numpy()

    def _build(self, source):
        self.sources.append(source)
        return source

    def launch(self, kernel, arguments, groups):
        # The CUDA back end passes every argument as a signed word.
        assert all(isinstance(x, DeviceBuffer) or -(2**63) <= x < 2**63 for x in arguments)


def assert_compiles(device, architectures=ARCHITECTURES):
    from stridewise.backends.cuda.compiler import compile_cubin

    assert device.sources
    for source in device.sources:
        for architecture in architectures:
            cubin = compile_cubin(source, architecture)
            assert cubin.startswith(b"\x7fELF")
            assert source.name.encode() in cubin


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_compiles(family):
    device = Collector(family)
    FAMILIES[family](device)
    assert_compiles(device)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64", "int64"])
def test_other_dtypes_compile(dtype):
    device = Collector(dtype)
    a, b = operands(device, (5, 11), (11, 67), dtype=getattr(sw, dtype))
    a * a, b.sum(1), a @ b, sw.scatter_add(a, [4, 0], a[:2])
    if dtype != "int64":
        F.softmax(b, 1)
    assert_compiles(device)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_maths_library_compiles(dtype):
    device = Collector(f"maths-{dtype}")
    (x,) = operands(device, (1,), dtype=getattr(sw, dtype))
    unary = (sw.exp, sw.log, sw.sin, sw.cos, sw.tan, sw.tanh, sw.erf, sw.sqrt, sw.abs)
    unary += (sw.floor, sw.ceil, sw.trunc, sw.round, sw.sign, F.gelu)
    binary = (sw.pow, sw.remainder, sw.floor_divide, sw.maximum)

    def total(x):
        y = sum(function(x) for function in unary)
        return y + sum(function(x, y) for function in binary)

    sw.compile(total)(x)
    assert_compiles(device, ARCHITECTURES[:1])


def test_a_refusal_carries_the_compilers_reason():
    from stridewise.backends.cuda.compiler import compile_cubin

    source = Source("sw_broken", "KERNEL(256) sw_broken() { missing(); }", ())
    with pytest.raises(sw.DeviceError, match=r'(?s)sw_broken for sm_75.*"missing" is undefined'):
        compile_cubin(source, "sm_75")
    with pytest.raises(sw.DeviceError, match=r"(?s)sm_50.*gpu-architecture"):
        compile_cubin(source, "sm_50")
