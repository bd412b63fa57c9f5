"""Prints a Markdown table of a GPU's speed, beside PyTorch's where it has the same GPU."""

import argparse
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np

import stridewise as sw
from benchmarks import data

_ROUNDS = 5
_TOLERANCE = 1e-4  # of the largest value


class Case(NamedTuple):
    """Work for either library. Its rate comes from `nbytes`, read and written, or `flops`."""

    title: str
    ours: Callable[..., Any]
    theirs: Callable[..., Any]
    inputs: tuple[np.ndarray, ...]
    expected: np.ndarray
    nbytes: int = 0
    flops: int = 0


def cases(device: str, torch: Any, small: bool) -> Iterator[Case]:
    """Yield each case, the copy first. At full size, those with a rate fit in no cache."""
    x = data.normal(*((2, 64, 28, 28) if small else (128, 128, 56, 56)))
    title, moved = _name(x.shape), 2 * x.nbytes
    yield Case(f"copy {title}", sw.Tensor.copy, lambda x: x.clone(), (x,), x, moved)
    yield Case(
        f"NCHW to NHWC {title}",
        lambda x: x.to(layout="NHWC"),
        lambda x: x.contiguous(memory_format=torch.channels_last),
        (x,),
        x,
        moved,
    )
    bias = data.normal(x.shape[1], 1, 1)
    yield Case(
        f"fused bias and GELU {title}",
        sw.compile(lambda x, bias: data.bias_gelu(x, bias, sw.tanh)),
        lambda x, bias: data.bias_gelu(x, bias, torch.tanh),
        (x, bias),
        data.bias_gelu(x, bias, np.tanh),
        moved,
    )

    squares = x * x
    total = np.asarray(squares.sum(dtype=np.float64))
    yield Case(f"sum {title}", sw.sum, lambda x: x.sum(), (squares,), total, x.nbytes)

    side = 128 if small else 4096
    a, b = data.normal(side, side), data.normal(side, side, seed=1)
    title = f"matmul {side}x{side}x{side}"
    yield Case(title, sw.matmul, lambda a, b: a @ b, (a, b), a @ b, flops=2 * side**3)
    a, b = data.normal(1, 3 * side), data.normal(3 * side, side)
    title = f"matmul 1x{3 * side}x{side}"
    yield Case(title, sw.matmul, lambda a, b: a @ b, (a, b), a @ b, b.nbytes)

    few, ours, theirs = data.normal(64), count(2.0), count(2.0)
    title = "one launch, with a new number"
    yield Case(title, lambda x: x * next(ours), lambda x: x * next(theirs), (few,), few * 2)
    yield from _network_cases(device, torch, small)


def _network_cases(device: str, torch: Any, small: bool) -> Iterator[Case]:
    sw.random.seed(0)
    name, depths, width = ("a small ResNet", [1], 4) if small else ("ResNet-50", [3, 4, 6, 3], 64)
    images = data.normal(*((2, 3, 16, 16) if small else (32, 3, 224, 224)))
    model = _resnet(sw.nn, depths, width).eval()
    expected, twin = model(sw.asarray(images)).numpy(), None
    if torch:
        twin = _resnet(torch.nn, depths, width).eval().to(device)
        state = model.state_dict().items()
        twin.load_state_dict({key: torch.tensor(x.detach().numpy()) for key, x in state})
    first = next(iter(model.parameters())).detach().numpy().copy()
    model.to(device)
    for batch in (len(images), 1):
        title, inputs = f"{name} {_name(images[:batch].shape)}", (images[:batch],)
        yield Case(title, model, twin, inputs, expected[:batch])
        yield Case(f"compiled {title}", sw.compile(model), twin, inputs, expected[:batch])

    theirs = torch and _stepper(torch, twin, fused=True)
    moved = first * (1 - 0.1 * 0.01) - 0.1  # Adam's first step is the rate, against the gradient
    yield Case(f"AdamW's step of {name}", _stepper(sw, model), theirs, (), moved)


def _name(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))


def _resnet(nn: Any, depths: list[int], width: int) -> Any:
    """Return a residual network of bottlenecks, in either library."""

    def layer(inputs: int, outputs: int, size: int, stride: int = 1) -> Any:
        convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
        return nn.Sequential(convolution, nn.BatchNorm2d(outputs))

    class Bottleneck(nn.Module):
        def __init__(self, inputs: int, inner: int, stride: int) -> None:
            super().__init__()
            self.branch = nn.Sequential(
                *(layer(inputs, inner, 1), nn.ReLU(), layer(inner, inner, 3, stride), nn.ReLU()),
                layer(inner, 4 * inner, 1),
            )
            fits = inputs == 4 * inner
            self.shortcut = nn.Sequential() if fits else layer(inputs, 4 * inner, 1, stride)

        def forward(self, x: Any) -> Any:
            return nn.functional.relu(self.branch(x) + self.shortcut(x))

    layers, channels = [layer(3, width, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)], width
    for stage, depth in enumerate(depths):
        for block in range(depth):
            layers.append(Bottleneck(channels, width << stage, 2 if stage and not block else 1))
            channels = 4 * width << stage
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 1000, bias=False)
    return nn.Sequential(*layers, *head)


def _stepper(library: Any, model: Any, **options: Any) -> Callable[[], Any]:
    """Return what takes a step against gradients of 1, and returns the first parameter."""
    parameters = [*model.parameters()]
    for x in parameters:
        x.grad = library.ones_like(x)
    optimizer = library.optim.AdamW(parameters, lr=0.1, weight_decay=0.01, **options)

    def step() -> Any:
        optimizer.step()
        return parameters[0].detach()

    return step


def _torch_with(device: str) -> Any:
    """Return PyTorch if it has this device, set to the same float32 arithmetic as ours."""
    if not device.startswith("cuda"):
        return None
    try:
        import torch
    except ImportError:
        return None
    if not torch.cuda.is_available():
        return None
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    torch.set_grad_enabled(False)
    return torch


def _seconds(call: Callable[[], Any], wait: Callable[[], None], least: float) -> float:
    """Return the median time of a call, over rounds of about `least` seconds that wait once."""

    def timed(calls: int) -> float:
        wait()
        start = time.perf_counter()
        for _ in range(calls):
            call()
        wait()
        return (time.perf_counter() - start) / calls

    timed(2)  # a compiled call makes its graph at the second
    calls = max(int(least / timed(2)), 1)
    return statistics.median(timed(calls) for _ in range(_ROUNDS))


def _is_right(case: Case, result: np.ndarray) -> bool:
    allowed = _TOLERANCE * np.abs(case.expected).max()
    return result.shape == case.expected.shape and np.abs(result - case.expected).max() <= allowed


def main() -> str | None:
    """Check and time each case, and name those whose results are wrong."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--device", default="cuda:0", help="such as cuda:0 or opencl:0")
    parser.add_argument("--small", action="store_true", help="tiny sizes, for a quick check")
    options = parser.parse_args()
    try:
        device = sw.empty(0, device=options.device).device
    except sw.DeviceError as error:
        parser.error(str(error))
    torch, least = _torch_with(str(device)), 0.02 if options.small else 0.3

    print(f"{device} ({device.target.cpu}), float32\n")
    print("| Work | Stridewise, ms | Rate | Share of copy | PyTorch (eager), ms |")
    print("|---|---:|---:|---:|---:|")
    bandwidth, wrong = 0.0, []
    with sw.no_grad():
        for case in cases(str(device), torch, options.small):
            ours = partial(case.ours, *(sw.asarray(x).to(device) for x in case.inputs))
            if not _is_right(case, ours().numpy()):
                wrong.append(case.title)
            seconds = _seconds(ours, device.synchronize, least)
            rate = share = peer = ""
            if case.nbytes:
                speed = case.nbytes / seconds
                bandwidth = bandwidth or speed
                rate, share = f"{speed / 1e9:.1f} GB/s", f"{speed / bandwidth:.0%}"
            elif case.flops:
                rate = f"{case.flops / seconds / 1e9:.1f} GFLOP/s"
            if torch:
                inputs = [torch.tensor(x, device=str(device)) for x in case.inputs]
                theirs = partial(case.theirs, *inputs)
                if not _is_right(case, theirs().cpu().numpy()):
                    wrong.append(f"PyTorch's {case.title}")
                wait = partial(torch.cuda.synchronize, str(device))
                peer = f"{_seconds(theirs, wait, least) * 1e3:.3f}"
            print(f"| {case.title} | {seconds * 1e3:.3f} | {rate} | {share} | {peer} |", flush=True)
    return f"\nWrong results: {'; '.join(wrong)}." if wrong else None


if __name__ == "__main__":
    sys.exit(main())
