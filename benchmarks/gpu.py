"""Prints a Markdown table of a GPU's speed, beside PyTorch's where it has the same GPU."""

import argparse
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import stridewise as sw
from benchmarks import data

import resnet  # isort: skip  # `data` has put the examples on the path

_ROUNDS = 5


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
    """Yield each case, the copy first. At full size, the tensors fit in no GPU's cache."""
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

    side = 128 if small else 4096
    a, b = data.normal(side, side), data.normal(side, side, seed=1)
    title = f"matmul {side}x{side}x{side}"
    yield Case(title, sw.matmul, lambda a, b: a @ b, (a, b), a @ b, flops=2 * side**3)

    sw.random.seed(0)
    images = data.normal(*((1, 3, 32, 32) if small else (32, 3, 224, 224)))
    model = resnet.ResNet18().eval()
    expected = model(sw.asarray(images)).numpy()
    weights = {
        name: torch.tensor(value.detach().numpy(), device=device)
        for name, value in (model.state_dict() if torch else {}).items()
    }
    model.to(device)
    title, theirs = f"ResNet-18 {_name(images.shape)}", partial(_torch_resnet, torch, weights)
    yield Case(title, model, theirs, (images,), expected)
    yield Case(f"compiled {title}", sw.compile(model), theirs, (images,), expected)


def _name(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))


def _torch_resnet(torch: Any, weights: dict[str, Any], x: Any) -> Any:
    functional = torch.nn.functional

    def layer(x: Any, conv: str, norm: str, stride: int) -> Any:
        filters = weights[f"{conv}.weight"]
        x = functional.conv2d(x, filters, stride=stride, padding=filters.shape[-1] // 2)
        parts = ("running_mean", "running_var", "weight", "bias")
        return functional.batch_norm(x, *(weights[f"{norm}.{part}"] for part in parts))

    x = functional.max_pool2d(layer(x, "conv1", "bn1", 2).relu_(), 3, 2, 1)
    for block in (f"layer{stage}.{index}" for stage in range(1, 5) for index in range(2)):
        stride = 2 if f"{block}.downsample.0.weight" in weights else 1
        y = layer(x, f"{block}.conv1", f"{block}.bn1", stride).relu_()
        if stride == 2:
            x = layer(x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
        x = layer(y, f"{block}.conv2", f"{block}.bn2", 1).add_(x).relu_()
    return functional.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])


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
    return torch


def _seconds(call: Callable[[], Any], wait: Callable[[], None], least: float) -> float:
    """Return the median time of a call, over rounds of about `least` seconds that wait once."""

    def timed(count: int) -> float:
        wait()
        start = time.perf_counter()
        for _ in range(count):
            call()
        wait()
        return (time.perf_counter() - start) / count

    count = max(int(least / timed(2)), 1)
    return statistics.median(timed(count) for _ in range(_ROUNDS))


def _check(case: Case, library: str, result: np.ndarray) -> None:
    error = np.abs(result - case.expected).max() / np.abs(case.expected).max()
    if result.shape != case.expected.shape or not error <= 1e-4:
        raise SystemExit(f"{case.title}: {library} is off by {error:.2g} of the largest value.")


def main() -> None:
    """Check and time each case."""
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
    bandwidth = 0.0
    with sw.no_grad():
        for case in cases(str(device), torch, options.small):
            ours = partial(case.ours, *(sw.asarray(x).to(device) for x in case.inputs))
            _check(case, "Stridewise", ours().numpy())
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
                _check(case, "PyTorch", theirs().cpu().numpy())
                wait = partial(torch.cuda.synchronize, str(device))
                peer = f"{_seconds(theirs, wait, least) * 1e3:.3f}"
            print(f"| {case.title} | {seconds * 1e3:.3f} | {rate} | {share} | {peer} |", flush=True)


if __name__ == "__main__":
    main()
