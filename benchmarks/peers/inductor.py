"""The work, under torch.compile: with fixed shapes, and for inference with frozen weights."""

from collections.abc import Callable
from functools import partial

import torch
import torch._dynamo.config
import torch._inductor.config

from benchmarks import data
from benchmarks.peers import pytorch, torch_networks
from benchmarks.peers.pytorch import Call

use_threads = torch.set_num_threads
train = partial(pytorch.train, compiled=True)

# Each row compiles the same functions again, and none may fall back to eager code.
torch._dynamo.config.recompile_limit = 64
torch._dynamo.config.fail_on_recompile_limit_hit = True
# A pool of compilers would still be starting while the first row is timed.
torch._inductor.config.compile_threads = 1
_compile = partial(torch.compile, dynamic=False, fullgraph=True)


def _compiled(function: Callable[..., torch.Tensor], *operands: torch.Tensor) -> Call:
    return torch.inference_mode()(partial(_compile(function), *operands))


def preprocess(frames: tuple[int, ...]) -> Call:
    mean, deviation = (torch.tensor(x)[:, None, None] for x in (data.MEAN, data.DEVIATION))

    def normalise(pixels: torch.Tensor) -> torch.Tensor:
        return ((pixels.permute(0, 3, 1, 2).float() / 255 - mean) / deviation).contiguous()

    return _compiled(normalise, torch.tensor(data.frames(frames)))


def gelu(shape: tuple[int, ...]) -> Call:
    x, bias = torch.tensor(data.normal(*shape)), torch.tensor(data.normal(shape[-1]))
    return _compiled(lambda x, bias: data.bias_gelu(x, bias, torch.tanh), x, bias)


def _frozen(model: torch.nn.Module, shape: tuple[int, ...], layout: str) -> Call:
    call = pytorch.inference(_compile(model), shape, layout)
    with torch._inductor.config.patch(freezing=True):
        call()
    return call


def resnet(shape: tuple[int, ...], layout: str) -> Call:
    return _frozen(torch_networks.ResNet18(), shape, layout)


def separable(shape: tuple[int, ...], layout: str) -> Call:
    return _frozen(torch_networks.separable_stack(shape[1]), shape, layout)
