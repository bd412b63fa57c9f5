"""Sharing a GPU's memory with PyTorch, CuPy and Numba themselves. These need the hardware."""

from contextlib import contextmanager

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import stridewise as sw

pytestmark = pytest.mark.filterwarnings("default")  # theirs are no faults of ours

# The GPU takes longer to add to so many elements than the host takes to queue that, so a reader
# that does not wait finds some of the additions missing.
SIZE, ADDITIONS = 1 << 26, 50
ROUNDS = 2  # compiling, in the first, gives the GPU time to catch up


class Library:
    """What the tests do with another library's arrays, on its current stream."""

    def increment(self, array):
        array += 1


class PyTorch(Library):
    def __init__(self):
        self.torch = pytest.importorskip("torch")
        if not self.torch.cuda.is_available():
            pytest.skip("PyTorch has no GPU")
        self.adopt = self.torch.from_dlpack

    def upload(self, values):
        return self.torch.from_numpy(values).cuda()

    def download(self, array):
        return array.cpu().numpy()

    @contextmanager
    def new_stream(self):
        with self.torch.cuda.stream(stream := self.torch.cuda.Stream()):
            yield stream


class CuPy(Library):
    def __init__(self):
        self.cupy = pytest.importorskip("cupy")
        self.adopt, self.download = self.cupy.from_dlpack, self.cupy.asnumpy

    def upload(self, values):
        return self.cupy.asarray(values, blocking=True)

    def new_stream(self):
        return self.cupy.cuda.Stream(non_blocking=True)


class Numba(Library):
    def __init__(self):
        self.cuda = cuda = pytest.importorskip("numba.cuda")
        self.adopt, self.stream = cuda.as_cuda_array, 0

        @cuda.jit
        def increment(array):
            if (i := cuda.grid(1)) < array.size:
                array[i] += 1

        self.kernel = increment

    def upload(self, values):
        return self.cuda.to_device(values, self.stream)

    def download(self, array):
        values = array.copy_to_host(stream=self.stream)
        self.cuda.synchronize()
        return values

    def increment(self, array):
        self.kernel.forall(array.size, stream=self.stream)(array)

    @contextmanager
    def new_stream(self):
        self.stream = self.cuda.stream()
        yield self.stream
        self.stream = 0


@pytest.fixture(scope="module", autouse=True)
def first_cuda_device(device):
    if device != "cuda:0":
        pytest.skip("the other libraries are tested on cuda:0")


@pytest.fixture(params=[PyTorch, CuPy, Numba])
def other(request):
    return request.param()


def address(array):
    return array.__cuda_array_interface__["data"][0]


def assert_we_wait(other, device):
    for _ in range(ROUNDS):
        theirs = other.upload(np.zeros(SIZE, np.float32))
        for _ in range(ADDITIONS):
            other.increment(theirs)
        ours = sw.asarray(theirs)
        assert ours.min().item() == ADDITIONS
        assert (ours.device, address(ours)) == (device, address(theirs))


def assert_they_wait(other, device):
    for _ in range(ROUNDS):
        ours = sw.zeros(SIZE, device=device)
        for _ in range(ADDITIONS):
            ours += 1
        theirs = other.adopt(ours)
        assert other.download(theirs).min() == ADDITIONS
        assert address(theirs) == address(ours)


@pytest.mark.parametrize("check", [assert_we_wait, assert_they_wait])
def test_a_reader_waits_for_the_writers_stream(other, device, check):
    check(other, device)
    with other.new_stream():
        check(other, device)


def test_work_alternates_on_their_stream(other, device):
    with other.new_stream() as stream, sw.on_stream(stream):
        ours = sw.zeros(SIZE, device=device)
        theirs = other.adopt(ours)
        for _ in range(ADDITIONS):
            other.increment(theirs)
            ours += 1
    assert ours.min().item() == 2 * ADDITIONS


def test_memory_lasts_while_the_borrower_has_it(other, device):
    values = np.arange(4096, dtype=np.float32)
    ours, theirs = sw.asarray(other.upload(values)), other.adopt(sw.asarray(values).to(device))
    reusers = other.upload(-values), sw.asarray(-values).to(device)
    assert {address(ours), address(theirs)}.isdisjoint(map(address, reusers))
    assert_array_equal(ours.numpy(), values)
    assert_array_equal(other.download(theirs), values)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "float64", "complex64"])
def test_dtypes_and_strides_cross_both_ways(other, device, dtype):
    values = (np.arange(24) % 5).astype(dtype).reshape(4, 6).T
    theirs = other.adopt(sw.asarray(values).to(device))
    assert_array_equal(other.download(theirs), values, strict=True)
    ours = sw.asarray(theirs)
    assert ours.strides == values.strides
    assert_array_equal(ours.numpy(), values, strict=True)


def test_bfloat16_crosses_to_pytorch_and_back(device):
    theirs = PyTorch().adopt(sw.asarray([1.5, -2], sw.bfloat16, device=device))
    ours = sw.asarray(theirs * 2)
    assert (ours.dtype, ours.tolist()) == (sw.bfloat16, [3, -4])


def test_cupy_waits_through_the_array_interface_too(device):
    other = CuPy()
    other.adopt = other.cupy.asarray
    assert_they_wait(other, device)
