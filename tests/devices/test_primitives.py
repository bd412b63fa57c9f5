"""Every primitive gives the CPU's results on the device, or is known to have no kernel there."""

import inspect
import math
import re
from functools import partial

import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F
from stridewise.backends.gpu.device import GpuDevice, gpu_target
from stridewise.backends.pool import request_from_host
from stridewise.onnx.rules.casts import bit_cast
from stridewise.onnx.rules.integer_products import conv_integer
from stridewise.tensors.calls import Call, kernels_from
from stridewise.tensors.primitive import Computation
from stridewise.tensors.primitives.copies import Transfer
from stridewise.tensors.primitives.divisors import CheckDivisors
from stridewise.tensors.primitives.elementwise import Elementwise
from stridewise.tensors.primitives.formulas import Formula
from stridewise.tensors.primitives.ramps import Ramp
from stridewise.tensors.primitives.sorting import Shuffle, Sort
from tests.devices.families import two_steps_of_adamw, with_gradients
from tests.devices.support import assert_follows_the_cpu
from tests.gradients import cases
from tests.gradients.cases import MASK, ROW, M, P
from tests.gradients.test_finite_differences import definitions, identity, primitive_classes

# The primitives without a GPU kernel, each with the functions that need it.
WITHOUT_KERNEL = {
    "reinterpret": {"BitCast": lambda x: bit_cast(x, to=sw.int32)},
    "median": {"median": sw.median},
    "isin": {"isin": lambda x: sw.isin(x, x)},
    "searchsorted": {"searchsorted": lambda x: sw.searchsorted(x[0], x)},
    "solve": {"solve": lambda x: sw.linalg.solve(x, x)},
    "pinv": {"pinv": sw.linalg.pinv},
    "svdvals": {"svdvals": sw.linalg.svdvals, "matrix_rank": sw.linalg.matrix_rank},
}
for module, names in [
    (sw.linalg, "cholesky det eig eigh eigvals eigvalsh inv qr slogdet svd"),
    (sw.fft, "fft ifft irfft rfft"),
]:
    WITHOUT_KERNEL |= {name: {name: getattr(module, name)} for name in names.split()}

# The cases for gradients serve, but for those that assume the CPU or float64.
DIFFERENTIABLE = {name: case for name, case in cases.CASES.items() if name not in cases.ON_THE_HOST}
DIFFERENTIABLE |= {
    "pow by integers": (lambda x: x ** sw.asarray([0, 1, 2, -1], device=x.device), P),
    "where": (lambda x, y: sw.where(sw.asarray(MASK, device=x.device), x, y), M, ROW),
    "as_strided": (lambda x: sw.as_strided(x.copy(), (2, 2), (24, 8)), M),
    "as_strided that overlaps": (lambda x: sw.as_strided(x.copy(), (3, 2), (4, 4)), ROW),
    "out= a constant": (lambda x, y: sw.matmul(x, y.T, out=sw.empty_like(x[:, :3])), M, M),
}


def applying(*names):
    return lambda *operands: [getattr(sw, name)(*operands) for name in names]


def second_derivative_of_max_pooling(x):
    first = sw.grad(lambda x: sw.square(F.max_pool2d(x, 2)).sum())
    return [sw.grad(lambda x: first(x).sum())(x)]


FLOATS = np.float32([0, -0.0, 1.5, -2, np.inf, -np.inf, np.nan, 1.5, 3])
INTEGERS = np.int32([0, 1, -1, 5, 31, 32, 33, -(2**31), 2**31 - 1])
OTHERS = {
    "comparisons": (
        applying("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"),
        *(FLOATS, np.roll(FLOATS, 1)),
    ),
    "classes of floats": (applying("isfinite", "isinf", "isnan", "signbit"), FLOATS),
    "logic": (applying("logical_and", "logical_or", "logical_xor"), FLOATS > 0, INTEGERS > 0),
    "truth": (applying("logical_not", "all", "any"), FLOATS > 0),
    "bits": (applying("bitwise_and", "bitwise_or", "bitwise_xor"), INTEGERS, np.roll(INTEGERS, 3)),
    "inversion": (applying("bitwise_invert"), INTEGERS),
    "shifts": (
        applying("bitwise_left_shift", "bitwise_right_shift"),
        *(np.roll(INTEGERS, 4), INTEGERS),
    ),
    "positions": (applying("argmax", "argmin"), np.float32([2, 7, -1, 7, -1])),
    "counts and draws": (
        lambda x: [sw.bincount(x), *(sw.random.Generator(0).categorical(x, n) for n in (None, 40))],
        np.array([2, 0, 2, 1, 3]),
    ),
    "products of codes": (
        lambda x, w: [
            sw.matmul(x, w.mT, dtype=sw.int32),
            conv_integer(x, w, x[0, 0, 0, 0], w[:, 0, 0, 0], pads=[1] * 4),
        ],
        (np.arange(60) * 37).astype(np.uint8).reshape(1, 4, 5, 3),
        (np.arange(72) * 29).astype(np.int8).reshape(2, 4, 3, 3),
    ),
    "an optimiser's step": (
        two_steps_of_adamw,  # on more tensors than a launch takes
        *(np.sin(np.arange(size, dtype=np.float32)) for size in (4099, 0, *range(1, 50))),
    ),
    "offsets": (
        lambda x: [sw.ravel_multi_index(sw.unravel_index(x, (3, 4)), (3, 4), layout="WH")],
        np.arange(12),
    ),
    "second derivative of max pooling": (
        second_derivative_of_max_pooling,
        np.sin(np.arange(48, dtype=np.float32)).reshape(1, 2, 4, 6),
    ),
}


# These cases' gradients have kernels of their own. The others' are made of primitives that have
# cases, in patterns of strides that would each take time to compile.
WITH_GRADIENTS = (
    *("hardsigmoid", "hardswish", "prelu", "elu", "softplus", "mish", "rms_norm"),
    *("smooth_l1_loss", "binary cross-entropy", "unfold"),
    *("relu", "sigmoid", "silu", "gelu", "gelu by tanh", "hardtanh", "softmax", "log_softmax"),
    *("tanh", "erf", "index arrays", "x[indices] = y, with repeats", "linear", "conv2d"),
    *("conv2d in groups", "max_pool2d", "avg_pool2d", "batch_norm in training", "sparse @ dense"),
    "attention",
)


def problem(name, differentiated=WITH_GRADIENTS):
    """Return a function of tensors that returns several, and arrays to give it."""
    if name in OTHERS:
        return OTHERS[name]
    function, *shapes = DIFFERENTIABLE[name]
    arrays = [x.astype(np.float32) for x in cases.arguments(np.random.default_rng(0), shapes)]
    if name in differentiated:
        return partial(with_gradients, function), *arrays
    return lambda *tensors: [function(*tensors)], *arrays


@pytest.mark.parametrize("name", [*DIFFERENTIABLE, *OTHERS])
def test_results_and_gradients_are_the_cpus(device, name):
    function, *arrays = problem(name)
    assert_follows_the_cpu(function, device, *arrays)


def test_the_host_suppresses_a_devices_boxes(device):
    boxes = sw.asarray([[0.0, 0, 4, 4], [0, 0, 5, 4]], device=device)
    kept = F.nms(boxes, boxes[:, 2], 0.5)
    assert (kept.tolist(), kept.device) == ([1], boxes.device)


class IdleGpu(GpuDevice):
    """Plans and renders kernels, but neither compiles nor runs them."""

    def request_block(self, size):
        return request_from_host(size)._replace(on_host=False)

    def download(self, buffer, offset, nbytes):
        return np.zeros(nbytes, np.uint8)

    upload = launch = _build = lambda self, *arguments: None


def test_every_gradient_rule_stays_on_the_device():
    gpu = IdleGpu("idle:0", gpu_target("opencl", "idle", 256), 0)
    for name in DIFFERENTIABLE:
        function, *arrays = problem(name, DIFFERENTIABLE)
        results = function(*(sw.asarray(x, device=gpu) for x in arrays))
        assert {x.device for x in results} == {gpu}, name


def test_a_step_of_adamw_is_a_few_launches_and_no_upload():
    gpu, calls = IdleGpu("idle:1", gpu_target("opencl", "idle", 256), 0), []
    parameters = [sw.nn.Parameter(sw.empty(size, device=gpu)) for size in range(1, 63)]
    for x in parameters:  # as many as ResNet-18 has
        x.grad = sw.empty_like(x)
    optimizer = sw.optim.AdamW(parameters)
    gpu.launch, gpu.upload = (lambda *_: calls.append("launch")), lambda *_: calls.append("upload")
    optimizer.step()
    assert calls == ["launch"] * 8


def test_every_primitive_has_a_case_or_is_listed_as_having_no_kernel(monkeypatch):
    # Each case begins with a transfer, and on the CPU a divisor is checked without dispatch.
    # Ramps and shuffles are always made there, and a GPU sorts by positions.
    dispatched, original = {Transfer, CheckDivisors, Ramp, Shuffle, Sort}, Call.__init__

    def spy(call, primitive, inputs):
        dispatched.add(identity(primitive))
        dispatched.add(getattr(primitive, "terms", None))
        original(call, primitive, inputs)

    monkeypatch.setattr(Call, "__init__", spy)
    with kernels_from(math.inf):  # which also forgets the calls that were already worked out
        for name in [*DIFFERENTIABLE, *OTHERS]:
            function, *arrays = problem(name)
            function(*(sw.asarray(x, copy=True) for x in arrays))

    table = {x for _, x in definitions() if isinstance(x, Elementwise)}
    # `normalize` plans this one formula as its own kernel.
    table |= {x.primitive for name, x in definitions() if isinstance(x, Formula)}
    table -= {x.primitive for name, x in definitions() if name == "_normalized"}
    kinds = primitive_classes() - {Elementwise}
    table |= {kind for kind in kinds if not inspect.isabstract(kind) and hasattr(kind, "name")}
    expected = {*WITHOUT_KERNEL, "cofactors"}  # which only the gradient of `det` uses
    assert {x.name for x in table - dispatched} == expected
    unplanned = {x.name for x in table if getattr(x, "plan", None) is Computation.plan}
    on_cpus = {"searchsorted", "det", "inv", "fft", "ifft", "rfft", "irfft"}
    assert unplanned == expected - on_cpus | {"sort"}


@pytest.mark.parametrize("primitive", WITHOUT_KERNEL)
def test_an_operation_without_a_kernel_names_itself(device, primitive):
    for function in WITHOUT_KERNEL[primitive].values():
        with pytest.raises(sw.DeviceError, match=f"{primitive} has no GPU kernel .* on {device}"):
            function(sw.asarray([[2.0, 1.0], [1.0, 2.0]], device=device))


@pytest.mark.parametrize(
    ("name", "dtypes"),
    [
        ("add", ("complex64", "complex64")),
        ("matmul", ("bool", "bool")),
        ("less", ("int64", "uint64")),
    ],
)
def test_so_does_one_without_a_kernel_for_these_dtypes(device, name, dtypes):
    with pytest.raises(sw.DeviceError, match=f"{name} has no GPU kernel for {dtypes[0]}"):
        getattr(sw, name)(*(sw.asarray(np.ones(2, dtype), device=device) for dtype in dtypes))


def test_the_manual_lists_the_operations_without_a_kernel(pytestconfig):
    text = (pytestconfig.rootpath / "docs" / "devices.md").read_text()
    rows = text.split("| No GPU kernel |")[1].split("\n\n")[0].splitlines()[2:]
    listed = {name for row in rows for name in re.findall(r"`(\w+)`", row)}
    assert listed >= {name for functions in WITHOUT_KERNEL.values() for name in functions}
