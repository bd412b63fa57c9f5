"""Normalise channels-last video frames and find their edges, on local Dask workers.

It needs the `dask` extra: pip install ".[dask]"
"""

import argparse
import sys
from collections.abc import Sequence
from typing import Any

import dask.array as da
from commands import at_least
from distributed import Client, LocalCluster

import stridewise as sw
import stridewise.nn.functional as F
from stridewise import Tensor

HEIGHT, WIDTH = 120, 160
FRAMES_PER_CHUNK = 16
LAPLACIAN = [[0.0, 1.0, 0.0], [1.0, -4.0, 1.0], [0.0, 1.0, 0.0]]

# Without this, Dask leaves `dask_array + tensor` to the tensor.
da.register_chunk_type(Tensor)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the demonstration, and return the exit status."""
    options = parse_arguments(argv)
    with local_cluster(options.workers) as cluster, Client(cluster):
        edges = find_edges(video(options.frames)).persist()
        strength, first = da.compute(abs(edges).mean(axis=(0, 2, 3)), edges.blocks[0])
    print(f"{options.frames} frames in {edges.npartitions} chunks, on {options.workers} workers")
    print(f"The first chunk came back as a {type(first).__name__} of {first.spec}")
    print("Edge strength by channel:", *(f"{value:.4f}" for value in strength))
    return 0


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    """Read the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--frames", type=at_least(1), default=256, help="of the video (default: %(default)s)"
    )
    parser.add_argument(
        "--workers", type=at_least(1), default=2, help="processes (default: %(default)s)"
    )
    return parser.parse_args(argv)


def local_cluster(workers: int) -> Any:
    """Return worker processes that only this machine can reach, with no dashboard."""
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its health checks stay on
        env={"STRIDEWISE_NUM_THREADS": "1"},  # the workers already share out the cores
    )


def video(frames: int) -> Any:
    """Return a Dask array (N, C, H, W) whose chunks the workers make, in NHWC."""
    times = da.from_array(sw.arange(frames), chunks=FRAMES_PER_CHUNK)
    return times.map_blocks(
        decode,
        new_axis=(1, 2, 3),
        chunks=(times.chunks[0], 3, HEIGHT, WIDTH),
        meta=sw.empty((0, 0, 0, 0), dtype=sw.uint8, layout="NHWC"),
    )


def decode(times: Tensor) -> Tensor:
    """Stand in for a video decoder, which gives (N, H, W, C) bytes: here, of drifting waves."""
    place = times[:, None, None] + sw.arange(HEIGHT)[:, None] + sw.arange(WIDTH)
    waves = sw.sin(place[..., None] * sw.asarray([0.1, 0.2, 0.4]))
    return sw.from_physical((128 + 100 * waves).astype(sw.uint8), "NHWC")


def find_edges(frames: Any) -> Any:
    """Normalise each channel over the whole video, and then filter each chunk."""
    pixels = frames.astype(sw.float32)
    over_all = {"axis": (0, 2, 3), "keepdims": True}
    normalised = (pixels - pixels.mean(**over_all)) / pixels.std(**over_all)
    return normalised.map_blocks(laplacian, meta=normalised)


def laplacian(chunk: Tensor) -> Tensor:
    """Filter each channel by itself."""
    weight = sw.broadcast_to(sw.asarray(LAPLACIAN), (chunk.channels, 1, 3, 3))
    return F.conv2d(chunk, weight, padding=1, groups=chunk.channels)


if __name__ == "__main__":
    sys.exit(main())
