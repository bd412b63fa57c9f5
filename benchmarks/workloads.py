"""What is timed, against whom, and the ratio over the fastest of them that we aim for.

The first size of each kind is a common one. The others are odd, so that tuning to it cannot pay.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

# Each peer's name, and its module in benchmarks/peers.
PEERS = {
    "NumPy": "numpy",
    "PyTorch": "pytorch",
    "torch.compile": "inductor",
    "JAX": "jax",
    "OpenCV": "opencv",
    "Pillow": "pillow",
    "ONNX Runtime": "onnxruntime",
}
LAYOUTS = ("NCHW", "NHWC")


class Family(NamedTuple):
    """Work of one sort, with the peers and the goal that all its sizes share."""

    name: str
    peers: tuple[str, ...]
    goal: float | None = None
    compiled: bool = False  # whether ours runs through sw.compile
    level: float = 0  # how far any element may be from a peer's, if they are rounded to bytes

    def case(
        self,
        label: str,
        kind: str,
        *,
        layouts: tuple[str, ...] = (),
        gigaflop: float | None = None,
        **arguments: Any,
    ) -> "Workload":
        """Return one size of this work."""
        return Workload(self, label, kind, arguments, layouts, gigaflop)


class Workload(NamedTuple):
    """A row of the table for each of our `layouts`. `kind` names a function of each library."""

    family: Family
    label: str
    kind: str
    arguments: dict[str, Any]
    layouts: tuple[str, ...]
    gigaflop: float | None

    @property
    def title(self) -> str:
        """The words by which the command line selects it."""
        return f"{self.family.name} {self.label}"

    @property
    def our_request(self) -> tuple[str, dict[str, Any], tuple[str, ...]]:
        """The arguments of `Bench.prepare` for Stridewise."""
        compiled = {"compiled": True} if self.family.compiled else {}
        return self.kind, self.arguments | compiled, self.layouts


_ARRAY_LIBRARIES = ("NumPy", "PyTorch", "JAX")
_RUNTIMES = ("ONNX Runtime", "torch.compile")

RELAYOUT = Family("relayout", _ARRAY_LIBRARIES, 2)
FRAMES = Family("frames to normalised NCHW", ("OpenCV", "torch.compile", "JAX"), 1.1, True)
SHRINK = Family("antialiased resize", ("Pillow", "PyTorch"), 1.0, level=1)
LETTERBOX = Family("letterbox", ("OpenCV",), 1.0, True, level=0.018)  # of a normalised pixel
GELU = Family("bias and GELU", ("torch.compile", "JAX"), 1.5, True)
VARIANCE = Family("variance", _ARRAY_LIBRARIES, 1.1)
SOFTMAX = Family("softmax", ("PyTorch", "JAX"), 1.2)
LAYER_NORM = Family("layer norm", ("PyTorch", "JAX"), 1.2)
ATTENTION = Family("causal attention", ("PyTorch",), 1.2)
MATMUL = Family("matmul", _ARRAY_LIBRARIES, 0.95)
CONV = Family("conv 3x3", ("PyTorch",), 1.25)
RESNET = Family("ResNet-18", _RUNTIMES, 1.1, True)
SEPARABLE = Family("separable blocks", _RUNTIMES, 1.0, True)
GPT2 = Family("distilgpt2", ("PyTorch",), 1.5, True)
TRAINING = Family("train small CNN", ("PyTorch", "torch.compile"), 1.5, True)
SMALL = Family("24 elements", ("PyTorch",), 0.7)

_IMAGES = [(32, 64, 56, 56), (40, 72, 47, 47), (27, 24, 97, 101)]
_PIXELS = (8, 3, 512, 512)


def _name(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))


def shaped(family: Family, kind: str, shape: tuple[int, ...], **options: Any) -> Workload:
    """Return work that is named after the shape of its input."""
    return family.case(_name(shape), kind, shape=shape, **options)


def relayout(family: Family, shape: tuple[int, ...], dtype: str, goal: str) -> Workload:
    """Return a change to the layout `goal` from the other one."""
    (source,) = set(LAYOUTS) - {goal}
    label = f"{dtype} {_name(shape)} to {goal}"
    return family.case(label, "relayout", shape=shape, source=source, goal=goal, dtype=dtype)


def matmul(m: int, k: int, n: int, form: str = "") -> Workload:
    """Return the product of an m x k and a k x n matrix."""
    label = f"{form} {m}x{k}x{n}".strip()
    return MATMUL.case(label, "matmul", gigaflop=2e-9 * m * k * n, m=m, k=k, n=n)


def conv(
    family: Family, shape: tuple[int, ...], layouts: tuple[str, ...] = LAYOUTS, kind: str = "conv"
) -> Workload:
    """Return a padded 3x3 convolution. Its rate counts the direct method's multiply-adds."""
    batch, channels, height, width = shape
    gigaflop = 18e-9 * batch * channels**2 * height * width
    return shaped(family, kind, shape, layouts=layouts, gigaflop=gigaflop)


def _memory_bound() -> Iterator[Workload]:
    for dtype, shapes in [
        ("float32", _IMAGES),
        ("uint8", [_PIXELS, *_IMAGES[1:]]),
        ("float16", _IMAGES),
    ]:
        for shape in shapes:
            yield from (relayout(RELAYOUT, shape, dtype, goal) for goal in reversed(LAYOUTS))
    for frames in [(32, 224, 224, 3), (12, 360, 401, 3), (5, 719, 533, 3)]:
        yield FRAMES.case(_name(frames), "preprocess", frames=frames)
    for frame, side, box in [
        ((1080, 1920), 224, 640),
        ((719, 1283), 199, 416),
        ((1001, 751), 333, 512),
    ]:
        for mode in ("bilinear", "bicubic"):
            label = f"{mode} {_name(frame)} to {side}x{side}"
            yield SHRINK.case(label, "shrink", frame=frame, side=side, mode=mode)
        yield LETTERBOX.case(f"{_name(frame)} to {box}x{box}", "letterbox", frame=frame, side=box)
    for shape in [(2048, 3072), (5001, 1201), (37_501, 160)]:
        yield shaped(GELU, "gelu", shape)
    for shape in _IMAGES:
        yield shaped(VARIANCE, "variance", shape, layouts=LAYOUTS)
    for family, kind in [(SOFTMAX, "softmax"), (LAYER_NORM, "layer_norm")]:
        for shape in [(4096, 1024), (4001, 1000), (32_768, 127)]:
            yield shaped(family, kind, shape)


def _compute_bound() -> Iterator[Workload]:
    for form, sizes in {
        "square": [(1024, 1024, 1024), (1000, 1000, 1000), (1111, 777, 1234)],
        "few rows": [(16, 1024, 4096), (24, 777, 3001), (1, 3001, 2003)],
        "few columns": [(4096, 1024, 16), (3001, 777, 24), (5003, 1111, 3)],
        "deep": [(64, 16_384, 64), (24, 50_001, 72), (160, 9001, 24)],
    }.items():
        yield from (matmul(*size, form) for size in sizes)
    resnet_sizes = [(1, 64, 56, 56), (1, 128, 28, 28), (1, 256, 14, 14), (8, 128, 28, 28)]
    for shape in [*resnet_sizes, (3, 72, 37, 37), (2, 160, 23, 31)]:
        yield conv(CONV, shape)
    for shape in [(1, 8, 4096, 64), (2, 5, 1501, 80)]:
        for suffix in ("", ", with gradients"):
            label = _name(shape) + suffix
            yield ATTENTION.case(label, "attention", shape=shape, backward=bool(suffix))


def _networks() -> Iterator[Workload]:
    for shape in [(1, 3, 224, 224), (16, 3, 224, 224), (1, 3, 200, 301), (11, 3, 161, 187)]:
        yield shaped(RESNET, "resnet", shape, layouts=("NCHW",))
    for shape in [(1, 32, 112, 112), (1, 24, 97, 131), (3, 72, 45, 45)]:
        yield shaped(SEPARABLE, "separable", shape, layouts=LAYOUTS)
    for tokens in (128, 72, 161):
        yield GPT2.case(f"{tokens} tokens", "gpt2", tokens=tokens)
    for shape in [(64, 3, 32, 32), (50, 3, 40, 40), (37, 3, 27, 27)]:
        yield shaped(TRAINING, "train", shape, layouts=("NCHW",), network="small")


def _small() -> Iterator[Workload]:
    for name in ("add", "multiply by a scalar", "exp", "sum", "index", "reshape", "matmul"):
        yield SMALL.case(name, "small", operation=name)


def _without_goals() -> Iterator[Workload]:
    """Yield the machine's limits, and work in which other libraries have had slow spots."""

    def beside_pytorch(name: str) -> Family:
        return Family(name, ("PyTorch",))

    yield Family("limit", ()).case("multiply-adds", "peak", gigaflop=2.0, billions=2.0)
    for shape, dtype in [(_IMAGES[0], "float32"), (_PIXELS, "uint8")]:
        label = f"copy {dtype} {_name(shape)}"
        yield beside_pytorch("limit").case(label, "copy", shape=shape, dtype=dtype)
    for shape in [(8, 64, 128, 128), _PIXELS]:
        for goal in reversed(LAYOUTS):
            yield relayout(beside_pytorch("relayout"), shape, "float32", goal)
    for side in (4095, 4096, 4097):
        yield beside_pytorch("transpose").case(_name((side, side)), "transpose", side=side)
    for dtype in ("float32", "float16"):
        yield beside_pytorch("add 16M").case(dtype, "add", size=1 << 24, dtype=dtype)
    yield conv(beside_pytorch("conv 3x3"), (1, 512, 7, 7))
    for shape in [(1, 64, 56, 56), (1, 512, 7, 7)]:
        yield conv(beside_pytorch("conv 3x3, weights shared"), shape, ("NHWC",), "conv_of_shared")
    yield shaped(beside_pytorch("eager ResNet-18"), "resnet", (1, 3, 224, 224), layouts=LAYOUTS)
    for name, network, shape in [
        ("eager train small CNN", "small", (64, 3, 32, 32)),
        ("eager train ResNet-18", "resnet", (16, 3, 224, 224)),
    ]:
        yield shaped(beside_pytorch(name), "train", shape, layouts=LAYOUTS, network=network)


WORKLOADS = [*_memory_bound(), *_compute_bound(), *_networks(), *_small(), *_without_goals()]
