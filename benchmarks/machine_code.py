"""What can be measured of the CUDA kernels without a GPU: their machine code and their launches.

    python -m benchmarks.machine_code

It needs the `cuda` extra, and NVIDIA's package `nvidia-cuda-nvdisasm`.
"""

import re
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from importlib.metadata import files
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import stridewise as sw
import stridewise.nn.functional as F
from stridewise.backends.buffer import Buffer
from stridewise.backends.cuda.compiler import compile_cubin
from stridewise.backends.device import Device
from stridewise.backends.gpu.device import gpu_target
from stridewise.backends.gpu.render import render
from stridewise.backends.pool import Block, request_from_host
from stridewise.core.dtypes import NDArray
from stridewise.core.strides import ceil_div
from stridewise.ir.target import Target
from stridewise.plans.launches import Launch
from stridewise.plans.plan import Derived, Plan, Temporary

TARGET = gpu_target("cuda", "sm_90", 256)


class Planner(Device):
    """A GPU that keeps the plans which it is given, and runs none."""

    is_gpu = True

    def __init__(self, name: str) -> None:
        super().__init__(f"planner:{name}", 0)  # calls are cached by the device's name
        self.plans: list[Plan] = []

    @property
    def target(self) -> Target:
        """An H100's."""
        return TARGET

    def request_block(self, size: int) -> Block:
        """Return memory that is never touched."""
        return request_from_host(size)._replace(on_host=False)

    def upload(self, buffer: Buffer, offset: int, source: NDArray) -> None:
        """Do nothing."""

    def download(self, buffer: Buffer, offset: int, nbytes: int) -> NDArray:
        """Return zeros."""
        return np.zeros(nbytes, np.uint8)

    def load(self, plan: Plan) -> Any:
        """Keep a plan, and stand in for its program."""
        self.plans.append(plan)
        return self

    def run(self, buffers: Sequence[Buffer], offsets: Sequence[int]) -> None:
        """Do nothing."""


def _convolve(x: sw.Tensor, weight: sw.Tensor) -> sw.Tensor:
    return F.conv2d(x.permute(0, 3, 1, 2), weight, padding=weight.shape[-1] // 2)


def _attention_gradients(query: sw.Tensor, key: sw.Tensor, value: sw.Tensor) -> object:
    return sw.grad(lambda x: F.scaled_dot_product_attention(x, key, value).sum())(query)


_HEADS = (8, 12, 1024, 64)
# A function, and the shapes of its float32 operands.
CASES: dict[str, tuple[Callable[..., object], list[tuple[int, ...]]]] = {
    "4096 x 4096 matmul": (sw.matmul, [(4096, 4096)] * 2),
    "1024 x 1024 matmul": (sw.matmul, [(1024, 1024)] * 2),
    "linear, 4096 x 8192 to 4096": (F.linear, [(4096, 8192), (4096, 8192), (4096,)]),
    "3x3 convolution, 32 x 128 x 28 x 28": (_convolve, [(32, 28, 28, 128), (128, 128, 3, 3)]),
    "1x1 convolution, 32 x 256 x 56 x 56": (_convolve, [(32, 56, 56, 256), (64, 256, 1, 1)]),
    "1x3072 @ 3072x768": (sw.matmul, [(1, 3072), (3072, 768)]),
    "linear, 1 x 3072 to 768": (F.linear, [(1, 3072), (768, 3072)]),
    "dot of two 64 MB vectors": (sw.matmul, [(1 << 24,)] * 2),
    "64 x 2^20 @ vector": (sw.matmul, [(64, 1 << 20), (1 << 20,)]),
    "copy of 64 MB": (sw.Tensor.copy, [(1 << 24,)]),
    "sum of two 64 MB vectors": (sw.add, [(1 << 24,)] * 2),
    "running sum of 64 MB": (sw.cumulative_sum, [(1 << 24,)]),
    "top 50 of 8 x 50,257": (lambda x: sw.top_k(x, 50), [(8, 50257)]),
    "attention, 8 x 12 x 1024 x 64": (F.scaled_dot_product_attention, [_HEADS] * 3),
    "its gradients": (_attention_gradients, [_HEADS] * 3),
    "attention of one token to 4096": (
        F.scaled_dot_product_attention,
        [(1, 32, 1, 128), (1, 32, 4096, 128), (1, 32, 4096, 128)],
    ),
}


class Planned(NamedTuple):
    """What a case would run."""

    launches: list[Launch]
    scratch: int  # bytes


def planned(name: str) -> Planned:
    """Return the launches of a case."""
    (function, shapes), device = CASES[name], Planner(name)
    function(*(sw.empty(shape, device=device) for shape in shapes))
    memory = [x for plan in device.plans for x in plan.memory]
    scratch = sum(x.nbytes for x in memory if isinstance(x, (Temporary, Derived)))
    return Planned([launch for plan in device.plans for launch in plan.launches], scratch)


def blocks(launch: Launch) -> int:
    """Return how many work-groups it has work for."""
    return ceil_div(launch.work, TARGET.group_size)


class MachineCode:
    """A launch's kernel, as NVIDIA's disassembler lists it."""

    def __init__(self, launch: Launch) -> None:
        tool = next(x for x in files("nvidia-cuda-nvdisasm") or () if x.stem == "nvdisasm")
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "kernel.cubin")
            path.write_bytes(compile_cubin(render(launch.kernel.build(TARGET)), TARGET.cpu))
            self._text = subprocess.check_output([str(tool.locate()), path], text=True)
        code = self._text[self._text.index("\n.text.") :]
        self.instructions: list[str] = []
        self._loops: list[range] = []
        labels: dict[str, int] = {}
        pattern = r"^(\.L\w+):|^\s+/\*\w+\*/\s+(?:@\S+\s+)?([A-Z][\w.]*)(?:.*`\((\S+)\))?"
        for label, instruction, goal in re.findall(pattern, code, re.MULTILINE):
            if label:
                labels[label] = len(self.instructions)
                continue
            self.instructions.append(instruction)
            if instruction.startswith("BRA") and goal in labels:
                self._loops.append(range(labels[goal], len(self.instructions)))

    @property
    def registers(self) -> int:
        """How many a thread takes."""
        return int(re.findall(r"EIATTR_REGCOUNT(?s:.*?)\.word\s+0x(\w+)", self._text)[0], 16)

    @property
    def shared_bytes(self) -> int:
        """How much shared memory a block takes."""
        found = re.search(r"^\.nv\.shared\.sw_\w+:\s+\.zero\s+(\d+)", self._text, re.MULTILINE)
        return int(found[1]) if found else 0

    @property
    def spills(self) -> int:
        """The instructions that use a thread's stack."""
        return sum(x.startswith(("LDL", "STL")) for x in self.instructions)

    @property
    def store_bits(self) -> int:
        """The width of its widest store to global memory, or 32 if none is wider."""
        stores = " ".join(x for x in self.instructions if x.startswith("STG"))
        return max(map(int, re.findall(r"\.(64|128)\b", stores)), default=32)

    @property
    def fma_share(self) -> float:
        """The share of multiply-adds in the inner loop that has the most of them."""

        def count(loop: range) -> int:
            return sum(self.instructions[i].startswith("FFMA") for i in loop)

        loops = self._loops
        inner = [x for x in loops if not any(y != x and y[0] in x and y[-1] in x for y in loops)]
        busiest = max(inner, key=count, default=range(1))
        return count(busiest) / len(busiest)


def describe(name: str) -> dict[str, object]:
    """Return a case's figures, and those of its kernel that multiplies most or is largest."""
    launches, scratch = planned(name)
    codes = {launch: MachineCode(launch) for launch in launches}
    launch = max(launches, key=lambda x: (codes[x].fma_share, blocks(x)))
    return {
        "Case": name,
        "Launches": len(launches),
        "Scratch": f"{scratch:,}",
        "Spills": sum(code.spills for code in codes.values()),
        "Kernel": launch.kernel.generator.__name__,
        "Blocks": blocks(launch),
        "FMA in its loop": f"{codes[launch].fma_share:.0%}",
        "Widest store": codes[launch].store_bits,
        "Registers": codes[launch].registers,
        "Shared": f"{codes[launch].shared_bytes:,}",
    }


def main() -> None:
    """Print a table."""
    rows = [describe(name) for name in CASES]
    for cells in (rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)):
        print("|", " | ".join(map(str, cells)), "|")


if __name__ == "__main__":
    main()
