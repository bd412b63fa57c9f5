"""The work, in Stridewise. Tensors own their memory, as loaded weights do."""

from collections.abc import Callable

import numpy as np

import stridewise as sw
import stridewise.nn.functional as F
from benchmarks import data
from stridewise import nn
from stridewise.backends.cpu.device import CPU
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder
from stridewise.ir.values import Value, multiply_add

# isort: split
# `data` has put the examples on the path.
import gpt2 as gpt2_example
import resnet as resnet_example
from language import download_model

from stridewise.plans.plan import Plan

Call = Callable[[], sw.Tensor]
use_threads = sw.set_num_threads


def _own(array: np.ndarray, layout: str | None = None) -> sw.Tensor:
    return sw.asarray(array, layout=layout, copy=True)


def copy(shape: tuple[int, ...], dtype: str = "float32") -> Call:
    return _own(data.values(shape, dtype)).copy


def relayout(shape: tuple[int, ...], source: str, goal: str, dtype: str = "float32") -> Call:
    x = _own(data.values(shape, dtype), source)
    return lambda: x.to(layout=goal)


def transpose(side: int) -> Call:
    x = _own(data.normal(side, side))
    return lambda: x.T.to(layout="HW")


def variance(shape: tuple[int, ...], layout: str) -> Call:
    x = _own(data.normal(*shape), layout)
    return lambda: x.var((0, 2, 3))


def softmax(shape: tuple[int, ...]) -> Call:
    x = _own(data.normal(*shape))
    return lambda: F.softmax(x, -1)


def layer_norm(shape: tuple[int, ...]) -> Call:
    x = _own(data.normal(*shape))
    weight, bias = (_own(data.normal(shape[-1], seed=seed)) for seed in (1, 2))
    return lambda: F.layer_norm(x, shape[-1:], weight, bias)


def small(operation: str) -> Call:
    return data.small_operation(operation, sw)


def add(size: int, dtype: str) -> Call:
    a, b = (_own(data.normal(size, seed=seed).astype(dtype)) for seed in (1, 2))
    return lambda: a + b


def matmul(m: int, k: int, n: int) -> Call:
    a, b = _own(data.normal(m, k, seed=1)), _own(data.normal(k, n, seed=2))
    return lambda: a @ b


def attention(shape: tuple[int, ...], backward: bool) -> Call:
    return data.causal_attention(F, [_own(data.normal(*shape, seed=i)) for i in range(4)], backward)


def conv(shape: tuple[int, ...], layout: str) -> Call:
    x, weight = _own(data.normal(*shape), layout), _own(data.filters(shape[1], shape[1]))
    return lambda: F.conv2d(x, weight, padding=1)


def conv_of_shared(shape: tuple[int, ...], layout: str) -> Call:
    x, weight = _own(data.normal(*shape), layout), sw.asarray(data.filters(shape[1], shape[1]))
    return lambda: F.conv2d(x, weight, padding=1)


def _resnet() -> nn.Module:
    model = resnet_example.ResNet18()
    model.load_state_dict(sw.load_all(resnet_example.download_weights()))
    return model


def _initialised(model: nn.Module) -> nn.Module:
    model.load_state_dict(data.initial_state(model))
    return model


def _inference(model: nn.Module, x: sw.Tensor, compiled: bool) -> Call:
    run = sw.compile(model.eval()) if compiled else model.eval()
    return sw.no_grad()(lambda: run(x))


def resnet(shape: tuple[int, ...], layout: str, compiled: bool = False) -> Call:
    return _inference(_resnet(), _own(data.normal(*shape), layout), compiled)


def separable(shape: tuple[int, ...], layout: str, compiled: bool) -> Call:
    model = _initialised(data.separable_stack(nn, shape[1]))
    return _inference(model, _own(data.normal(*shape), layout), compiled)


def gpt2(tokens: int, compiled: bool) -> Call:
    model = gpt2_example.read_model(download_model(gpt2_example.REPOSITORY))
    return _inference(model, _own(data.tokens(tokens)), compiled)


def train(network: str, shape: tuple[int, ...], layout: str, compiled: bool = False) -> Call:
    model = _resnet() if network == "resnet" else _initialised(data.small_cnn(nn, shape[-1]))
    step = data.training_step(
        model, sw.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9), F.cross_entropy
    )
    step = sw.compile(step) if compiled else step
    images, classes = _own(data.normal(*shape), layout), _own(data.labels(shape[0]))
    step(images, classes)  # so that the loss which is checked depends on an update
    return lambda: step(images, classes)


def preprocess(frames: tuple[int, ...], compiled: bool) -> Call:
    mean, deviation = (sw.asarray(values)[:, None, None] for values in (data.MEAN, data.DEVIATION))

    def normalise(pixels: sw.Tensor) -> sw.Tensor:
        x = sw.from_physical(pixels, "NHWC").to(dtype=sw.float32, layout="NCHW")
        return (x / 255 - mean) / deviation

    pixels, run = _own(data.frames(frames)), sw.compile(normalise) if compiled else normalise
    return lambda: run(pixels)


def shrink(frame: tuple[int, int], side: int, mode: str) -> Call:
    x = sw.from_physical(_own(data.frames((1, *frame, 3))), "NHWC")
    return lambda: sw.moveaxis(F.interpolate(x, side, mode=mode, antialias=True)[0], 0, 2)


def letterbox(frame: tuple[int, int], side: int, compiled: bool) -> Call:
    mean, deviation = (sw.asarray(values)[:, None, None] for values in (data.MEAN, data.DEVIATION))
    size, bars = data.letterbox(frame, side)

    def prepare(pixels: sw.Tensor) -> sw.Tensor:
        small = F.interpolate(sw.from_physical(pixels, "NHWC"), size, mode="bilinear")
        x = F.pad(small, bars, value=data.GREY).to(dtype=sw.float32, layout="NCHW")
        return (x / 255 - mean) / deviation

    pixels, run = _own(data.frames((1, *frame, 3))), sw.compile(prepare) if compiled else prepare
    return lambda: run(pixels)


def gelu(shape: tuple[int, ...], compiled: bool) -> Call:
    x, bias = _own(data.normal(*shape)), _own(data.normal(shape[-1]))
    run = sw.compile(data.bias_gelu) if compiled else data.bias_gelu
    return lambda: run(x, bias, sw.tanh)


_CHAINS, _TASKS = 12, 64


def _multiply_adds(k: Builder, out: Array, steps: Value) -> None:
    """Emit independent chains of multiply-adds that touch no memory."""
    lanes = k.target.lanes(out.dtype)
    with k.parallel(out.shape[0]) as (task,):
        factor = out.load((task, 0, 0), lanes)
        chains = [k.variable(out.load((task, i, 0), lanes)) for i in range(_CHAINS)]
        with k.loop(steps):
            for chain in chains:
                chain.value = multiply_add(factor, factor, chain.value)
        for i, chain in enumerate(chains):
            out.store((task, i, 0), chain.value)


def peak(billions: float) -> Call:
    out = sw.zeros((_TASKS, _CHAINS, CPU.target.lanes(sw.float32)))
    plan = Plan(CPU.target, argument_count=1)
    plan.launch(
        _multiply_adds, out._form.operand(0), int(billions * 1e9 / 2 / out.size), work=1 << 30
    )
    program = CPU.load(plan)

    def run() -> sw.Tensor:
        program.run([out._buffer], [0])
        return out

    return run
