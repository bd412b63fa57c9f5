"""Checks one row against its peers, and times them all in turn."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import repeat
from time import perf_counter
from typing import Any

import numpy as np
import torch

import stridewise as sw
from benchmarks.everyday.rows import Row, Size

_BATCH_SECONDS = 5e-4  # long beside the clock's cost, and short beside a time slice
_LEAST_ROUNDS = 3
_WARMING_CALLS, _WARMING_SECONDS = 64, 0.02  # cheap calls are planned only when repeated


def _to_pytorch(array: np.ndarray) -> torch.Tensor:
    if array.dtype == sw.bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16).clone()
    return torch.from_numpy(array).clone()


def _converted(operand: Any, convert: Callable[[np.ndarray], Any]) -> Any:
    if isinstance(operand, list):
        return [_converted(part, convert) for part in operand]
    return convert(operand) if isinstance(operand, np.ndarray) else operand


def _arrays(result: Any) -> Iterator[np.ndarray]:
    """Yield the parts of any library's result, in its widest dtype."""
    if isinstance(result, tuple | list):
        for part in result:
            yield from _arrays(part)
    elif isinstance(result, torch.Tensor):
        yield result.detach().to(torch.complex128 if result.is_complex() else torch.float64).numpy()
    else:
        array = result.detach().numpy() if isinstance(result, sw.Tensor) else np.asarray(result)
        yield array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def _agree(ours: np.ndarray, theirs: np.ndarray, tolerance: float | None) -> bool:
    if ours.shape != theirs.shape or tolerance is None:
        return ours.shape == theirs.shape
    finite = np.isfinite(theirs)
    distance, size = (np.linalg.norm(x) for x in (ours[finite] - theirs[finite], theirs[finite]))
    specials_match = np.array_equal(ours[~finite], theirs[~finite], equal_nan=True)
    return specials_match and distance <= tolerance * size


def _seconds_each(call: Callable[[], Any], count: int) -> float:
    start = perf_counter()
    for _ in repeat(None, count):
        call()
    return (perf_counter() - start) / count


@np.errstate(all="ignore")
def measure(row: Row, size: Size, seconds: float) -> dict[str, float]:
    """Return each library's best time, ours first, from alternating batches that fill `seconds`."""
    operands = list(row.operands(size))
    libraries = {
        "ours": (row.ours, partial(sw.asarray, copy=True)),
        "PyTorch": (row.pytorch, _to_pytorch),
        "NumPy": (row.numpy, np.copy),
    }
    calls = {
        name: partial(function, *_converted(operands, convert))
        for name, (function, convert) in libraries.items()
        if function is not None
    }
    results = {name: list(_arrays(call())) for name, call in calls.items()}
    ours = results.pop("ours")
    for name, theirs in results.items():
        if not all(_agree(*pair, row.tolerance) for pair in zip(ours, theirs, strict=True)):
            raise SystemExit(f"{row.title}, {size.name}: our result differs from {name}'s.")

    end = perf_counter() + _WARMING_SECONDS
    for _ in range(_WARMING_CALLS):
        if perf_counter() < end:
            calls["ours"]()
    best = {name: _seconds_each(call, 1) for name, call in calls.items()}
    rounds, end = 0, perf_counter() + seconds
    while rounds < _LEAST_ROUNDS or perf_counter() < end:
        rounds += 1
        for name, call in calls.items():
            if name != "ours" and best[name] > 5 * min(best[peer] for peer in results):
                continue  # hopelessly behind the other peer
            count = max(2, int(_BATCH_SECONDS / best[name]))
            best[name] = min(best[name], _seconds_each(call, count))
    return best
