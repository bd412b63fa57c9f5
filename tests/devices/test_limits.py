"""Devices that lack float64, large work-groups or memory, and those that are not there at all."""

import itertools

import numpy as np
import pytest

import stridewise as sw
from tests.devices.families import operands
from tests.devices.support import assert_follows_the_cpu, assert_like_the_cpus
from tests.runtime.children import run_python

_SPARE_NUMBERS = itertools.count(92)  # calls are cached by the name of their device


@pytest.fixture(scope="module")
def narrow(device):
    """An OpenCL device without float64, as many mobile and Intel GPUs are."""
    if not str(device).startswith("opencl"):
        pytest.skip("only OpenCL devices may lack float64")
    from stridewise.backends.opencl.device import OpenClDevice, find_hardware

    return OpenClDevice(91, find_hardware()[int(str(device).split(":")[1])], masks_float64=True)


def test_narrower_floats_need_no_float64(narrow):
    assert (sw.asarray([1.5, 2], sw.float16, device=narrow) * 2).tolist() == [3, 4]
    assert sw.ones((4000, 2), dtype=sw.float16, device=narrow).sum(0).tolist() == [4000, 4000]
    values = 100 + np.random.default_rng(0).standard_normal(100_000, np.float32)
    assert_follows_the_cpu(lambda x: (x.sum(), x.var(), sw.exp(-x / 50)), narrow, values)


def test_norms_keep_their_range_without_float64(narrow):
    x = sw.asarray([[3e30, 4e30], [3, 4], [3e-30, 4e-30]], device=narrow)
    np.testing.assert_allclose(sw.linalg.vector_norm(x, axis=1), [5e30, 5, 5e-30], rtol=1e-6)


def test_float64_gives_a_clear_error(narrow):
    x = sw.asarray(np.ones(2), device=narrow)
    with pytest.raises(sw.DTypeError, match=r"needs float64, which .* lacks\. Use float32"):
        x + x


def test_float64_is_narrowed_on_its_way_there(narrow):
    x = sw.asarray(np.array([1.5, 2.5]), sw.float32, device=narrow)
    x[0] = np.array(0.5)
    assert x.tolist() == [0.5, 2.5]


@pytest.mark.parametrize("kind", ["SGD", "AdamW"])
def test_optimisers_need_no_float64(narrow, kind):
    def stepped(device):
        x, grad = operands(device, 9, 9)
        x.requires_grad, x.grad = True, grad
        optimizer = getattr(sw.optim, kind)([x], lr=0.1)
        optimizer.step()
        optimizer.param_groups[0]["lr"] *= 0.5
        optimizer.step()
        return [x.detach()]

    assert_like_the_cpus(stepped(narrow), stepped("cpu"), narrow)


def test_a_checkpoint_in_float64_loads(narrow):
    saved, layer = sw.nn.Linear(2, 3).to(dtype=sw.float64), sw.nn.Linear(2, 3).to(narrow)
    optimizer = sw.optim.AdamW(layer.parameters())
    layer.load_state_dict(saved.state_dict())
    optimizer.load_state_dict(sw.optim.AdamW(saved.parameters(), lr=0.5).state_dict())
    assert layer.weight.tolist() == saved.weight.astype(sw.float32).tolist()
    assert float(optimizer.param_groups[0]["lr"]) == 0.5


@pytest.fixture
def own(device):
    """An OpenCL device that a test may spoil."""
    if not str(device).startswith("opencl"):
        pytest.skip("this is about OpenCL's drivers")
    from stridewise.backends.opencl.device import OpenClDevice, find_hardware

    return OpenClDevice(next(_SPARE_NUMBERS), find_hardware()[int(str(device).split(":")[1])])


@pytest.mark.parametrize("prepare", [lambda f: f, sw.compile], ids=["eager", "compiled"])
def test_a_kernel_that_needs_smaller_work_groups_gets_them(own, monkeypatch, prepare):
    def largest_group(kernel):
        return 100 if "reduce" in kernel.function_name else 256

    monkeypatch.setattr(own, "_largest_group", largest_group)
    (x,) = operands(own, (3, 301))
    negated = -x
    function = prepare(lambda x: (x.sum(1),))
    assert_like_the_cpus(function(x), function(x.to("cpu")), own)
    assert own.target.group_size == 64
    assert (-x).tolist() == negated.tolist()  # by the kernel that was built before


@pytest.mark.parametrize("command", ["enqueue_nd_range_kernel", "enqueue_copy"])
def test_memory_that_runs_out_at_first_use_is_taken_from_the_caches(own, monkeypatch, command):
    import pyopencl

    original = getattr(pyopencl, command)

    def enqueue(*arguments, **options):
        if is_full():
            code = pyopencl.status_code.MEM_OBJECT_ALLOCATION_FAILURE
            raise pyopencl.MemoryError(pyopencl._cl._ErrorRecord(msg="", code=code, routine="cl"))
        return original(*arguments, **options)

    pool = sw.Pool(own)
    pool.reserve(1000)
    monkeypatch.setattr(pyopencl, command, enqueue)
    is_full = lambda: pool.stats().cached  # noqa: E731
    assert (-sw.asarray([1.0, 2.0], device=own)).tolist() == [-1, -2]
    is_full = lambda: True  # noqa: E731
    with pytest.raises(sw.OutOfMemoryError, match=r"no room for (a launch|an upload): \d+ bytes"):
        -sw.asarray([1.0, 2.0], device=own)


def test_a_block_beyond_the_drivers_limit_names_it(own):
    limit = own._hardware.max_mem_alloc_size
    with pytest.raises(MemoryError, match=f"allows {limit:,} bytes in one block"):
        sw.empty(limit + 1, dtype=sw.uint8, device=own)
    with pytest.raises(MemoryError, match="CL_DEVICE_MAX_MEM_ALLOC_SIZE"):
        sw.Pool(own).reserve(limit + 1)


ASK = """
assert (sw.ones(2) + 1).tolist() == [2, 2]
assert not any(str(each).startswith("{0}") for each in sw.devices())
try:
    sw.ones(2, device="{0}:0")
except sw.DeviceError as error:
    print(error)
"""


@pytest.mark.parametrize(("family", "package"), [("opencl", "pyopencl"), ("cuda", "cuda")])
def test_a_missing_package_names_the_extra(family, package):
    message = run_python(f"sys.modules[{package!r}] = None" + ASK.format(family))
    assert f'pip install ".[{family}]"' in message


def test_a_missing_driver_says_what_to_install(device):
    if not str(device).startswith("opencl"):
        pytest.skip("this is about OpenCL's loader")
    code = """
import pyopencl
def no_platforms():
    raise pyopencl.LogicError("clGetPlatformIDs failed: PLATFORM_NOT_FOUND_KHR")
pyopencl.get_platforms = no_platforms
"""
    assert "no OpenCL driver was found. Install" in run_python(code + ASK.format("opencl"))


def test_importing_loads_no_back_end():
    assert run_python("print({'pyopencl', 'cuda.bindings'} & set(sys.modules))") == "set()"


@pytest.mark.parametrize("name", ["gpu", "opencl:-1", "cuda:", 0])
def test_a_name_that_is_no_device(name):
    with pytest.raises(sw.DeviceError, match="there is no device"):
        sw.ones(1, device=name)


def test_an_index_beyond_the_last_device(device):
    with pytest.raises(sw.DeviceError, match=r"there is no device .* has \d"):
        sw.ones(1, device=f"{str(device).split(':')[0]}:99")
