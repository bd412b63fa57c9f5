"""What is timed, against whom, and the ratio that we aim for."""

from typing import Any, NamedTuple


class Workload(NamedTuple):
    """One row of the table. `kind` names a function in each peer's module."""

    title: str
    kind: str
    arguments: dict[str, Any]
    peer: str | None
    goal: float | None = None
    our_layout: str | None = None
    gigaflop: float | None = None
    tolerance: float = 1e-4
    compiled: bool = False  # whether ours runs through sw.compile


def _name(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))


def _memory_bound() -> list[Workload]:
    images = [(32, 64, 56, 56), (6, 64, 128, 128), (40, 72, 47, 47), (8, 3, 512, 512)]
    rows = [Workload(f"limit: copy {_name(images[0])}", "copy", {"shape": images[0]}, "pytorch")]
    for shape in images:
        for source, goal in [("NCHW", "NHWC"), ("NHWC", "NCHW")]:
            arguments = {"shape": shape, "source": source, "goal": goal}
            title = f"relayout {_name(shape)} to {goal}"
            rows.append(Workload(title, "relayout", arguments, "pytorch", 1.5))
    pixels = {"shape": images[-1], "dtype": "uint8"}
    rows.append(Workload(f"limit: copy {_name(images[-1])} uint8", "copy", pixels, "pytorch"))
    for source, goal in [("NCHW", "NHWC"), ("NHWC", "NCHW")]:
        title = f"relayout {_name(images[-1])} uint8 to {goal}"
        rows.append(
            Workload(title, "relayout", pixels | {"source": source, "goal": goal}, "pytorch")
        )
    for shape in images:
        rows += _in_both_layouts(
            f"variance {_name(shape)}", "variance", {"shape": shape}, "numpy", 4
        )
    for shape in [(4096, 1024), (4000, 1000), (32768, 127)]:
        rows.append(
            Workload(f"softmax {_name(shape)}", "softmax", {"shape": shape}, "pytorch", 0.9)
        )
    for side in (4095, 4096, 4097):
        rows.append(Workload(f"transpose {side}x{side}", "transpose", {"side": side}, "pytorch"))
    for dtype in ("float32", "float16"):
        arguments = {"size": 1 << 24, "dtype": dtype}
        rows.append(Workload(f"add 16M {dtype}", "add", arguments, "pytorch"))
    return [
        *rows,
        Workload("add 24 elements", "add", {"size": 24, "dtype": "float32"}, "pytorch", 0.6),
    ]


def _compute_bound() -> list[Workload]:
    rows = [Workload("limit: multiply-adds", "peak", {"gigaflop": 2.0}, None, gigaflop=2.0)]
    for m, k, n in [(1024, 1024, 1024), (1000, 1000, 1000), (1111, 777, 1234)]:
        title, arguments = f"matmul {m}x{k}x{n}", {"m": m, "k": k, "n": n}
        rows.append(Workload(title, "matmul", arguments, "numpy", 0.8, gigaflop=2e-9 * m * k * n))
    sizes = [(1, 64, 56), (1, 128, 28), (1, 256, 14), (1, 512, 7), (8, 128, 28), (3, 72, 37)]
    for batch, channels, side in sizes:
        shape, gigaflop = (batch, channels, side, side), 18e-9 * batch * (channels * side) ** 2
        both = _in_both_layouts(
            f"conv 3x3 {_name(shape)}", "conv", {"shape": shape}, "pytorch", 0.85
        )
        rows += [row._replace(gigaflop=gigaflop) for row in both]
    for shape in [(1, 64, 56, 56), (1, 512, 7, 7)]:
        title, arguments = f"conv 3x3 {_name(shape)} NHWC, weights shared", {"shape": shape}
        rows.append(Workload(title, "conv_of_shared", arguments, "pytorch", our_layout="NHWC"))
    for shape in [(1, 3, 224, 224), (1, 3, 200, 301)]:
        rows += _in_both_layouts(
            f"ResNet-18 {_name(shape)}", "resnet", {"shape": shape}, "pytorch", 0.9
        )
    return rows


def _in_both_layouts(
    title: str, kind: str, arguments: dict[str, Any], peer: str, goal: float
) -> list[Workload]:
    return [
        Workload(f"{title} {layout}", kind, arguments, peer, goal, layout)
        for layout in ("NCHW", "NHWC")
    ]


def _training() -> list[Workload]:
    rows = []
    for title, network, shape in [
        ("small CNN", "small", (64, 3, 32, 32)),
        ("small CNN", "small", (50, 3, 40, 40)),
        ("ResNet-18", "resnet", (16, 3, 224, 224)),
    ]:
        arguments = {"network": network, "shape": shape}
        rows += _in_both_layouts(
            f"train {title} {_name(shape)}", "train", arguments, "pytorch", 0.9
        )
    return rows


def _compiled() -> list[Workload]:
    rows = []
    for frames in [(32, 224, 224, 3), (12, 360, 401, 3)]:
        title = f"compiled preprocessing {_name(frames)}"
        rows.append(Workload(title, "preprocess", {"frames": frames}, "pytorch", 3))
        rows.append(Workload(title, "preprocess", {"frames": frames}, "opencv", 4))
    for shape in [(2048, 3072), (5001, 1201)]:
        rows.append(
            Workload(f"compiled bias and GELU {_name(shape)}", "gelu", {"shape": shape}, "jax", 1.2)
        )
    for shape in [(1, 3, 224, 224), (1, 3, 200, 301)]:
        title = f"compiled ResNet-18 {_name(shape)} NCHW"
        rows.append(Workload(title, "resnet", {"shape": shape}, "pytorch", 1.3, "NCHW"))
    for shape in [(64, 3, 32, 32), (50, 3, 40, 40)]:
        title, arguments = (
            f"compiled train small CNN {_name(shape)} NCHW",
            {"network": "small", "shape": shape},
        )
        rows.append(Workload(title, "train", arguments, "pytorch", 1.2, "NCHW"))
    return [row._replace(compiled=True) for row in rows]


WORKLOADS = [*_memory_bound(), *_compute_bound(), *_training(), *_compiled()]
