"""How Stridewise bears ten times the work, and a second busy process on its cores."""

from collections.abc import Callable, Iterator

from benchmarks import workloads
from benchmarks.results import duration
from benchmarks.worker import Worker
from benchmarks.workloads import Workload, shaped

_BUSY_SECONDS = 1.0


def _resnet(batch: int) -> Workload:
    return shaped(workloads.RESNET, "resnet", (batch, 3, 224, 224), layouts=("NCHW",))


def _training(batch: int) -> Workload:
    shape = (batch, 3, 32, 32)
    return shaped(workloads.TRAINING, "train", shape, layouts=("NCHW",), network="small")


def _conv(batch: int) -> Workload:
    return workloads.conv(workloads.CONV, (batch, 64, 56, 56), ("NHWC",))


def _softmax(rows: int) -> Workload:
    return shaped(workloads.SOFTMAX, "softmax", (rows, 1024))


def _matmul(rows: int) -> Workload:
    return workloads.matmul(rows, 1024, 1024)


def _relayout(batch: int) -> Workload:
    return workloads.relayout(workloads.RELAYOUT, (batch, 64, 56, 56), "float32", "NHWC")


# Work by its leading size, and a size that is already beyond the caches.
_GROWING: list[tuple[Callable[[int], Workload], int]] = [
    (_relayout, 64),
    (_softmax, 12_000),
    (_matmul, 8000),
    (_conv, 64),
    (_resnet, 12),
    (_training, 256),
]


def scaling(threads: int) -> Iterator[str]:
    """Yield a table of the time and the process's peak memory at two sizes."""
    yield "| Work | Time | At 10x | Ratio | Peak memory | At 10x | Ratio |"
    yield "|---|---|---|---|---|---|---|"
    for make, size in _GROWING:
        (seconds, peak), (seconds_10x, peak_10x) = (
            _time_and_peak(make(count), threads) for count in (size, 10 * size)
        )
        yield (
            f"| {make(size).title} | {duration(seconds)} | {duration(seconds_10x)} "
            f"| {seconds_10x / seconds:.1f} | {peak >> 20} MiB | {peak_10x >> 20} MiB "
            f"| {peak_10x / peak:.1f} |"
        )


def _time_and_peak(work: Workload, threads: int) -> tuple[float, int]:
    with Worker("ours", threads) as worker:
        worker.ask("prepare", *work.our_request)
        return worker.ask("time")[0], worker.ask("peak_memory")


def contention(threads: int) -> Iterator[str]:
    """Yield a table of mean times, alone and beside a twin. Fair sharing gives a ratio of 2."""
    yield "| Work | Alone | Two processes at once | Ratio |"
    yield "|---|---|---|---|"
    with Worker("ours", threads) as first, Worker("ours", threads) as second:
        for work in [_softmax(256), _conv(1), _matmul(1024), _resnet(1), _training(64)]:
            for worker in (second, first):
                worker.ask("prepare", *work.our_request)
                worker.ask("time")  # to warm up, while the other's threads go to sleep
            alone = first.ask("keep_busy", _BUSY_SECONDS)
            second.send("keep_busy", _BUSY_SECONDS)
            both = (first.ask("keep_busy", _BUSY_SECONDS) + second.receive()) / 2
            yield f"| {work.title} | {duration(alone)} | {duration(both)} | {both / alone:.2f} |"
