"""Plant a fault in a simulated port of ResNet-18, and find it with `stridewise diff`."""

import argparse
import random
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from commands import InputError, complain, explained
from photos import normalise, read_pixels
from ported import FAULTS, Port
from resnet import WEIGHTS_REPOSITORY, ResNet18, read_network

import stridewise as sw
from stridewise import Tensor

LAYOUTS = {"float16": "NHWC", "bfloat16": "NHWC", "uint8": "NCHW8c"}


class Device:
    """Stores activations in one dtype. uint8 ranges are calibrated on the reference's."""

    def __init__(self, dtype: str, reference: dict[str, Tensor]) -> None:
        self.specs = {name: _spec_for(x, dtype) for name, x in reference.items()}
        self.dtype = dtype

    def store(self, name: str, x: Tensor) -> Tensor:
        """Return an activation as the next layer will read it."""
        spec = self.specs[name]
        if spec.scale is None:
            return x.astype(self.dtype).astype(sw.float32)
        codes = sw.clip(sw.round(x / spec.scale) + spec.zero_point, 0, 255)
        return (codes - spec.zero_point) * spec.scale

    def round_weights(self, weights: Tensor) -> Tensor:
        """Return weights at the device's precision: for uint8, with a scale for each output."""
        if self.dtype != "uint8":
            return weights.astype(self.dtype).astype(sw.float32)
        step = sw.max(abs(weights), axis=tuple(range(1, weights.ndim)), keepdims=True) / 127 + 1e-30
        return sw.round(weights / step) * step

    def dump(self, activations: dict[str, Tensor], folder: Path) -> None:
        """Write headerless files, under numbers that say nothing of the order."""
        numbers = random.Random(0).sample(range(len(activations)), len(activations))
        for number, (name, x) in zip(numbers, activations.items(), strict=True):
            spec = self.specs[name]
            stored = x if spec.scale else x.astype(self.dtype)
            sw.save(folder / f"op_{number}_out.raw", stored, spec=spec)


def _spec_for(x: Tensor, dtype: str) -> sw.Spec:
    spec = sw.Spec(x.shape, dtype=dtype, layout=LAYOUTS[dtype] if x.ndim == 4 else None)
    if dtype != "uint8":
        return spec
    low, high = min(float(x.min()), 0), max(float(x.max()), 0)
    scale = (high - low) / 255
    return spec.replace(scale=scale, zero_point=round(-low / scale))


def write_dumps(
    model: ResNet18,
    pixels: np.ndarray,
    folder: Path,
    dtype: str,
    fault: str | None = None,
    layer: str | None = None,
) -> None:
    """Write `reference.safetensors` and the folder `device`, for (N, H, W, 3) pixels."""
    reference = Port(model).run(normalise(pixels))
    if layer is not None and layer not in reference:
        raise InputError(f"--layer must be one of {', '.join(reference)}, not {layer!r}")
    device = Device(dtype, reference)
    port = Port(model, device.store, device.round_weights, fault, layer or FAULTS.get(fault or ""))
    activations = port.run(normalise(pixels[..., ::-1] if fault == "bgr" else pixels))
    with explained(f"cannot write to {str(folder)!r}"):
        (folder / "device").mkdir(parents=True, exist_ok=True)
        sw.save(folder / "reference.safetensors", reference)
        device.dump(activations, folder / "device")


def main(argv: Sequence[str] | None = None) -> int:
    """Write the dumps and compare them. The status is that of `stridewise diff`."""
    options = parse_arguments(argv)
    try:
        with explained(f"cannot read the photo {options.photo!r}"):
            pixels = read_pixels(options.photo)
        model = read_network(options.weights).eval()
        write_dumps(
            model, pixels[None], options.output, options.dtype, options.fault, options.layer
        )
    except InputError as error:
        return 1 + complain(__file__, error)
    arguments = ["diff", options.output / "reference.safetensors", options.output / "device"]
    arguments += ["--plot", options.plot] if options.plot else []
    print("$ stridewise", *arguments, flush=True)
    return subprocess.run([sys.executable, "-m", "stridewise.cli", *arguments]).returncode


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    """Read the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", help="an image that Pillow can open")
    parser.add_argument("--fault", choices=FAULTS, help="what is wrong (default: nothing)")
    parser.add_argument("--layer", help="where, such as layer2.0.conv1 (default: suits the fault)")
    parser.add_argument(
        "--dtype", choices=LAYOUTS, default="float16", help="the device's (default: %(default)s)"
    )
    parser.add_argument(
        "--output",
        type=Path,
        default=Path("build/port"),
        metavar="FOLDER",
        help="for the dumps (default: %(default)s)",
    )
    parser.add_argument("--plot", metavar="PNG", help="draw the errors of the first bad tensor")
    parser.add_argument(
        "--weights", metavar="FILE", help=f"(default: download {WEIGHTS_REPOSITORY})"
    )
    return parser.parse_args(argv)


if __name__ == "__main__":
    sys.exit(main())
