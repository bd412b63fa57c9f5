"""Two kernels of one's own: NV12 camera frames to RGB, and a 3x3 blur.

Run `python examples/kernels.py`. It draws colour bars as a camera would send them, converts and
blurs them, and prints the colours that it finds.
"""

import argparse
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from commands import InputError, complain

import stridewise as sw

# Luma, blue difference and red difference, in BT.601's limited range.
BARS = {
    "white": (235, 128, 128),
    "yellow": (210, 16, 146),
    "cyan": (170, 166, 16),
    "green": (145, 54, 34),
    "magenta": (106, 202, 222),
    "red": (81, 90, 240),
    "blue": (41, 240, 110),
    "black": (16, 128, 128),
}


@sw.kernel
def blur(k: Any, x: Any) -> Any:
    """Average each pixel of (N, C, H, W) images with its neighbours, repeating the edges."""
    n, c, h, w = k.coordinates
    taps = [x.clamped[n, c, h + i, w + j] for i in (-1, 0, 1) for j in (-1, 0, 1)]
    # Starting from a float keeps a sum of uint8 pixels from wrapping round.
    return sum(taps, start=0.0) / 9


@sw.kernel
def nv12(k: Any, frame: Any) -> Any:
    """Give (3, H, W) RGB from H rows of luma, then H / 2 rows with a U and a V for each 2x2."""
    c, h, w = k.coordinates
    row, pair = k.shape[1] + (h >> 1), w & ~1
    y = (frame[h, w] - 16.0) * (255 / 219)
    u, v = ((frame[row, pair + i] - 128.0) * (255 / 224) for i in (0, 1))
    red, green, blue = y + 1.402 * v, y - 0.344136 * u - 0.714136 * v, y + 1.772 * u
    return k.round(k.where(c == 0, red, k.where(c == 1, green, blue)))  # uint8 saturates


def colour_bars(height: int, width: int) -> sw.Tensor:
    """Return an NV12 frame of upright bars."""
    pairs = np.array(list(BARS.values()), np.uint8)[np.arange(0, width, 2) * len(BARS) // width]
    frame = np.empty((height * 3 // 2, width), np.uint8)
    frame[:height], frame[height:] = pairs[:, 0].repeat(2), pairs[:, 1:].reshape(-1)
    return sw.asarray(frame)


def main(arguments: Sequence[str] | None = None) -> int:
    """Convert and blur one frame, and return the exit status."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", help="where the kernels run (default: cpu)")
    options = parser.parse_args(arguments)
    height, width = 720, 1280
    try:
        frame = colour_bars(height, width).to(device=options.device)
    except sw.DeviceError as error:
        return complain(parser.prog, InputError(" ".join(str(error).splitlines())))

    rgb = nv12(frame, shape=(3, height, width), dtype=sw.uint8, layout="HWC")
    soft = blur(rgb[None], dtype=sw.float32)[0]

    print(f"{'bar':8} {'RGB at its middle':18} blurred, at its left edge")
    sharp_row, soft_row = (x[:, height // 2].to(device="cpu").numpy() for x in (rgb, soft))
    bar = width // len(BARS)
    for number, name in enumerate(BARS):
        middle = " ".join(f"{value:3}" for value in sharp_row[:, number * bar + bar // 2])
        edge = " ".join(f"{value:5.1f}" for value in soft_row[:, number * bar])
        print(f"{name:8} {middle:18} {edge}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
